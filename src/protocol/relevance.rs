//! Which of many short texts bear on a task. Skills and guidelines are chosen this way, with no index and no model.

use std::collections::{BTreeSet, HashMap};

use frostem::{Algorithm, Stemmer};
use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use crate::protocol::english::{has_word, is_filler, is_in_any_order};

/// Words that a skill or a guideline may hold, whatever it is about.
const RULINGS: &str = "like may must never skill user via without";

/// Of a longer task, only this many words count.
const MOST_WORDS: usize = 2000;

/// The stems of a text's telling words.
fn terms(text: &str) -> BTreeSet<String> {
    let (stemmer, text) = (Stemmer::new(Algorithm::English), text.to_lowercase().replace('_', " "));
    let words = text.unicode_words().take(MOST_WORDS).filter(|word| word.contains(char::is_alphabetic));
    let telling = words.filter(|word| word.len() > 1 && !is_filler(word) && !has_word(RULINGS, word));
    telling.map(|word| stemmer.stem(word).into_owned()).filter(|stem| !is_in_any_order(stem)).collect()
}

/// How much a text must share with a task.
#[derive(Clone, Copy, PartialEq)]
pub enum Likeness {
    /// One term, for what is short and costly to miss.
    Any,
    /// One term alone is chance, unless it is the whole title or a good part of a very short text.
    Clear,
}

/// What a text is about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    title: Vec<String>,
    text: Vec<String>,
}

impl Topic {
    pub fn new(title: &str, text: &str) -> Self {
        Self { title: Vec::from_iter(terms(title)), text: Vec::from_iter(terms(text)) }
    }

    /// The task's terms in it, once for the title and once for the text.
    fn shared(&self, task: &BTreeSet<String>, likeness: Likeness) -> Vec<&str> {
        let among = |terms: &'_ [String]| terms.iter().filter(|term| task.contains(*term)).count();
        let (title, text) = (among(&self.title), among(&self.text));
        let bears = likeness == Likeness::Any
            || title + text > 1
            || title == 1 && self.title.len() == 1
            || text == 1 && self.text.len() <= 4;
        self.title.iter().chain(&self.text).filter(|term| bears && task.contains(*term)).map(String::as_str).collect()
    }
}

/// The items that bear on `task`, best first. A term counts for more the fewer items share it.
pub fn rank<'a, T>(task: &str, likeness: Likeness, items: impl IntoIterator<Item = (&'a Topic, T)>) -> Vec<T> {
    let task = terms(task);
    let shared = items.into_iter().map(|(topic, item)| (topic.shared(&task, likeness), item));
    let bearing: Vec<_> = shared.filter(|(terms, _)| !terms.is_empty()).collect();
    let mut uses = HashMap::<&str, f64>::new();
    for term in bearing.iter().flat_map(|(terms, _)| terms) {
        *uses.entry(term).or_default() += 1.0;
    }
    let all = bearing.len() as f64;
    let score = |terms: &[&str]| terms.iter().map(|term| (all / uses[term]).ln_1p()).sum::<f64>();
    let mut scored: Vec<_> = bearing.into_iter().map(|(terms, item)| (score(&terms), item)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().map(|(_, item)| item).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_bears_on_the_task_is_ranked_and_the_best_comes_first() {
        let topics = [
            ("sailing", "Reads tide tables"),
            ("harbour-fees", "Works out mooring fees, high season rates, fuel and taxes"),
            ("tides", "High and low tides for any harbour"),
        ]
        .map(|(title, text)| (Topic::new(title, text), title));
        let ranked = |task| rank(task, Likeness::Clear, topics.iter().map(|(topic, title)| (topic, *title)));
        assert_eq!(ranked("Find the high tide"), ["tides", "sailing"]);
        assert_eq!(ranked("Add a line to tides.md and read all of the notes"), [""; 0]);
    }
}
