//! The audit log: what acts is entered before it is carried out, and so is whatever is refused.

use std::sync::Arc;

use chrono::{DateTime, NaiveDate, NaiveTime, SecondsFormat, TimeDelta};
use serde_json::{Value, json};
use url::Url;

use crate::agent::Agent;
use crate::agent::dispatch::Answer;
use crate::protocol::Time;
use crate::protocol::command::Command;
use crate::protocol::dispatcher::{Actor, Role};
use crate::protocol::people::{AuditEntry, AuditQuery, Verdict};
use crate::protocol::team::Assignment;
use crate::protocol::text::preview;
use crate::protocol::view::{Failure, Response};

/// Stands for whoever gave a name or a token that is nobody's. What they typed is not kept: it may be a password.
pub const STRANGER: &str = "stranger";

/// The only fields of a command that are entered. Any other could hold a secret, or a private message.
const DETAILS: [&str; 19] = [
    "agenda",
    "agent",
    "approve",
    "backend",
    "conversation",
    "dry_run",
    "file",
    "force",
    "from",
    "id",
    "level",
    "name",
    "paused",
    "role",
    "run",
    "source",
    "span",
    "template",
    "to",
];
/// Where a command of the shared memory names its entry.
const SLOT: &str = "slot";
const USUAL: u32 = 50;
/// The journal is free for others between two pages of a long answer.
const PAGE: u32 = 2000;

/// Read off the command's JSON, so that every command has one: `agenda.run` and `name=Inbox`.
fn describe(command: &Command) -> (String, String) {
    if let Command::To { agent, command } = command {
        let (action, details) = describe(command);
        return (action, format!("agent={agent} {details}"));
    }
    let (whole, mut action) = (json!(command), Vec::new());
    let mut inner = &whole;
    while let Some((name, value)) = inner.as_object().filter(|all| all.len() == 1).and_then(|all| all.iter().next())
        && (action.is_empty() || value.is_object() && name != SLOT)
    {
        action.push(name.as_str());
        inner = value;
    }
    action.extend(inner.as_str());
    let detail = |name: &str| match &inner[name] {
        Value::String(text) if !text.is_empty() => Some(format!("{name}={}", without_credentials(text))),
        plain @ (Value::Number(_) | Value::Bool(_)) => Some(format!("{name}={plain}")),
        _ => None,
    };
    let slot =
        ["namespace", "key"].into_iter().filter_map(|name| Some(format!("{name}={}", inner[SLOT][name].as_str()?)));
    (action.join("."), DETAILS.into_iter().filter_map(detail).chain(slot).collect::<Vec<_>>().join(" "))
}

fn without_credentials(text: &str) -> String {
    match Url::parse(text) {
        Ok(url) if url.has_host() => {
            format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
        }
        _ => text.into(),
    }
}

/// A spreadsheet takes a cell that starts with one of these for a formula. Some start a new cell at a semicolon.
fn inert_cell(text: &str) -> String {
    let is_formula =
        |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let parts = text.split_inclusive([';', ',']);
    parts.map(|part| if is_formula(part) { format!("'{part}") } else { part.into() }).collect()
}

fn csv(entries: &[AuditEntry]) -> anyhow::Result<String> {
    // Without the byte-order mark, Excel does not take it for UTF-8.
    let mut table = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::from("\u{feff}"));
    table.write_record(["id", "time", "actor", "role", "action", "details", "verdict"])?;
    for AuditEntry { id, at, actor, role, action, details, verdict } in entries {
        let (at, role) = (at.to_rfc3339_opts(SecondsFormat::Secs, true), role.map(|role| role.to_string()));
        let cells = [&id.to_string(), &at, actor, &role.unwrap_or_default(), action, details, &verdict.to_string()];
        table.write_record(cells.map(|cell| inert_cell(cell)))?;
    }
    Ok(String::from_utf8(table.into_inner()?)?)
}

impl Agent {
    /// Does `work` if the actor may give this command, and if the log can be written.
    pub async fn audited<F>(&self, actor: &Actor, command: Command, work: impl FnOnce(Command) -> F) -> Answer
    where
        F: Future<Output = Answer>,
    {
        let permitted = actor.permit(&command);
        if permitted.is_ok() && (!command.acts() || self.is_routine(&command)) {
            return work(command).await;
        }
        let (action, details) = describe(&command);
        let enter = |verdict| self.enter(&actor.name, Some(actor.role), &action, &details, verdict);
        if let Err(refusal) = permitted {
            _ = enter(Verdict::Refused);
            return Err(refusal);
        }
        enter(Verdict::Allowed)?;
        let answer = work(command).await;
        if answer.as_ref().map_or(true, Response::is_failure) {
            _ = enter(Verdict::Failed);
        }
        answer
    }

    /// Machines send these all day, and what comes of them is in the runs.
    fn is_routine(&self, command: &Command) -> bool {
        match command {
            Command::Tick | Command::Webhook { .. } => true,
            Command::To { command, .. } => self.is_routine(command),
            // A repeat only asks how the run stands.
            Command::Assign(it) => self
                .journal()
                .read(|db| db.run_with_ticket(&Assignment::ticket(&it.key)))
                .is_ok_and(|run| run.is_some()),
            _ => false,
        }
    }

    fn enter(
        &self,
        actor: &str,
        role: Option<Role>,
        action: &str,
        details: &str,
        verdict: Verdict,
    ) -> Result<(), Failure> {
        let (at, details) = (self.registry().clock.now(), preview(&self.present().redactor.text(details), 400));
        let entry = AuditEntry { id: 0, at, actor: actor.into(), role, action: action.into(), details, verdict };
        Ok(self.registry().journal.write(|db| db.append_audit(&entry))?)
    }

    /// A sign-in or a sign-out. With a full disk, the owner must still get in to see what is wrong.
    pub fn note_passage(&self, actor: &Actor, action: &str, details: &str) {
        _ = self.enter(&actor.name, Some(actor.role), action, details, Verdict::Allowed);
    }

    /// A wrong secret. Anyone can send those, so each name gets one entry a minute at most.
    pub fn note_refusal(&self, name: &str, details: &str) {
        let since = self.registry().clock.now() - TimeDelta::minutes(1);
        if self.registry().journal.read(|db| db.was_refused(name, since)).is_ok_and(|noted| !noted) {
            _ = self.enter(name, None, "sign_in", details, Verdict::Refused);
        }
    }

    pub(in crate::agent) async fn audit(self: &Arc<Self>, query: AuditQuery) -> Answer {
        let agent = self.clone();
        tokio::task::spawn_blocking(move || agent.read_audit(query)).await.map_err(Failure::new)?
    }

    fn read_audit(&self, mut query: AuditQuery) -> Answer {
        let day_end = NaiveTime::MIN - TimeDelta::milliseconds(1);
        let since = self.moment(&query.since, NaiveTime::MIN)?.unwrap_or(Time::MIN_UTC);
        let times = since..=self.moment(&query.until, day_end)?.unwrap_or(Time::MAX_UTC);
        let (mut left, mut entries) = (query.limit.unwrap_or(if query.csv { u32::MAX } else { USUAL }), Vec::new());
        while left > 0 {
            let page = self.registry().journal.read(|db| db.audit(&query, &times, left.min(PAGE)))?;
            left = if page.len() < PAGE as usize { 0 } else { left - PAGE };
            query.before = page.last().map(|entry| entry.id);
            entries.extend(page);
        }
        Ok(if query.csv { Response::Csv(csv(&entries).map_err(Failure::new)?) } else { Response::Audit(entries) })
    }

    /// A day stands for this time of it, in the agent's zone.
    fn moment(&self, text: &Option<String>, time: NaiveTime) -> Result<Option<Time>, Failure> {
        let Some(text) = text.as_deref().map(str::trim).filter(|text| !text.is_empty()) else { return Ok(None) };
        let on = |day: NaiveDate| {
            // Where clocks change at midnight, a day may start at one.
            let local = |time| day.and_time(time).and_local_timezone(self.present().config.zone).earliest();
            local(time).or_else(|| local(time + TimeDelta::hours(1))).map(|moment| moment.to_utc())
        };
        let moment = text.parse().ok().and_then(on).or(DateTime::parse_from_rfc3339(text).ok().map(|at| at.to_utc()));
        let advice = "Write a day as 2027-01-31, or a time as 2027-01-31T14:00:00Z";
        moment.map(Some).ok_or_else(|| Failure::wrong_call(format!("\"{}\" is no time. {advice}", preview(text, 40))))
    }
}
