//! A message of any size, as parts that the broker takes.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Result, ensure};

/// Far below the broker's 1 MB, so that one part crosses even a slow line before it is thought lost.
const PART: usize = 128 << 10;
/// Room for the largest request, in base64.
pub const LARGEST: usize = 40 << 20;
/// The parts of a message follow each other, but those of one that was cut off may still come late.
const UNFINISHED: usize = 3;

/// Each part ends in the message's id, its own number and how many there are.
pub fn cut(id: u64, message: &[u8]) -> Result<impl Iterator<Item = Vec<u8>>> {
    ensure!(message.len() <= LARGEST, "the message has {} MB, and 40 MB is the most", message.len() >> 20);
    let count = message.len().div_ceil(PART) as u64;
    let label = move |number| [id, number, count].map(u64::to_le_bytes);
    Ok(message.chunks(PART).zip(0..).map(move |(part, number)| [part, label(number).as_flattened()].concat()))
}

/// The unfinished messages of one sender.
#[derive(Default)]
pub struct Joiner(VecDeque<(u64, BTreeMap<u64, Vec<u8>>)>);

impl Joiner {
    /// The whole message, if this part completes it. Parts may come twice, and in any order.
    pub fn add(&mut self, mut part: Vec<u8>) -> Option<Vec<u8>> {
        let mut last = || {
            let word = u64::from_le_bytes(*part.last_chunk()?);
            part.truncate(part.len() - 8);
            Some(word)
        };
        let (count, number, id) = (last()?, last()?, last()?);
        if number >= count || count > (LARGEST / PART) as u64 || part.len() > PART {
            return None;
        }
        let begun = self.0.iter().position(|(begun, _)| *begun == id).and_then(|at| self.0.remove(at));
        let mut parts = begun.unwrap_or_default().1;
        parts.insert(number, part);
        if parts.len() as u64 >= count {
            return Some(Vec::from_iter(parts.into_values()).concat());
        }
        self.0.truncate(UNFINISHED - 1);
        self.0.push_front((id, parts));
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_that_come_twice_out_of_order_and_among_others_make_the_message() {
        let message: Vec<u8> = (0..2 * PART + 1).map(|n| (n % 251) as u8).collect();
        let (parts, mut joiner) = (Vec::from_iter(cut(1, &message).unwrap()), Joiner::default());
        assert!([2, 0, 2].iter().all(|&number| joiner.add(parts[number].clone()).is_none()));
        assert_eq!(joiner.add(cut(2, b"short").unwrap().next().unwrap()), Some(b"short".into()));
        assert_eq!(joiner.add(b"no label".into()), None);
        assert_eq!(joiner.add(parts[1].clone()), Some(message));
    }

    #[test]
    fn a_message_past_the_limit_is_refused() {
        assert!(cut(1, &vec![0; LARGEST + 1]).is_err());
    }
}
