//! The persona, the notes on the user, and memory.

use super::source::Source;
use super::{Carrier, quoted};
use crate::home::STARTER_BASE;
use crate::identity::{BASE, edit};
use crate::markdown::{Document, prose};
use crate::protocol::aams::{MEMORY, PREFERENCES};
use crate::protocol::import::{Fate, Item};
use crate::protocol::text::tokens;

/// In tokens. A longer persona crowds a small model's window.
const LONG: usize = 1000;

/// Without front matter, comments and title, unless that could lose something.
fn body(text: &str) -> String {
    let document = Document::parse(text);
    if document.fault.is_some() || document.unclosed.is_some() { text.trim().into() } else { prose(&document.lines) }
}

impl Carrier<'_> {
    /// Adds `text` below its mark, unless the mark is there.
    fn append_once(&self, old: &str, what: &str, text: &str, place: &str) -> (String, Item) {
        let (mark, (text, remark)) = (self.mark(what), self.sieve.clean(text));
        if !old.contains(&mark) {
            return (
                edit::append(old, &format!("{mark}\n{}\n", text.trim_end())),
                Fate::Added.of(what, format!("{place}{remark}")),
            );
        }
        let item = match old.replace("\r\n", "\n").contains(text.trim_end()) {
            true => Fate::Present.of(what, place),
            false => {
                Fate::Left.of(what, format!("it differs from what an earlier import put in {place}, which is kept"))
            }
        };
        (old.into(), item)
    }

    pub(super) fn persona(&self, source: &Source<'_>) -> Vec<Item> {
        let persona = source.persona.as_deref().map(body).filter(|text| !text.is_empty());
        self.edit("persona", &self.home.root().join(BASE), |old| {
            // In a dry run, a new home has no files yet.
            let old = if self.home.exists() { old } else { STARTER_BASE };
            let (mut text, mut items) = (old.to_owned(), Vec::new());
            for (key, value) in [("owner", &source.owner), ("name", &source.name)] {
                let Some(value) = value.as_deref().map(edit::heading).filter(|value| !value.is_empty()) else {
                    continue;
                };
                let (line, what) = (format!("\n{key}: {value}"), format!("{key} \"{value}\""));
                items.push(if old == STARTER_BASE {
                    let own = "\nname: Mantis";
                    text = text.replacen(own, &if key == "name" { line } else { format!("{own}{line}") }, 1);
                    Fate::Added.of(what, BASE)
                } else if old.contains(&line) {
                    Fate::Present.of(what, BASE)
                } else {
                    Fate::Left.of(what, format!("you have edited {BASE}, so set it there yourself"))
                });
            }
            let Some(persona) = &persona else { return Ok((text, items)) };
            let (text, mut item) = self.append_once(&text, "persona", &quoted(persona), BASE);
            if item.fate == Fate::Added && tokens(persona) > LONG {
                item.detail += &format!("; it adds about {} tokens to every request, so shorten it", tokens(persona));
            }
            items.push(item);
            Ok((text, items))
        })
    }

    pub(super) fn preferences(&self, source: &Source<'_>) -> Vec<Item> {
        let Some(notes) = source.user_notes.as_deref().map(body).filter(|text| !text.is_empty()) else {
            return Vec::new();
        };
        let path = self.home.body_path(PREFERENCES);
        self.edit("user notes", &path, |old| {
            let (text, item) = self.append_once(old, "user notes", &notes, &self.shown(&path));
            Ok((text, vec![item]))
        })
    }

    /// Each is a file of its own. One that has only grown since an earlier import gets the rest.
    pub(super) fn memories(&self, source: &Source<'_>) -> Vec<Item> {
        let folder = self.home.body_path(MEMORY).join(self.peer.to_string());
        let carry = |(name, text): &(std::path::PathBuf, String)| {
            let (path, what, (text, remark)) = (folder.join(name), name.to_string_lossy(), self.sieve.clean(text));
            let place = self.shown(&path);
            self.edit(&what, &path, |old| {
                Ok(match text.strip_prefix(old) {
                    Some("") => (old.into(), vec![Fate::Present.of(&*what, &place)]),
                    Some(_) => (text.clone(), vec![Fate::Added.of(&*what, format!("{place}{remark}"))]),
                    None => {
                        (old.into(), vec![Fate::Left.of(&*what, format!("it differs from {place}, which is kept"))])
                    }
                })
            })
        };
        let (mut items, plain): (Vec<_>, Vec<_>) = source.memories.iter().flat_map(carry).partition(|item| {
            !matches!(item.fate, Fate::Added | Fate::Present) || !item.detail.ends_with(&item.what.replace('\\', "/"))
        });
        // Years of daily notes would bury the rest of the report.
        for fate in [Fate::Added, Fate::Present] {
            let count = plain.iter().filter(|item| item.fate == fate).count();
            let files = if count == 1 { "file" } else { "files" };
            items.extend((count > 0).then(|| fate.of(format!("memory, {count} {files}"), self.shown(&folder) + "/")));
        }
        items
    }
}
