//! The fleet's shared memory in words.

use super::print::{lines, local, table};
use crate::protocol::shared::{Knowledge, SharedKey, SharedKeys};
use crate::protocol::text::preview;

fn more(next: Option<u32>) -> String {
    lines(next.map(|skip| format!("There are more, from --skip {skip}.")))
}

pub fn keys(page: &SharedKeys) -> String {
    let row = |key: &SharedKey| {
        let (value, expires) = (preview(&key.value.to_string(), 60), key.expires.map(local).unwrap_or_default());
        [key.slot.key.clone(), key.version.to_string(), key.author.clone(), expires, value]
    };
    let namespaces = (!page.namespaces.is_empty()).then(|| format!("Namespaces: {}", page.namespaces.join(", ")));
    table("No keys in this namespace.", ["KEY", "VERSION", "BY", "EXPIRES", "VALUE"], page.keys.iter().map(row))
        + &more(page.next)
        + &lines(namespaces)
}

pub fn knowledge(page: &Knowledge) -> String {
    let entries: Vec<_> = page.entries.iter().map(|entry| format!("{entry}\n")).collect();
    if entries.is_empty() { "No entries.\n".into() } else { entries.join("\n") + &more(page.next) }
}
