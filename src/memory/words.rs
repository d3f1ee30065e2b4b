//! Text as the words that are searched: folded, stemmed, and cut into pairs where a script has no spaces.

use std::collections::HashMap;

use frostem::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::protocol::english;

/// A longer run of letters is encoded data, and is known by its start.
const LONGEST: usize = 64;
const REMEMBERED_STEMS: usize = 50_000;

/// Remembers stems, since most words come again.
#[derive(Default)]
pub struct Analyser(HashMap<String, String>);

impl Analyser {
    /// Every word's stem, each followed by a space.
    pub fn stems(&mut self, text: &str) -> String {
        if self.0.len() > REMEMBERED_STEMS {
            self.0.clear();
        }
        let mut stems = String::with_capacity(text.len());
        for word in split(&fold(text)) {
            match self.0.get(word) {
                Some(known) => stems.push_str(known),
                None => stems.push_str(self.0.entry(word.into()).or_insert(stem(word))),
            }
            stems.push(' ');
        }
        stems
    }
}

/// The distinct stems to look for. Filler counts only where there is nothing else.
pub fn query(text: &str) -> Vec<String> {
    let folded = fold(text);
    let (filler, telling): (Vec<_>, Vec<_>) = split(&folded).into_iter().partition(|word| english::is_filler(word));
    let mut stems: Vec<_> = if telling.is_empty() { filler } else { telling }.into_iter().map(stem).collect();
    stems.sort_unstable();
    stems.dedup();
    stems
}

/// In lower case and without accents.
pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let mut plain = String::with_capacity(text.len());
    for c in text.nfkd().flat_map(char::to_lowercase) {
        match c {
            // The Russian stemmer needs й.
            '\u{306}' if plain.ends_with('и') => plain.push(c),
            '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5bd}' | '\u{64b}'..='\u{652}' => {}
            '\u{ad}' | '\u{fe00}'..='\u{fe0f}' => {}
            'ß' => plain.push_str("ss"),
            'æ' => plain.push_str("ae"),
            'œ' => plain.push_str("oe"),
            'ø' => plain.push('o'),
            'ł' => plain.push('l'),
            'đ' => plain.push('d'),
            'ı' => plain.push('i'),
            'ς' => plain.push('σ'),
            _ => plain.push(c),
        }
    }
    plain.nfc().collect()
}

/// Thai, Lao, Burmese, Khmer, kana and Han; and Hangul, whose particles are joined to their words.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{30ff}'
        | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{323af}')
}

/// An unspaced script gives each character, and each pair of neighbours.
pub fn split(folded: &str) -> Vec<&str> {
    let is_letter = |c: char| c.is_alphanumeric() || !c.is_ascii() && is_combining_mark(c);
    let (mut words, mut rest) = (Vec::new(), folded);
    while let Some((start, first)) = rest.char_indices().find(|&(_, c)| is_letter(c)) {
        rest = &rest[start..];
        let mut end = first.len_utf8();
        if is_unspaced(first) {
            let second = rest[end..].chars().next().filter(|&c| is_letter(c) && is_unspaced(c));
            words.extend(second.map(|second| &rest[..end + second.len_utf8()]));
        } else {
            end = rest.find(|c| !is_letter(c) || is_unspaced(c)).unwrap_or(rest.len());
            // As in C++ and F#.
            let sign = ["++", "#"].into_iter().find(|sign| end == 1 && rest[end..].starts_with(sign));
            end += sign.map_or(0, str::len);
        }
        words.push(&rest[..rest.floor_char_boundary(end.min(LONGEST))]);
        rest = &rest[end..];
    }
    words
}

/// The script picks the stemmer. Other languages in Latin letters are served by `rank`'s near forms.
pub fn stem(word: &str) -> String {
    let language = match word.chars().next() {
        Some('a'..='z') => Algorithm::English,
        Some('α'..='ω') => Algorithm::Greek,
        Some('а'..='я') => Algorithm::Russian,
        Some('\u{621}'..='\u{64a}') => Algorithm::Arabic,
        _ => return word.into(),
    };
    let stem = Stemmer::new(language).stem(english::base_form(word)).into_owned();
    if stem.is_empty() { word.into() } else { stem }
}
