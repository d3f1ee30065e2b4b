//! Where the agendas and tasks of a file are. Reading and editing both go by this.

use std::collections::HashMap;

use super::hash;
use super::settings::Written;
use crate::markdown::{Checkbox, Comment, Document, Kind, Line, Section, nested, normal_key, prose};
use crate::protocol::RunId;

/// The comment on the heading of a section that `schedule` added.
pub const SCHEDULED: &str = "scheduled by the agent";
/// The name of the agenda in an agenda.md without headings.
pub const MAIN: &str = "main";
/// The same for hook.md.
pub const HOOK: &str = "hook";

pub fn is_scheduled(section: &Section<'_>) -> bool {
    section.heading.is_some_and(|heading| heading.comments.iter().any(|comment| comment.text == SCHEDULED))
}

pub struct Outline<'a> {
    pub agendas: Vec<(&'a str, Section<'a>)>,
    /// The sections that belong to no agenda. The first is the top of the file.
    pub outside: Vec<Section<'a>>,
}

impl<'a> Outline<'a> {
    pub fn of(document: &'a Document) -> Self {
        let (headed, outside): (Vec<_>, Vec<_>) = document.sections(2).into_iter().partition(|part| part.level() == 2);
        let mut agendas: Vec<_> = headed.into_iter().map(|section| (section.title(), section)).collect();
        // What the agent appends must not turn a file of one agenda into a file of several.
        if !agendas.iter().all(|(_, section)| is_scheduled(section)) {
            return Self { agendas, outside };
        }
        let end = agendas.first().map_or(usize::MAX, |(_, section)| section.span.start);
        let lines = &document.lines[..document.lines.partition_point(|line| line.span.start < end)];
        let has_text = lines.iter().any(|line| line.heading_level().is_none());
        let says_what_to_do = ["skill", "workflow", "message"].iter().any(|key| document.front.get(key).is_some());
        if let Some(last) = lines.last().map(|line| line.span.end).filter(|_| has_text).or(says_what_to_do.then_some(0))
        {
            agendas.insert(0, (MAIN, Section { heading: None, lines, span: 0..last }));
        }
        Self { agendas, outside: outside.into_iter().filter(|section| section.span.start > end).collect() }
    }
}

/// The `key: value` on `lines[index]`, and how many of the lines below it belong to its value.
pub fn written(lines: &[Line], index: usize) -> Option<(Written, usize)> {
    let line = &lines[index];
    let setting = line.setting()?;
    let is_block = matches!(setting.raw.as_str(), "" | "|" | "|-" | ">" | ">-");
    let wraps = setting.key == "message" || setting.raw.ends_with(',');
    let below = if is_block || wraps { nested(lines, index) } else { &[] };
    let continues = |next: &&Line| match next.kind {
        Kind::Task(_) => false,
        Kind::Setting(_) => is_block || !next.has_bullet(),
        _ => true,
    };
    let below = &below[..below.iter().take_while(continues).count()];
    let value = match below {
        [] => setting.raw.clone(),
        [code] if is_block && matches!(code.kind, Kind::Code) => code.content().to_owned(),
        _ => {
            let more = match setting.key.as_str() {
                "message" if setting.raw.starts_with('>') => prose(below).replace('\n', " "),
                "message" => prose(below),
                _ => below.iter().map(Line::content).collect::<Vec<_>>().join("\n"),
            };
            if is_block { more } else { format!("{}\n{more}", setting.raw) }
        }
    };
    Some((Written { key: setting.written.clone(), value, line: line.number, bullet: line.has_bullet() }, below.len()))
}

pub struct Item<'a> {
    pub key: String,
    pub text: String,
    pub line: &'a Line,
    pub checkbox: &'a Checkbox,
    pub conditions: Vec<Written>,
    pub notes: Vec<&'a Line>,
}

impl Item<'_> {
    pub fn mark(&self) -> Option<(RunId, &Comment)> {
        self.line.comments.iter().find_map(|comment| Some((comment.text.strip_prefix("run ")?.parse().ok()?, comment)))
    }
}

/// The tasks among `lines`. A box within a task is a task of its own, and a box without text is none.
pub fn tasks(lines: &[Line]) -> Vec<Item<'_>> {
    let mut items: Vec<Item<'_>> = Vec::new();
    let mut open: Vec<usize> = Vec::new();
    let mut index = 0;
    while let Some(line) = lines.get(index) {
        while open.pop_if(|task| line.heading_level().is_some() || items[*task].line.indent >= line.indent).is_some() {}
        if let Kind::Task(checkbox) = &line.kind {
            open.push(items.len());
            let text = line.content().to_owned();
            items.push(Item { key: String::new(), text, line, checkbox, conditions: Vec::new(), notes: Vec::new() });
        } else if let Some(&task) = open.last() {
            match written(lines, index).filter(|(found, _)| normal_key(&found.key) == "done_when") {
                Some((condition, below)) => {
                    items[task].conditions.push(condition);
                    index += below;
                }
                None => items[task].notes.push(line),
            }
        }
        index += 1;
    }
    let mut seen = HashMap::new();
    for item in &mut items {
        item.text = format!("{}\n{}", item.text, prose(item.notes.iter().copied())).trim().to_owned();
        let digest = hash(item.text.split_whitespace());
        let ordinal = seen.entry(digest.clone()).and_modify(|count| *count += 1).or_insert(1);
        item.key = format!("{}-{ordinal}", &digest[..16]);
    }
    items.retain(|item| !item.text.is_empty());
    items
}
