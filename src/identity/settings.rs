//! The settings of an agenda: which lines are settings, and what each one does.

use std::collections::HashMap;

use chrono_tz::Tz;

use super::agenda::{Agenda, Trigger};
use super::entries::Directory;
use super::paths::is_path;
use super::schedule::{Cron, Hours, Schedule};
use super::values;
use super::{hint, quoted, when};
use crate::markdown::{items, normal_key, unquote};
use crate::protocol::duration;
use crate::protocol::effect::PROBE;
use crate::protocol::text::near_miss;

/// The settings that say when an agenda runs. It can have one of them.
pub const STARTERS: [&str; 4] = ["cron", "every", "at", "on"];
/// The settings that may be repeated, each line adding to the list.
pub const LISTS: [&str; 11] =
    ["watch", "env", "ignore", "accounts", "contacts", "nodes", "tools", "allow", "paths", "notify", "done_when"];
/// The settings in whose values ` # ` does not start a comment.
pub const TEXTS: [&str; 6] = ["message", "probe", "match", "skill", "workflow", "done_when"];
pub const EVENTS: [&str; 3] = ["session_start", "session_end", "run_failed"];
const REACH: [&str; 3] = ["select", "poll", "network"];
const OTHERS: [&str; 10] =
    ["secret", "timezone", "catch_up", "hours", "each", "settle", "llm", "tokens_per_day", "cost_per_day", "paused"];
/// The keys that no sentence starts with.
const JARGON: [&str; 8] =
    ["cron", "timezone", "catch_up", "llm", "tokens_per_day", "cost_per_day", "paused", "message"];

const SHORTEST_POLL: std::time::Duration = std::time::Duration::from_millis(100);

fn keys() -> impl Iterator<Item = &'static str> {
    STARTERS.into_iter().chain(LISTS).chain(TEXTS).chain(REACH).chain(OTHERS)
}

/// A `key: value` as it was found.
#[derive(Clone, Debug)]
pub struct Written {
    pub key: String,
    /// With its quotes; a list has one item on each line.
    pub value: String,
    pub line: usize,
    pub bullet: bool,
}

/// A line that is meant as a setting.
#[derive(Clone, Debug)]
pub struct Given {
    pub key: &'static str,
    pub value: String,
    pub line: usize,
    /// The key as written, if it is a slip of `key`.
    pub typo: Option<String>,
}

/// What values may refer to.
pub struct Scope<'a> {
    pub zone: Tz,
    pub tools: &'a [&'a str],
    pub directory: &'a Directory,
    /// The name of each agenda, by its lower case.
    pub agendas: HashMap<String, String>,
}

impl Scope<'_> {
    /// The setting that `written` is meant as; none if it is prose.
    pub fn recognise(&self, written: &Written) -> Option<Given> {
        let normal = normal_key(&written.key);
        let lower_case = !written.key.starts_with(char::is_uppercase);
        let value = |key| {
            let uncommented = written.value.split_once(" # ").filter(|_| !TEXTS.contains(&key));
            let balanced = |(start, _): &(&str, &str)| start.matches('"').count() % 2 == 0;
            uncommented.filter(balanced).map_or(&*written.value, |(start, _)| start).trim()
        };
        let given = |key, typo| Given { key, value: value(key).into(), line: written.line, typo };
        if let Some(key) = keys().find(|key| *key == normal) {
            let text = unquote(value(key));
            let timed = matches!(key, "at" | "every" | "hours") && text.contains(|c: char| c.is_ascii_digit());
            let sentence = text.is_empty() || (text.split_whitespace().count() >= 3 && !timed);
            let emphatic = lower_case || written.bullet || JARGON.contains(&key);
            return (emphatic || !sentence || self.fits(key, text, false)).then(|| given(key, None));
        }
        let near = |key: &&str| key.len().abs_diff(normal.len()) <= 1 && near_miss(&normal, [*key], 1).is_some();
        let key = keys().filter(near).find(|&key| self.fits(key, unquote(value(key)), lower_case))?;
        Some(given(key, Some(written.key.clone())))
    }

    /// Whether `text` looks like a value of `key`. Where any text would do, only a `lower_case` key speaks for it.
    fn fits(&self, key: &'static str, text: &str, lower_case: bool) -> bool {
        let one_word = !text.contains(char::is_whitespace);
        let valid = || self.apply(&mut Agenda::new("", "", 0, self.zone), key, text).is_ok();
        match key {
            _ if text.is_empty() || text.eq_ignore_ascii_case("none") => false,
            "message" | "probe" => lower_case,
            "llm" | "select" | "env" => lower_case && one_word,
            "skill" | "workflow" => (lower_case || text.contains('=')) && valid(),
            "match" => (text.contains(['|', '\\', '^', '[']) || lower_case) && valid(),
            "watch" | "ignore" => {
                let is_file = |item: &&str| is_path(item) || item.contains('*');
                items(text).iter().all(is_file) || (lower_case && one_word)
            }
            "paths" => text.starts_with(['~', '/']),
            "poll" => duration::parse(text).is_ok(),
            "network" => values::flag(text).is_ok(),
            "secret" => text.contains(".env:"),
            "on" => valid() || text.starts_with("webhook "),
            "done_when" => valid() || text.ends_with(" succeeds"),
            _ => valid(),
        }
    }

    pub fn apply(&self, agenda: &mut Agenda, key: &'static str, raw: &str) -> Result<(), String> {
        let text = unquote(raw);
        // `"a, b"` is a quoted list, unless an entry or a file has that name.
        let is_one_name = self.directory.contacts.get(text).is_some() || matches!(key, "watch" | "ignore" | "paths");
        let list = if is_one_name && !items(text).iter().all(|item| is_path(item)) { raw } else { text };
        let Directory { accounts, contacts, nodes } = self.directory;
        match key {
            "notify" => {
                let is_owner =
                    |name: &&str| ["owner", "the owner", "me", "true", "yes"].contains(&&*name.to_lowercase());
                let (owner, named): (Vec<_>, Vec<_>) =
                    items(list).into_iter().partition(|name| is_owner(name) && contacts.get(name).is_none());
                let mut ids = contacts.ids(named)?;
                if !owner.is_empty() && !ids.is_empty() {
                    let owners = contacts.iter().filter(|contact| contact.trust == super::Trust::Max);
                    ids.extend(owners.map(|contact| contact.id.clone()));
                }
                let all = agenda.notify.get_or_insert_default();
                all.extend(ids);
                all.sort();
                all.dedup();
            }
            _ if text.is_empty() => return Err(format!("\"{key}\" has no value. Give it one or remove the line.")),
            "accounts" | "contacts" | "nodes" | "tools" | "allow" if text.eq_ignore_ascii_case("none") => {}
            "cron" => agenda.schedule = Some(Schedule::Cron(cron(text, agenda.zone)?)),
            "every" => agenda.schedule = Some(Schedule::Every(when::period(text)?)),
            "at" => agenda.schedule = Some(Schedule::At(when::absolute(text, agenda.zone)?)),
            "on" => agenda.on = Some(self.trigger(text, &agenda.name)?),
            "timezone" => agenda.zone = values::zone(text)?,
            "catch_up" => agenda.catch_up = duration::parse(text)?,
            "hours" => agenda.hours = Some(Hours::parse(text, agenda.zone)?),
            "watch" => agenda.watch.extend(values::globs(list)?),
            "ignore" => agenda.ignore.extend(values::globs(list)?),
            "match" => agenda.matching = Some(values::regex(text)?),
            "each" => agenda.each = values::flag(text)?,
            "settle" => agenda.settle = Some(duration::parse(text)?),
            "accounts" => agenda.accounts.extend(accounts.ids(items(list))?),
            "contacts" => agenda.contacts.extend(contacts.ids(items(list))?),
            "nodes" => {
                let (any, named): (Vec<_>, Vec<_>) =
                    items(list).into_iter().partition(|name| name.eq_ignore_ascii_case("any"));
                agenda.nodes.extend(nodes.ids(named)?);
                agenda.any_node |= !any.is_empty();
            }
            "tools" => agenda.tools.extend(values::tools(list, self.tools)?),
            "allow" => agenda.allow.extend(values::tools(list, self.tools)?),
            "paths" => agenda.paths.extend(values::grants(list)?),
            "skill" => agenda.skill = Some(values::skill(text)?),
            "workflow" => {
                agenda.workflow = Some(values::skill(text).map_err(|it| it.replace("of a skill", "of a workflow"))?)
            }
            "message" => agenda.message = Some(text.into()),
            "llm" => agenda.llm = Some(text.into()),
            "tokens_per_day" => agenda.tokens_per_day = Some(values::count(text)?),
            "cost_per_day" => agenda.cost_per_day = Some(crate::protocol::models::parse_money(text)?),
            "done_when" => {
                for condition in text.lines() {
                    agenda.done_when.push(values::done_when(unquote(condition))?);
                }
            }
            "paused" => agenda.paused = values::flag(text)?,
            "secret" => agenda.secret = Some(values::variable(text)?),
            "select" => agenda.select = Some(values::selector(text)?),
            "poll" => agenda.poll = duration::parse(text)?.max(SHORTEST_POLL),
            "probe" => agenda.watch.push(format!("{PROBE}`{text}`")),
            "network" => agenda.network = values::flag(text)?,
            "env" => {
                agenda.env.extend(items(list).into_iter().map(values::granted_variable).collect::<Result<Vec<_>, _>>()?)
            }
            _ => return Err(format!("{} is not a setting.", quoted(key))),
        }
        Ok(())
    }

    fn trigger(&self, text: &str, own_name: &str) -> Result<Trigger, String> {
        let (first, rest) = text.split_once([' ', ':']).unwrap_or((text, ""));
        match (normal_key(text).as_str(), first.to_lowercase().as_str()) {
            ("session_start", _) => Ok(Trigger::SessionStart),
            ("session_end", _) => Ok(Trigger::SessionEnd),
            ("run_failed", _) => Ok(Trigger::RunFailed),
            (_, "webhook") => match unquote(rest).to_lowercase() {
                name if !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) => {
                    Ok(Trigger::Webhook(name))
                }
                _ => Err("A webhook needs a name of letters, digits and dashes, as in \"webhook deploy\".".into()),
            },
            (_, "after") => match self.agendas.get(&unquote(rest).to_lowercase()) {
                Some(name) if name == own_name => Err("An agenda cannot run after itself. Name another one.".into()),
                Some(name) => Ok(Trigger::After(name.clone())),
                None => {
                    let fix = hint(self.likely_agenda(unquote(rest)), "Write the heading of one after \"after\".");
                    Err(format!("{} is not an agenda. {fix}", quoted(unquote(rest))))
                }
            },
            (event, _) => {
                let all = "Write session_start, session_end, run_failed, after AGENDA or webhook NAME.";
                Err(format!("{} is not an event. {}", quoted(text), hint(near_miss(event, EVENTS, 2), all)))
            }
        }
    }

    pub fn likely_agenda(&self, name: &str) -> Option<&str> {
        near_miss(name, self.agendas.values().map(String::as_str), 2)
    }
}

/// Offers the cron line for a recurrence that was written in words.
fn cron(text: &str, zone: Tz) -> Result<Cron, String> {
    Cron::parse(text, zone).map_err(|error| {
        let now = crate::protocol::Time::UNIX_EPOCH;
        match when::parse(text, now, zone) {
            Ok(Schedule::At(_)) | Err(_) => error,
            Ok(meant) => format!("{} is not a cron line. Did you mean \"{meant}\"?", quoted(text)),
        }
    })
}
