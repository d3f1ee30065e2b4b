//! Scheduled jobs, as agendas.

use std::collections::HashSet;

use chrono::NaiveDateTime;
use chrono_tz::Tz;
use serde_json::Value;

use super::source::{Source, words};
use super::{Carrier, quoted};
use crate::identity::{AGENDA, CHAT, Identity, Rules, Schedule, Sources, edit};
use crate::protocol::Time;
use crate::protocol::effect::hash;
use crate::protocol::import::{Fate, Item};
use crate::protocol::text::preview;

/// What the peers' prompts tell a model to say when it has nothing to say.
const SILENCES: [&str; 3] = ["HEARTBEAT_OK", "NO_REPLY", "[SILENT]"];

pub struct Job {
    /// The same at each import.
    pub id: String,
    pub name: String,
    pub prompt: String,
    pub when: Schedule,
    pub zone: Tz,
    pub hours: Option<String>,
    pub enabled: bool,
    /// The owner gets its result.
    pub tells: bool,
    /// How it differs here.
    pub notes: Vec<String>,
}

impl Job {
    /// Both peers give a job's id, name and `enabled` alike.
    pub fn new(stored: &Value, prompt: String, when: Schedule, zone: Tz) -> Self {
        let id = words(&stored["id"]).map_or_else(|| format!("{} {prompt} {when}", stored["name"]), String::from);
        let name = words(&stored["name"]).map_or_else(|| preview(&prompt, 40), String::from);
        let enabled = stored["enabled"].is_null() || stored["enabled"] == true;
        Self { id, name, prompt, when, zone, hours: None, enabled, tells: false, notes: Vec::new() }
    }

    /// For one that would do something else here than it did there.
    pub fn pause(&mut self, why: &str) {
        self.enabled = false;
        self.notes.push(why.into());
    }

    /// A contact is a right, which only the owner gives.
    pub fn tell_owner_instead_of(&mut self, address: &str) {
        self.tells = true;
        self.notes.push(format!("it told {}, and now tells you; `notify:` names a contact", preview(address, 80)));
    }

    pub fn note_model(&mut self, model: &Value) {
        self.notes.extend(words(model).map(|model| format!("it used {}; `llm:` sets a model", preview(model, 80))));
    }
}

/// In `zone`, unless it has an offset.
pub fn instant(text: &str, zone: Tz) -> Result<Schedule, String> {
    let local = || text.parse::<NaiveDateTime>().ok()?.and_local_timezone(zone).earliest().map(|time| time.to_utc());
    let time = text.parse::<Time>().ok().or_else(local);
    time.map(Schedule::At).ok_or_else(|| format!("\"{}\" is not a date and time", preview(text, 60)))
}

impl Source<'_> {
    /// `read` says why a job has no place here, if it has none.
    pub fn add_jobs(&mut self, stored: &[Value], read: impl Fn(&Value) -> Result<Job, String>) {
        for one in stored {
            match read(one) {
                Ok(job) => self.jobs.push(job),
                Err(why) => {
                    let name = words(&one["name"]).or(words(&one["id"])).unwrap_or("without a name");
                    self.leave(format!("job {}", preview(name, 80)), why);
                }
            }
        }
    }

    /// Of a `jobs.json`, which is a list or has one.
    pub fn stored_jobs(&mut self, file: &std::path::Path) -> Vec<Value> {
        let list = super::source::read_data(file, super::source::json5).and_then(|store| {
            match store.get("jobs").unwrap_or(&store) {
                Value::Array(jobs) => Ok(jobs.clone()),
                Value::Null => Ok(Vec::new()),
                _ => anyhow::bail!("{} has no list of jobs", file.display()),
            }
        });
        self.attempt("jobs", list).unwrap_or_default()
    }
}

fn parse(agenda: &str) -> Identity {
    Identity::parse(&Sources { agenda: agenda.into(), ..Sources::default() }, &Rules { zone: Tz::UTC, tools: &[] })
}

/// It is marked as the agent's, so that it takes no right from the settings at the top of the file.
fn section(job: &Job, name: &str, mark: &str, prompt: &str) -> Result<String, String> {
    let mut text = format!("## {name} <!-- {} --> {mark}\n{}", edit::SCHEDULED, edit::clock_lines(&job.when, job.zone));
    if let Some(hours) = &job.hours {
        text += &format!("- hours: {}\n", hours.replace(|c: char| !c.is_ascii_digit() && !":-".contains(c), ""));
        text.extend(matches!(job.when, Schedule::Every(_)).then(|| format!("- timezone: {}\n", job.zone)));
    }
    text.extend(job.tells.then_some("- notify: owner\n"));
    text.extend((!job.enabled).then_some("- paused: true\n"));
    text += &format!("\n{}", quoted(prompt));
    let silence = SILENCES.iter().find(|word| prompt.contains(*word));
    text.extend(silence.map(|word| format!("\nWhere this says to reply {word}, finish as quiet and send nothing.\n")));
    let read = parse(&text);
    match (&read.agendas[..], read.problems.first()) {
        (_, Some(problem)) => Err(problem.message.clone()),
        ([one], _) if one.name == name && one.tasks.is_empty() && one.has_work() => Ok(text),
        _ => Err("it would not be read back as it was written".into()),
    }
}

impl Carrier<'_> {
    pub(super) fn jobs(&self, jobs: &[Job], now: Time) -> Vec<Item> {
        if jobs.is_empty() {
            return Vec::new();
        }
        let hooks = super::source::read_text(&self.home.root().join(crate::identity::HOOK)).ok().flatten();
        self.edit("jobs", &self.home.root().join(AGENDA), |old| {
            let sources = Sources { agenda: old.into(), hook: hooks.clone().unwrap_or_default(), ..Sources::default() };
            let known = Identity::parse(&sources, &Rules { zone: Tz::UTC, tools: &[] }).agendas;
            let mut taken: HashSet<_> =
                known.iter().map(|agenda| &*agenda.name).chain([CHAT]).map(str::to_lowercase).collect();
            let (sections, items): (Vec<_>, Vec<_>) =
                jobs.iter().map(|job| self.job(job, old, &mut taken, now)).unzip();
            let sections = Vec::from_iter(sections.into_iter().flatten());
            if sections.is_empty() {
                return Ok((old.into(), items));
            }
            let new = edit::append(old, &sections.join("\n"));
            let (before, after) = (parse(old), parse(&new));
            let kept = before.agendas.iter().zip(&after.agendas).all(|(old, new)| old.fingerprint == new.fingerprint);
            if before.complete && after.complete && kept && after.agendas.len() == before.agendas.len() + sections.len()
            {
                return Ok((new, items));
            }
            let problem = before.problems.iter().chain(&after.problems).next().map(ToString::to_string);
            Err(format!("{AGENDA} cannot take them, and is left as it is. {}", problem.unwrap_or_default()))
        })
    }

    fn job(&self, job: &Job, old: &str, taken: &mut HashSet<String>, now: Time) -> (Option<String>, Item) {
        let (mark, name) = (self.mark(&hash(&job.id)[..8]), edit::heading(&self.sieve.clean(&job.name).0));
        let what = format!("job {name}");
        if old.contains(&mark) {
            return (None, Fate::Present.of(what, AGENDA));
        }
        if matches!(job.when, Schedule::At(time) if time <= now) {
            return (None, Fate::Left.of(what, "its one time has passed"));
        }
        let numbered = (1..).map(|number| format!("{name} ({} {number})", self.peer).trim().to_owned());
        let mut names = [name.clone()].into_iter().filter(|name| !name.is_empty()).chain(numbered);
        let name = names.find(|name| taken.insert(name.to_lowercase())).unwrap_or_default();
        let (prompt, remark) = self.sieve.clean(&job.prompt);
        match section(job, &name, &mark, &prompt) {
            Ok(text) => {
                let zone = if let Schedule::Cron(_) = job.when { format!(" in {}", job.zone) } else { String::new() };
                let paused = if job.enabled { "" } else { ", paused" };
                let notes: String = job.notes.iter().map(|note| format!("; {note}")).collect();
                (
                    Some(text),
                    Fate::Added.of(what, format!("agenda \"{name}\", {}{zone}{paused}{notes}{remark}", job.when)),
                )
            }
            Err(why) => (None, Fate::Left.of(what, why)),
        }
    }
}
