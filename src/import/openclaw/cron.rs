//! OpenClaw's jobs, from its database or from the older `jobs.json`, and its heartbeat.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use chrono::DateTime;
use chrono_tz::Tz;
use serde_json::{Value, json};

use super::Chosen;
use crate::identity::{Cron, Schedule};
use crate::import::jobs::{Job, instant};
use crate::import::source::{Source, count, words};
use crate::markdown::{Document, Line};
use crate::protocol::duration;
use crate::protocol::text::preview;

const DATABASE: &str = "state/openclaw.sqlite";

pub(super) fn read(source: &mut Source<'_>, config: &Value, agent: &Chosen<'_>) {
    let mut stored = source.attempt("jobs", rows(&source.root.join(DATABASE))).unwrap_or_default();
    if stored.is_empty() {
        let file = words(&config["cron"]["store"]).map(|file| source.expand(file)).filter(|file| file.exists());
        stored = source.stored_jobs(&file.unwrap_or_else(|| source.root.join("cron/jobs.json")));
    }
    stored.retain(|job| words(&job["agentId"]).map_or(agent.is_default, |id| id.eq_ignore_ascii_case(agent.id)));
    let system = source.system_zone();
    let own = words(&agent.defaults["userTimezone"]).and_then(|zone| zone.parse().ok()).unwrap_or(system);
    source.add_jobs(&stored, |stored| {
        let mut job = job(stored, system, own)?;
        job.enabled &= config["cron"]["enabled"] != false;
        Ok(job)
    });
    if let Some(checklist) = source.text("HEARTBEAT.md").filter(|text| has_work(text)) {
        let settings =
            [agent.defaults, agent.own].map(|part| part["heartbeat"].as_object().cloned().unwrap_or_default());
        let mut stored = Value::from_iter(settings.into_iter().flatten());
        (stored["id"], stored["name"]) = (json!("HEARTBEAT.md"), json!("Heartbeat"));
        source.add_jobs(&[stored], |stored| heartbeat(stored, &checklist, system, own));
    }
}

/// From a copy: even a reader makes files beside a database in WAL mode.
fn rows(file: &Path) -> anyhow::Result<Vec<Value>> {
    if !file.exists() {
        return Ok(Vec::new());
    }
    let read = || -> anyhow::Result<_> {
        let scratch = crate::import::private_folder()?;
        for name in
            ["openclaw.sqlite", "openclaw.sqlite-wal"].into_iter().filter(|name| file.with_file_name(name).exists())
        {
            std::fs::copy(file.with_file_name(name), scratch.path().join(name))?;
        }
        let db = rusqlite::Connection::open(scratch.path().join("openclaw.sqlite"))?;
        if !db.table_exists(None::<&str>, "cron_jobs")? {
            return Ok(Vec::new());
        }
        let scratch = match db.table_exists(None::<&str>, "cron_job_scratch")? {
            true => "(SELECT content FROM cron_job_scratch s WHERE s.store_key = j.store_key AND s.job_id = j.job_id)",
            false => "NULL",
        };
        let mut query = db.prepare(&format!(
            "SELECT job_id, job_json, {scratch} FROM cron_jobs j GROUP BY job_id ORDER BY sort_order"
        ))?;
        let rows = query.query_map([], |row| {
            let mut job = Some(row.get::<_, Value>(1).unwrap_or_default()).filter(Value::is_object).unwrap_or_default();
            (job["id"], job["scratch"]) = (json!(row.get::<_, String>(0)?), json!(row.get::<_, Option<String>>(2)?));
            Ok(job)
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    };
    read().with_context(|| format!("cannot read {}; stop OpenClaw, and import again", file.display()))
}

fn zone_of(name: &Value, otherwise: Tz) -> Result<Tz, String> {
    words(name).map_or(Ok(otherwise), |name| {
        name.parse().map_err(|_| format!("\"{}\" is not an IANA zone", preview(name, 60)))
    })
}

fn schedule(stored: &Value, zone: Tz) -> Result<Schedule, String> {
    let known = match words(&stored["kind"]) {
        Some("cron") => words(&stored["expr"]).map(|line| Cron::parse(line, zone).map(Schedule::Cron)),
        Some("every") => count(&stored["everyMs"]).map(|ms| Ok(Schedule::Every(Duration::from_millis(ms)))),
        Some("at") => match stored["atMs"].as_i64().and_then(DateTime::from_timestamp_millis) {
            Some(time) => Some(Ok(Schedule::At(time))),
            None => words(&stored["at"]).map(|time| instant(time, Tz::UTC)),
        },
        _ => None,
    };
    known.ok_or_else(|| format!("its schedule is no clock time or interval: {}", preview(&stored.to_string(), 100)))?
}

fn job(stored: &Value, system: Tz, own: Tz) -> Result<Job, String> {
    let (payload, delivery) = (&stored["payload"], &stored["delivery"]);
    let prompt = match words(&payload["kind"]) {
        Some("agentTurn") => words(&payload["message"]),
        // Its plugins ring themselves with such texts.
        Some("systemEvent") => words(&payload["text"]).filter(|text| !text.starts_with("__openclaw")),
        _ => None,
    };
    let prompt = prompt.ok_or("it has no prompt, or runs a command; an agenda's `probe` can run one")?;
    let prompt = [prompt].into_iter().chain(words(&stored["scratch"])).collect::<Vec<_>>().join("\n\n");
    let zone = zone_of(&stored["schedule"]["tz"], system)?;
    let mut job = Job::new(stored, prompt, schedule(&stored["schedule"], zone)?, zone);
    match (words(&delivery["mode"]), words(&delivery["to"]).or(words(&payload["to"]))) {
        // It woke the main conversation, where the owner saw the answer.
        _ if payload["kind"] == "systemEvent" => job.tells = true,
        (Some("none"), _) => {}
        (None, _) if payload["deliver"] == false => {}
        (Some("webhook"), _) => job.notes.push("it posted its result to a URL, which is not carried".into()),
        (_, Some(address)) => job.tell_owner_instead_of(address),
        (_, None) => job.tells = true,
    }
    job.note_model(&payload["model"]);
    if stored["trigger"].is_object() {
        job.pause("a script decided whether it ran, which is not carried");
    }
    with_hours(job, &stored["activeHours"], system, own)
}

fn with_hours(mut job: Job, hours: &Value, system: Tz, own: Tz) -> Result<Job, String> {
    let Some((start, end)) = words(&hours["start"]).zip(words(&hours["end"])) else { return Ok(job) };
    let zone = match words(&hours["timezone"]) {
        Some("local") => system,
        Some("user") => own,
        _ => zone_of(&hours["timezone"], own)?,
    };
    match job.when {
        Schedule::Every(_) => job.zone = zone,
        _ if zone != job.zone => job.pause(&format!("its hours were in {zone}, and an agenda has one zone")),
        _ => {}
    }
    Ok(Job { hours: Some(format!("{start}-{end}")), ..job })
}

/// OpenClaw skips the heartbeat while the file has only headings, as its template does.
fn has_work(checklist: &str) -> bool {
    let says_something = |line: &str| !line.trim_start().starts_with('#') && line.contains(char::is_alphanumeric);
    let has_text = |line: &Line| line.heading_level().is_none() && line.content().lines().any(says_something);
    Document::parse(checklist).lines.iter().any(has_text)
}

fn heartbeat(stored: &Value, checklist: &str, system: Tz, own: Tz) -> Result<Job, String> {
    const USUAL: Duration = Duration::from_secs(1800);
    // A bare number is minutes there.
    let unit = |every: &str| if every.ends_with(char::is_numeric) { "m" } else { "" };
    let every =
        words(&stored["every"]).map_or(Ok(USUAL), |every| duration::parse(&format!("{every}{}", unit(every))))?;
    let prompt = format!("Go through this checklist. If nothing needs attention, reply HEARTBEAT_OK.\n\n{checklist}");
    let mut job = Job::new(stored, prompt, Schedule::Every(if every.is_zero() { USUAL } else { every }), system);
    (job.enabled, job.tells) = (!every.is_zero(), stored["target"] != "none");
    job.notes.push("each time calls the model, which `watch:` in place of `every:` would spare".into());
    if checklist.lines().any(|line| line.trim_start().starts_with("interval:")) {
        job.pause("its tasks have intervals of their own; give each an agenda");
    }
    with_hours(job, &stored["activeHours"], system, own)
}
