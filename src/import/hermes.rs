//! Hermes Agent's folder: `SOUL.md`, `memories/`, `skills/`, `cron/jobs.json` and `config.yaml`.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use chrono_tz::Tz;
use serde_json::Value;

use super::Options;
use super::jobs::{Job, instant};
use super::source::{Folders, Source, count, each, read_data, words};
use crate::identity::{Cron, Schedule};
use crate::protocol::aams::slug;
use crate::protocol::text::preview;

pub const FOLDERS: Folders = ("HERMES_HOME", &["~/.hermes", "~/AppData/Local/hermes"]);

const OTHERS: [(&str, &str); 7] = [
    ("auth.json", "no secret is copied"),
    ("state.db", "past conversations are not carried"),
    ("sessions", "past conversations are not carried"),
    ("scripts", "code is not carried; an agenda's `probe` can run a command"),
    ("plugins", "they are written for Hermes"),
    ("hooks", "they are written for Hermes"),
    ("profiles", "each is an agent of its own: `mantisclaw --profile ID import hermes --from-agent ID`"),
];

pub fn read<'a>(mut source: Source<'a>, options: &Options) -> anyhow::Result<Source<'a>> {
    if let Some(profile) = &options.from_agent {
        source.root = source.root.join("profiles").join(profile);
        source.workspace.clone_from(&source.root);
        ensure!(source.root.is_dir(), "there is no profile at {}", source.root.display());
    }
    let root = source.root.clone();
    let config = read_data(&root.join("config.yaml"), |text| serde_yaml::from_str(text))?;
    let dotenv = source.find_secrets(&config, &[root.join("auth.json")]);
    source.persona = source.text("SOUL.md");
    source.user_notes = source.text("memories/USER.md").map(|text| as_list(&text));
    let memory = source.text("memories/MEMORY.md");
    source.memories.extend(memory.map(|text| ("MEMORY.md".into(), as_list(&text))));

    let manifest = source.text("skills/.bundled_manifest").unwrap_or_default();
    let extra = each(&config["skills"]["external_dirs"]).filter_map(words).map(|folder| source.expand(folder));
    let folders = Vec::from_iter([root.join("skills")].into_iter().chain(extra));
    source.find_skills(&folders, |name| {
        let bundled = manifest.lines().any(|line| line.split(':').next() == Some(name));
        let disabled = each(&config["skills"]["disabled"]).any(|one| one == name);
        bundled
            .then_some("they come with Hermes, and are written for its tools")
            .or(disabled.then_some("they are disabled"))
    });

    let variable =
        [source.env, &dotenv].into_iter().find_map(|env| env.get("HERMES_TIMEZONE").filter(|zone| !zone.is_empty()));
    let zone = match variable.map(|zone| zone.trim()).or(words(&config["timezone"])) {
        Some(zone) => zone.parse().map_err(|_| {
            anyhow!("Hermes's timezone \"{}\" is not an IANA zone. Mend it, or set HERMES_TIMEZONE", preview(zone, 60))
        })?,
        None => source.system_zone(),
    };
    let stored = source.stored_jobs(&root.join("cron/jobs.json"));
    source.add_jobs(&stored, |stored| job(stored, zone));
    source.leave_rest(&config, &OTHERS);
    Ok(source)
}

/// Entries are divided by a line that holds only `§`.
fn as_list(text: &str) -> String {
    let lines = Vec::from_iter(text.lines());
    let entries = lines.split(|line| line.trim() == "§").map(|entry| entry.join("\n  "));
    entries.filter(|entry| !entry.trim().is_empty()).map(|entry| format!("- {}\n", entry.trim())).collect()
}

fn schedule(stored: &Value, zone: Tz) -> Result<Schedule, String> {
    match (words(&stored["kind"]), words(&stored["expr"]), count(&stored["minutes"]), words(&stored["run_at"])) {
        (Some("cron"), Some(line), ..) => {
            // croniter has the seconds last.
            let mut fields = Vec::from_iter(line.split_whitespace());
            let seconds = usize::from(fields.len() == 6);
            fields.rotate_right(seconds);
            Cron::parse(&fields.join(" "), zone).map(Schedule::Cron)
        }
        (Some("interval"), _, Some(minutes), _) => Ok(Schedule::Every(Duration::from_secs(minutes.saturating_mul(60)))),
        (Some("once"), .., Some(time)) => instant(time, zone),
        _ => Err(format!("its schedule cannot be read: {}", preview(&stored.to_string(), 100))),
    }
}

fn job(stored: &Value, zone: Tz) -> Result<Job, String> {
    let skills = if each(&stored["skills"]).next().is_some() {
        &stored["skills"]
    } else {
        &Value::from(vec![stored["skill"].clone()])
    };
    let load = |skill: &str| {
        format!("Load the skill \"{}\", and follow it.\n", slug(skill.rsplit('/').next().unwrap_or(skill)))
    };
    let prompt =
        each(skills).filter_map(words).map(load).collect::<String>() + words(&stored["prompt"]).unwrap_or_default();
    if stored["no_agent"] == true || prompt.is_empty() {
        return Err("it has no prompt, or only runs a script; an agenda's `probe` can run a command".into());
    }
    if stored["state"] == "completed" {
        return Err("it is completed".into());
    }
    let mut job = Job::new(stored, prompt, schedule(&stored["schedule"], zone)?, zone);
    job.enabled &= stored["state"] != "paused";
    let targets =
        each(&stored["deliver"]).chain([&stored["deliver"]]).filter_map(words).flat_map(|list| list.split(','));
    for target in targets.map(str::trim).filter(|target| *target != "local") {
        if target.contains(':') { job.tell_owner_instead_of(target) } else { job.tells = true }
    }
    job.note_model(&stored["model"]);
    if words(&stored["script"]).is_some() || each(&stored["context_from"]).next().is_some() {
        job.pause("it took its input from a script or another job, which is not carried");
    }
    if let Some(times) = count(&stored["repeat"]["times"]).filter(|_| !matches!(job.when, Schedule::At(_))) {
        job.pause(&format!("it was to stop after {times} runs, which an agenda does not"));
    }
    job.notes.extend(words(&stored["workdir"]).map(|folder| format!("it worked in {folder}; `paths:` opens a folder")));
    Ok(job)
}
