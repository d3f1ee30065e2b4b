//! From the lines of a section to an agenda.

use std::collections::BTreeMap;

use super::agenda::{Agenda, Task, Trigger};
use super::outline::{self, Item};
use super::settings::{Given, LISTS, STARTERS, Scope, Written};
use super::{Directory, hash, quoted, values};
use crate::markdown::{Document, Kind, Line, Section, items, nested, prose, unquote};
use crate::protocol::Problem;

/// The only defaults that an agenda scheduled by the agent takes: none of them grants a right or gives an order.
const LIMITS: [&str; 7] = ["timezone", "hours", "catch_up", "paused", "llm", "tokens_per_day", "cost_per_day"];

/// An agenda whose lines are sorted into settings, tasks and instruction, but whose values are not yet read.
#[derive(Default)]
pub struct Draft {
    pub name: String,
    pub file: &'static str,
    pub line: usize,
    pub scheduled: bool,
    /// Its soul holds all accounts, contacts and nodes.
    pub every_entry: bool,
    pub settings: Vec<Given>,
    pub instruction: String,
    pub tasks: Vec<Task>,
    /// The line and the message of each thing that holds it.
    pub faults: Vec<(usize, String)>,
}

/// The settings in the front matter.
pub fn front_settings(document: &Document, scope: &Scope<'_>) -> Vec<Given> {
    let fields = document.front.fields.iter();
    let written =
        fields.map(|field| Written { key: field.key.clone(), value: field.text(), line: field.line, bullet: true });
    written.filter_map(|written| scope.recognise(&written)).collect()
}

/// The settings and the prose among `lines`, without tasks and their notes.
pub fn sort<'a>(lines: &'a [Line], scope: &Scope<'_>) -> (Vec<Given>, Vec<&'a Line>) {
    let (mut settings, mut text, mut index) = (Vec::new(), Vec::new(), 0);
    while let Some(line) = lines.get(index) {
        let setting = outline::written(lines, index).and_then(|(found, below)| Some((scope.recognise(&found)?, below)));
        if let Some((given, below)) = setting {
            settings.push(given);
            index += below;
        } else if matches!(line.kind, Kind::Task(_)) {
            index += nested(lines, index).len();
        } else {
            text.push(line);
        }
        index += 1;
    }
    (settings, text)
}

impl Draft {
    pub fn read(name: &str, file: &'static str, section: &Section<'_>, scope: &Scope<'_>) -> Self {
        let (settings, text) = sort(section.lines, scope);
        let (line, scheduled) = (section.line(), outline::is_scheduled(section));
        let mut draft =
            Self { name: name.into(), file, line, scheduled, settings, instruction: prose(text), ..Self::default() };
        for item in outline::tasks(section.lines) {
            draft.add_task(item, scope);
        }
        if name.is_empty() {
            draft.faults.push((line, "This heading is empty. Give the agenda a name.".into()));
        }
        draft
    }

    fn add_task(&mut self, item: Item<'_>, scope: &Scope<'_>) {
        let mut done_when = Vec::new();
        for condition in &item.conditions {
            match unquote(&condition.value).split('\n').map(values::done_when).collect::<Result<Vec<_>, _>>() {
                Ok(conditions) => done_when.extend(conditions),
                Err(message) => self.faults.push((condition.line, message)),
            }
        }
        for note in &item.notes {
            let Some((found, _)) = outline::written(std::slice::from_ref(*note), 0) else { continue };
            let message = match scope.recognise(&found) {
                Some(Given { key: "done_when", typo: Some(typo), .. }) => misspelt(&typo, "done_when"),
                // These limit or grant, so they must not pass for a remark.
                Some(Given { key, typo: None, value, .. })
                    if matches!(key, "cron" | "every" | "at" | "paused" | "allow" | "tools" | "accounts")
                        && scope.apply(&mut Agenda::default(), key, &value).is_ok() =>
                {
                    format!("\"{key}\" is a setting of a whole agenda, not of one task. Take away its indent.")
                }
                _ => continue,
            };
            self.faults.push((note.number, message));
        }
        let mark = item.mark().map(|(run, _)| run);
        let (line, done) = (item.line.number, item.checkbox.done);
        self.tasks.push(Task { key: item.key, text: item.text, line, done, mark, done_when });
    }

    /// Reads the values. `shared` is the hash of the base and the guidance.
    pub fn build(mut self, defaults: &[Given], shared: &str, scope: &Scope<'_>, problems: &mut Vec<Problem>) -> Agenda {
        let mut agenda = Agenda::new(&self.name, self.file, self.line, scope.zone);
        if self.every_entry {
            let Directory { accounts, contacts, nodes } = scope.directory;
            [agenda.accounts, agenda.contacts, agenda.nodes] =
                [accounts, contacts, nodes].map(|entries| entries.iter().map(|entry| entry.id.clone()).collect());
        }
        let overridden = |default: &Given| self.settings.iter().any(|own| slot(own.key) == slot(default.key));
        let applies = |default: &&Given| !overridden(default) && (!self.scheduled || LIMITS.contains(&default.key));
        let inherited = defaults.iter().filter(applies).map(|default| (default, true));
        let mut settings: Vec<_> = inherited.chain(self.settings.iter().map(|own| (own, false))).collect();
        // The zone is needed to read the times.
        settings.sort_by_key(|(given, _)| given.key != "timezone");

        let mut taken = BTreeMap::new();
        let mut canonical: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (given, inherited) in settings {
            let first: &Given = taken.entry(slot(given.key)).or_insert(given);
            let outcome = match &given.typo {
                Some(typo) => Err(misspelt(typo, given.key)),
                None if first.line != given.line && !LISTS.contains(&given.key) && first.typo.is_none() => {
                    Err(format!(
                        "\"{}\" cannot stand beside \"{}\" on line {}. Keep one of them.",
                        given.key, first.key, first.line
                    ))
                }
                None => scope.apply(&mut agenda, given.key, &given.value),
            };
            match outcome {
                Ok(()) => {}
                Err(message) if inherited => {
                    let message = format!("{message} Each agenda that takes this default is on hold.");
                    problems.push(Problem::new(self.file, given.line, message));
                    agenda.held = true;
                }
                Err(message) => self.faults.push((given.line, message)),
            }
            agenda.lines.entry(given.key).or_insert(given.line);
            let value = unquote(&given.value);
            canonical.entry(given.key).or_default().extend(if LISTS.contains(&given.key) {
                items(value)
            } else {
                vec![value]
            });
        }
        if matches!(agenda.on, Some(Trigger::Webhook(_))) && !canonical.contains_key("secret") {
            let message = "A webhook needs a secret of its own. Put one in .env and add \"secret: .env:NAME\".";
            self.faults.push((agenda.line_of("on"), message.into()));
        }
        for (line, message) in &self.faults {
            problems.push(Problem::new(self.file, *line, format!("{message} {} is on hold.", quoted(&self.name))));
            agenda.held = true;
        }
        (agenda.instruction, agenda.tasks, agenda.scheduled) = (self.instruction, self.tasks, self.scheduled);
        seal(&mut agenda, &canonical, shared, scope);
        agenda
    }
}

/// Settings that exclude each other share a slot.
fn slot(key: &'static str) -> &'static str {
    match key {
        "skill" | "workflow" => "message",
        _ if STARTERS.contains(&key) => "on",
        _ => key,
    }
}

fn misspelt(typo: &str, key: &str) -> String {
    format!("{} is not a setting. Did you mean \"{key}\"?", quoted(typo))
}

/// Fills in the hashes. Prose counts by its words, so that wrapping a paragraph anew changes nothing.
fn seal(agenda: &mut Agenda, settings: &BTreeMap<&str, Vec<&str>>, shared: &str, scope: &Scope<'_>) {
    let instruction = hash(agenda.instruction.split_whitespace());
    let of_settings = |counts: fn(&str) -> bool| {
        let counted = settings.iter().filter(|(key, _)| counts(key));
        hash(counted.map(|(key, values)| hash(std::iter::once(key).chain(values))))
    };
    let entries = hash(scope.directory.resolve(agenda).map(|entries| hash(entries.iter().map(|entry| &entry.hash))));
    let tasks = hash(
        agenda
            .tasks
            .iter()
            .flat_map(|task| std::iter::once(task.key.clone()).chain(task.done_when.iter().map(ToString::to_string))),
    );
    agenda.soul_hash = hash([shared, &entries, &instruction, &of_settings(|key| key != "paused")]);
    agenda.order_hash =
        hash([&instruction, &of_settings(|key| matches!(key, "skill" | "workflow" | "message" | "done_when"))]);
    agenda.fingerprint = hash([&instruction, &tasks, &of_settings(|_| true)]);
}
