//! Keeps a peer's secrets out of what is carried over.

use regex::Regex;
use serde_json::Value;

use crate::home::sounds_secret;
use crate::protocol::Redactor;

const SHORTEST: usize = 8;
/// Keys that an agent may have noted down, though no setting holds them.
const SHAPES: &str = r"(?x-u) \b(?: sk-[\w-]{20,} | gh[opsu]_\w{30,} | github_pat_\w{30,} | x(?:ox[abp]|app)-[\w-]{20,}
    | AKIA[0-9A-Z]{16} | AIza[\w-]{35} | \d{8,12}:[\w-]{35} )
    | -----BEGIN[A-Z\ ]*PRIVATE\ KEY-----[\w\s+/=]+-----END[A-Z\ ]*PRIVATE\ KEY-----";

const TAKEN_OUT: &str = "; a secret in it now reads [redacted]";

/// The values whose names mark them as secrets. One without a digit is more likely a mode or a variable's name.
pub fn collect(name: &str, value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(name, value)| collect(name, value, found)),
        Value::Array(items) => items.iter().for_each(|value| collect(name, value, found)),
        Value::String(text) => {
            let (name, text) = (name.to_lowercase(), text.trim_start_matches("Bearer "));
            let named = sounds_secret(&name) || ["access", "refresh"].contains(&&*name);
            let random = text.contains(char::is_numeric) || name.ends_with("password") || name.ends_with("secret");
            let refers = text.starts_with(['$', '/', '~']) || text.contains("://");
            found.extend((named && random && !refers && text.len() >= SHORTEST).then(|| text.to_owned()));
        }
        _ => {}
    }
}

pub struct Sieve {
    known: Redactor,
    shapes: Regex,
}

impl Sieve {
    pub fn new(secrets: &[String]) -> Self {
        Self {
            known: Redactor::new(secrets.iter().map(String::as_str)),
            shapes: Regex::new(SHAPES).expect("it is a constant"),
        }
    }

    /// The text without secrets, and a remark to add to its report, which is empty if it held none.
    pub fn clean(&self, text: &str) -> (String, &'static str) {
        let clean = self.shapes.replace_all(&self.known.text(text), "[redacted]").into_owned();
        let remark = if clean == text { "" } else { TAKEN_OUT };
        (clean, remark)
    }
}
