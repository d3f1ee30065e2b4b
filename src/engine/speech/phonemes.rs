//! Text as phonemes. Piper's voices learnt eSpeak NG's; without that program, a dictionary stands in for English.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use piper_plus_g2p::Phonemizer;
use piper_plus_g2p::english::EnglishPhonemizer;
use unicode_segmentation::UnicodeSegmentation;

use crate::protocol::text::{decode, preview};

const LONGEST_WORD: usize = 24;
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
        let text = spelled_out(sentence);
        let words =
            text.split_word_bounds().map(|word| in_known_parts(word, dictionary).unwrap_or_else(|| word.into()));
        let american = dictionary.phonemize_with_prosody(&words.collect::<String>())?.0.concat();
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

/// The dictionary reads a word that it lacks letter by letter, as suits "PDF" but not "inbox". Such a word is cut
/// into the fewest parts that it has, as in "in-box".
fn in_known_parts(word: &str, dictionary: &EnglishPhonemizer) -> Option<String> {
    let is_plain = word.bytes().skip(1).all(|letter| letter.is_ascii_lowercase()) && word.is_ascii();
    if !is_plain || !(4..=LONGEST_WORD).contains(&word.len()) {
        return None;
    }
    let speller = EnglishPhonemizer::new_with_hashmap(HashMap::new());
    let is_known = |part: &str| {
        let [read, spelled] = [dictionary, &speller].map(|it| it.phonemize_with_prosody(part).ok().map(|all| all.0));
        part.contains(['a', 'e', 'i', 'o', 'u', 'y']) && read != spelled
    };
    let word = word.to_ascii_lowercase();
    if is_known(&word) {
        return None;
    }
    // For each length, the best way to cut the word's start.
    let mut cuts: Vec<Option<Vec<&str>>> = vec![Some(Vec::new())];
    for end in 1..=word.len() {
        let longer = |start: usize| {
            let (before, part) = (cuts[start].as_ref()?, &word[start..end]);
            is_known(part).then(|| [&before[..], &[part]].concat())
        };
        let shortest = |parts: &[&str]| parts.iter().map(|part| part.len()).min();
        cuts.push((0..end - 1).filter_map(longer).min_by_key(|parts| (parts.len(), Reverse(shortest(parts)))));
    }
    Some(cuts.pop()??.join("-"))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_that_the_dictionary_lacks_is_not_spelled_unless_it_is_in_capitals() {
        let mut reader = Reader::new("en-us");
        let mut read = |text| reader.read(text, None).unwrap().replace(['ˈ', 'ˌ', ' '], "");
        assert_eq!(read("workpaper"), read("work paper"));
        assert!(read("Mantes").starts_with("mæn"), "{}", read("Mantes"));
        assert_eq!(read("PDFX"), read("P D F X"));
        assert_eq!(read("10:30"), read("ten thirty"));
    }
}
