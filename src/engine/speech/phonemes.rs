//! Text as phonemes. Piper's voices learnt eSpeak NG's; without that program, a dictionary stands in for English.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use piper_plus_g2p::Phonemizer;
use piper_plus_g2p::english::EnglishPhonemizer;

use crate::protocol::text::{decode, preview};

const VOWELS: &str = "aeiouæɐɑɒɔəɚɛɜɪʊʌˈˌ";

pub struct Reader {
    /// As eSpeak NG names it.
    language: String,
    dictionary: Option<EnglishPhonemizer>,
}

impl Reader {
    pub fn new(language: &str) -> Self {
        Self { language: language.into(), dictionary: None }
    }

    pub fn read(&mut self, sentence: &str, espeak: Option<&Path>) -> Result<String> {
        if let Some(program) = espeak {
            return self.by_espeak(sentence, program);
        }
        let is_english = self.language.split('-').next() == Some("en");
        ensure!(is_english, "a voice for \"{}\" needs the espeak-ng program. Install it", self.language);
        let dictionary = match &mut self.dictionary {
            Some(dictionary) => dictionary,
            none => none.insert(EnglishPhonemizer::new_bundled()?),
        };
        let american = dictionary.phonemize_with_prosody(&spelled_out(sentence))?.0.concat();
        Ok(if self.language == "en-us" { american } else { british(&american) })
    }

    fn by_espeak(&self, sentence: &str, program: &Path) -> Result<String> {
        let mut text = tempfile::tempfile()?;
        writeln!(text, "{sentence}").and_then(|()| text.rewind())?;
        let done = Command::new(program).args(["-q", "--ipa", "--stdin", "-v", &self.language]).stdin(text).output();
        let done = done.with_context(|| format!("cannot start {}", program.display()))?;
        ensure!(done.status.success(), "espeak-ng failed: {}", preview(&decode(&done.stderr).0, 200));
        // It gives a line for each clause and drops the marks, which the voice needs for its melody.
        let clauses = decode(&done.stdout).0.trim().lines().map(str::trim).collect::<Vec<_>>().join(", ");
        let end = sentence.trim_end().chars().next_back().filter(|mark| "?!".contains(*mark)).unwrap_or('.');
        // A change of language is noted as in `(en)`.
        Ok(clauses.split(['(', ')']).step_by(2).collect::<String>() + end.encode_utf8(&mut [0; 4]))
    }
}

/// The dictionary drops the signs that it does not know, and so joins the words around them.
fn spelled_out(sentence: &str) -> String {
    let signs =
        [("’", "'"), ("%", " percent"), ("&", " and "), ("@", " at "), ("+", " plus "), (": ", ", "), ("; ", ", ")];
    let text = signs.iter().fold(sentence.to_owned(), |text, (sign, words)| text.replace(sign, words));
    text.replace(|c: char| !c.is_alphanumeric() && !"'.,?!-$£".contains(c), " ")
}

/// The dictionary is American, while most English voices learnt British phonemes, whoever lent them the sound.
fn british(american: &str) -> String {
    let vowels = [("oʊ", "əʊ"), ("æ", "a"), ("ɚ", "əɹ"), ("ɑ", "ɒ"), ("ɒː", "ɑː")];
    let text = vowels.iter().fold(american.to_owned(), |text, (from, to)| text.replace(from, to));
    let (mut british, mut phonemes) = (String::new(), text.chars().peekable());
    while let Some(phoneme) = phonemes.next() {
        if phoneme != 'ɹ' || phonemes.peek().is_some_and(|next| VOWELS.contains(*next)) {
            british.push(phoneme);
        } else if british.ends_with(['ɛ', 'ɪ', 'ʊ']) {
            british.push('ə');
        }
    }
    british.replace("ɛə", "eə")
}
