//! What an import did, or would do.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Imported {
    pub from: String,
    pub dry_run: bool,
    pub items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub fate: Fate,
    pub what: String,
    /// Where it went, or why it did not.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Added,
    /// An earlier import brought it.
    Present,
    /// It has no place here, or its place is taken.
    Left,
    /// It could not be read or written.
    Failed,
}

impl Fate {
    pub fn of(self, what: impl Into<String>, detail: impl Into<String>) -> Item {
        Item { fate: self, what: what.into(), detail: detail.into() }
    }
}

impl fmt::Display for Imported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "From {}{}", self.from, if self.dry_run { " (a dry run: nothing is written)" } else { "" })?;
        let added = if self.dry_run { "Would be added" } else { "Added" };
        let titles = [
            (Fate::Added, added),
            (Fate::Present, "Here already"),
            (Fate::Left, "Not carried"),
            (Fate::Failed, "Failed"),
        ];
        for (fate, title) in titles.into_iter().filter(|(fate, _)| self.items.iter().any(|item| item.fate == *fate)) {
            writeln!(f, "\n{title}:")?;
            let mut items = self.items.iter().filter(|item| item.fate == fate);
            items.try_for_each(|Item { what, detail, .. }| writeln!(f, "  {what}: {detail}"))?;
        }
        Ok(())
    }
}
