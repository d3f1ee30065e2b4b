//! Reading a workflow file's keys, and finding the line of each fault.

use std::cell::RefCell;
use std::time::Duration;

use serde_json::Value;

use crate::home::layer;
use crate::protocol::text::preview;
use crate::protocol::workflow::plain;
use crate::protocol::{Problem, duration};
use crate::skills::hint;

/// Finding a line reads the whole file again.
const MOST_FAULTS: usize = 10;

/// What other tools call the same keys.
const ALIASES: [(&str, &str); 8] = [
    ("agentid", "agent"),
    ("roles", "agents"),
    ("needs", "after"),
    ("depends_on", "after"),
    ("if", "condition"),
    ("verdicts", "verdict"),
    ("max_retries", "retries"),
    ("time_limit", "timeout"),
];

#[derive(Debug, Default)]
pub struct Fault {
    /// The keys that lead to it.
    pub path: Vec<String>,
    /// In a value of several lines, what to look for.
    pub word: String,
    pub line: Option<usize>,
    pub message: String,
}

impl Fault {
    pub fn in_step(step: &str, key: &str, message: String) -> Self {
        Self { path: ["steps", step, key].map(Into::into).into(), message, ..Self::default() }
    }

    fn line_in(&self, text: &str) -> usize {
        let of_key = || (1..=self.path.len()).rev().find_map(|depth| layer::line_of(text, &self.path[..depth]));
        let start = self.line.or_else(of_key).unwrap_or(1);
        start + text.lines().skip(start - 1).position(|line| line.contains(&self.word)).unwrap_or(0)
    }
}

pub fn problems(file: &str, text: &str, faults: &[Fault]) -> Vec<Problem> {
    let problem = |fault: &Fault| Problem::new(file, fault.line_in(text), &fault.message);
    let mut all: Vec<_> = faults.iter().take(MOST_FAULTS).map(problem).collect();
    all.sort_by_key(|problem| problem.line);
    let more = faults.len() - all.len();
    all.extend((more > 0).then(|| Problem::new(file, None, format!("It has {more} more faults."))));
    all
}

/// YAML or JSON.
pub fn tree(text: &str) -> Result<Value, Fault> {
    // JSON is nearly YAML, but for its way to write an emoji. YAML's mapping refuses a key that comes twice.
    if let Ok(tree @ serde_yaml::Value::Mapping(_)) = serde_json::from_str(text) {
        return serde_json::to_value(tree).map_err(|error| Fault { message: error.to_string(), ..Fault::default() });
    }
    layer::parse(text).map_err(|(line, message)| {
        let mut unquoted = (1..).zip(text.lines()).filter(|(_, line)| line.contains(": {{"));
        match unquoted.find(|(number, _)| line.is_none_or(|line| line == *number)) {
            Some((number, _)) => {
                let message = "YAML takes a value that starts with {{ for a mapping. Put it in quotes.".into();
                Fault { line: Some(number), message, ..Fault::default() }
            }
            None => Fault { line, message, ..Fault::default() },
        }
    })
}

/// One mapping of the file.
pub struct Fields<'a> {
    path: Vec<String>,
    /// The key that is meant, as it was written, and its value.
    entries: Vec<(&'static str, &'a str, &'a Value)>,
    faults: &'a RefCell<Vec<Fault>>,
}

impl<'a> Fields<'a> {
    pub fn new(value: &'a Value, path: Vec<String>, keys: &[&'static str], faults: &'a RefCell<Vec<Fault>>) -> Self {
        let mut fields = Self { path, entries: Vec::new(), faults };
        for (written, value) in value.as_object().into_iter().flatten() {
            let normal = written.trim().to_lowercase().replace(['-', ' '], "_");
            let meant = ALIASES.iter().find(|(alias, _)| *alias == normal).map_or(&*normal, |(_, key)| key);
            match keys.iter().find(|key| **key == meant) {
                Some(key) if fields.has(key) => fields.fault(written, format!("\"{key}\" is given twice.")),
                Some(_) if value.is_null() => {}
                Some(key) => fields.entries.push((key, written, value)),
                None => {
                    let advice = Some(hint(meant, keys.iter().copied())).filter(|hint| !hint.is_empty());
                    let advice = advice.unwrap_or_else(|| format!(" The keys here are {}.", keys.join(", ")));
                    fields.fault(written, format!("\"{}\" is not a key.{advice}", preview(written, 60)));
                }
            }
        }
        fields
    }

    fn entry(&self, key: &str) -> Option<(&'a str, &'a Value)> {
        self.entries.iter().find(|(meant, ..)| *meant == key).map(|&(_, written, value)| (written, value))
    }

    pub fn has(&self, key: &str) -> bool {
        self.entry(key).is_some()
    }

    fn path_to(&self, keys: &[&str]) -> Vec<String> {
        self.path.iter().cloned().chain(keys.iter().map(|key| (*key).to_owned())).collect()
    }

    pub fn fault(&self, key: &str, message: String) {
        let path = self.path_to(&[self.entry(key).map_or(key, |(written, _)| written)]);
        self.faults.borrow_mut().push(Fault { path, message, ..Fault::default() });
    }

    /// None if it is not given, or wrong.
    pub fn get<T>(&self, key: &str, read: impl FnOnce(&'a Value) -> Result<T, String>) -> Option<T> {
        let (written, value) = self.entry(key)?;
        read(value).map_err(|cause| self.fault(key, format!("{written}: {cause}"))).ok()
    }

    pub fn part(&self, key: &str, keys: &[&'static str]) -> Option<Self> {
        let shape = || format!("write it as a mapping, with the keys {}.", keys.join(", "));
        let value = self.get(key, |value| value.is_object().then_some(value).ok_or_else(shape))?;
        Some(Self::new(value, self.path_to(&[self.entry(key)?.0]), keys, self.faults))
    }

    /// The mappings under `key`, by name. A bare text stands for the first of `keys`.
    pub fn parts(&self, key: &str, keys: &[&'static str]) -> Vec<(&'a str, Self)> {
        let shape = || format!("give each one a name, as in \"draft: {{ {}: … }}\", and no dash before it.", keys[0]);
        let (Some((written, _)), Some(all)) = (self.entry(key), self.get(key, |it| it.as_object().ok_or_else(shape)))
        else {
            return Vec::new();
        };
        let part = |(name, value): (&'a String, &'a Value)| {
            let mut part = Self::new(value, self.path_to(&[written, name]), keys, self.faults);
            part.entries.extend(value.is_string().then_some((keys[0], keys[0], value)));
            (name.as_str(), part)
        };
        all.iter().map(part).collect()
    }
}

pub fn text(value: &Value) -> Result<String, String> {
    if value.is_object() || value.is_array() {
        Err("it must be text. Put it in quotes.".into())
    } else {
        Ok(plain(value))
    }
}

/// A list, or names with commas between them.
pub fn list(value: &Value) -> Result<Vec<String>, String> {
    let shape = |_| "it must be a list of names, as in [draft, check].".to_owned();
    let all: Vec<_> = match value {
        Value::Array(items) => items.iter().map(text).collect::<Result<_, _>>().map_err(shape)?,
        other => text(other).map_err(shape)?.split(',').map(Into::into).collect(),
    };
    Ok(all.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect())
}

pub fn number(value: &Value, least: u64, most: u64) -> Result<u64, String> {
    let number = plain(value).trim().replace('_', "").trim_end_matches(".0").parse().ok();
    number.filter(|it| (least..=most).contains(it)).ok_or(format!("it must be a whole number from {least} to {most}."))
}

pub fn time(value: &Value) -> Result<Duration, String> {
    Some(duration::parse(&plain(value))?).filter(|time| !time.is_zero()).ok_or("it must be more than nothing.".into())
}
