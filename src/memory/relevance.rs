//! Whether a passage bears on a task enough to be shown unasked. A small model copies what it is shown, so in doubt not.

use std::collections::HashSet;

use tantivy::tokenizer::{Language, StopWordFilter, TextAnalyzer, TokenStream, WhitespaceTokenizer};

use super::words::{self, Analyser};
use crate::protocol::english::{has_word, is_filler, is_in_any_order};

/// The stems of words that say how to work, and not on what. They can tell one skill from another, but no passage.
const CHORES: &str = "answer append chang check copi creat day do edit folder hello hi keep know list look md noth \
    repli save see send sure task text thank thing time today turn txt updat work";

const LANGUAGES: [Language; 7] = {
    use Language::{Dutch, French, German, Italian, Portuguese, Russian, Spanish};
    [Dutch, French, German, Italian, Portuguese, Russian, Spanish]
};

/// What a task is about.
pub struct Topic {
    pub stems: Vec<String>,
}

impl Topic {
    pub fn new(task: &str) -> Self {
        // A path or an address names a thing that the run can open for itself.
        let is_name = |word: &&str| word.trim_end_matches(|c: char| !c.is_alphanumeric()).contains(['/', '.', '@']);
        let prose = task.split_whitespace().filter(|word| !word.is_ascii() || !is_name(word));
        let folded = words::fold(&without_foreign_filler(&prose.collect::<Vec<_>>().join(" ")));
        let telling = words::split(&folded).into_iter().filter(|word| !is_filler(word)).map(words::stem);
        let mut stems: Vec<_> = telling.filter(|stem| is_telling(stem)).collect();
        stems.sort_unstable();
        stems.dedup();
        Self { stems }
    }

    /// From 0 to 1, and 0 unless it is worth showing. A fact was written down to be brought up, so one shared word will
    /// do; any other passage needs two, which make up half of the task or a good part of both.
    pub fn bearing(&self, passage: &HashSet<String>, is_fact: bool) -> f32 {
        let shared = self.stems.iter().filter(|stem| passage.contains(*stem)).count();
        let overlap = shared as f32 / ((self.stems.len() * passage.len()).max(1) as f32).sqrt();
        let most = shared * 2 >= self.stems.len();
        let enough = if is_fact { most || overlap >= 0.15 } else { shared >= 2 && (most || overlap >= 0.3) };
        if enough { overlap } else { 0.0 }
    }
}

/// The distinct stems of a passage that could tell what it is about.
pub fn telling(analyser: &mut Analyser, text: &str) -> HashSet<String> {
    analyser.stems(text).split(' ').filter(|stem| is_telling(stem) && !is_filler(stem)).map(Into::into).collect()
}

fn is_telling(stem: &str) -> bool {
    let is_word = stem.chars().nth(1).is_some() && !stem.bytes().all(|byte| byte.is_ascii_digit());
    is_word && !is_in_any_order(stem) && !has_word(CHORES, stem)
}

/// One language's filler is another's noun, so only that of the language which has most of it in the text goes.
fn without_foreign_filler(text: &str) -> String {
    let text = text.to_lowercase();
    let all = words::split(&text);
    let (english, spaced) = (all.iter().filter(|word| !is_filler(word)).count(), all.join(" "));
    let rest = |filter| {
        let mut analyser = TextAnalyzer::builder(WhitespaceTokenizer::default()).filter(filter).build();
        let mut rest = Vec::new();
        analyser.token_stream(&spaced).process(&mut |token| rest.push(token.text.clone()));
        rest
    };
    let shortest = LANGUAGES.into_iter().filter_map(StopWordFilter::new).map(rest).min_by_key(Vec::len);
    shortest.filter(|rest| rest.len() < english).map_or(spaced.clone(), |rest| rest.join(" "))
}
