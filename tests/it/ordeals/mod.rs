//! Attempts to break it. Each is seeded and short; `scripts/ordeals` runs them at full length.
#![cfg(unix)]

mod damage;
mod junk;
mod kills;
mod limits;
mod months;
#[path = "../../fuzz/parsers.rs"]
mod parsers;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

fn length<T>(quick: T, full: T) -> T {
    if std::env::var_os("FULL_LENGTH").is_some() { full } else { quick }
}

struct Dice(TestRng);

impl Dice {
    fn new() -> Self {
        Self(TestRng::deterministic_rng(RngAlgorithm::ChaCha))
    }

    fn below(&mut self, limit: usize) -> usize {
        self.0.next_u32() as usize % limit.max(1)
    }

    /// With a few pieces cut out, doubled, or replaced by pieces of `others`.
    fn mangle(&mut self, sound: &[u8], others: &[&str]) -> Vec<u8> {
        let mut bytes = sound.to_vec();
        for _ in 0..=self.below(4) {
            let start = self.below(bytes.len());
            let piece = start..(start + self.below(12)).min(bytes.len());
            let other = others[self.below(others.len())].as_bytes();
            let new = match self.below(3) {
                0 => Vec::new(),
                1 => bytes[piece.clone()].repeat(2),
                _ => other[self.below(other.len().saturating_sub(24))..].iter().take(24).copied().collect(),
            };
            bytes.splice(piece, new);
        }
        bytes
    }
}

#[test]
fn the_parsers_keep_their_promises_on_mangled_files_and_replies() {
    let (mut dice, tools) = (Dice::new(), mantisclaw::tools::builtin());
    let seeds = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fuzz/seeds")).unwrap();
    let mut seeds: Vec<_> = seeds.map(|seed| std::fs::read_to_string(seed.unwrap().path()).unwrap()).collect();
    seeds.sort();
    let pieces: Vec<_> = seeds.iter().map(String::as_str).chain(["語", "\r", "\u{feff}", "İ", "\0"]).collect();
    for seed in &seeds {
        parsers::exercise(seed.as_bytes(), &tools);
        (0..length(100, 5000)).for_each(|_| parsers::exercise(&dice.mangle(seed.as_bytes(), &pieces), &tools));
    }
}
