//! OpenClaw's state folder, with `openclaw.json` and the jobs, and one agent's workspace.

mod cron;

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::Value;

use super::Options;
use super::source::{Folders, Source, each, json5, read_data, words};
use crate::markdown::{Document, nested};
use crate::protocol::text::preview;

/// It has had three names.
pub const FOLDERS: Folders = ("OPENCLAW_STATE_DIR", &["~/.openclaw", "~/.clawdbot", "~/.moltbot"]);
const SETTINGS: [&str; 3] = ["openclaw.json", "clawdbot.json", "moltbot.json"];

/// The last three are about OpenClaw as much as about the owner, so they are searched and not obeyed.
const NOTES: [&str; 5] = ["MEMORY.md", "memory.md", "IDENTITY.md", "AGENTS.md", "TOOLS.md"];
const CARRIED_OTHERWISE: [&str; 5] = ["SOUL.md", "USER.md", "HEARTBEAT.md", "memory", "skills"];
const OTHERS: [(&str, &str); 5] = [
    ("credentials", "no secret is copied; `mantisclaw channel add` pairs a channel anew"),
    ("agents", "past conversations and sign-ins are not carried"),
    ("exec-approvals.json", "no permission is carried; each is asked for anew"),
    ("extensions", "they are written for OpenClaw"),
    ("hooks", "they are written for OpenClaw"),
];

/// The agent that is imported, and its part of the settings.
struct Chosen<'a> {
    id: &'a str,
    is_default: bool,
    own: &'a Value,
    defaults: &'a Value,
}

pub fn read<'a>(mut source: Source<'a>, options: &Options) -> anyhow::Result<Source<'a>> {
    let root = source.root.clone();
    let file = SETTINGS.iter().map(|name| root.join(name)).find(|file| file.exists());
    let config = file.as_deref().map(|file| read_data(file, json5)).transpose()?.unwrap_or_default();
    let agent = choose(&mut source, &config, options.from_agent.as_deref())?;
    if file.is_some() || !root.join("SOUL.md").exists() {
        source.workspace = workspace(&source, &agent);
    }
    let workspace = source.workspace.clone();
    if !workspace.is_dir() {
        source.leave("the workspace", format!("{} is not there; --from takes a workspace too", workspace.display()));
    }

    let stores = walkdir::WalkDir::new(&root).max_depth(4).into_iter().filter_entry(|entry| {
        entry.depth() != 1 || ["agents", "credentials"].iter().any(|name| entry.file_name() == *name)
    });
    let is_store = |file: &PathBuf| file.ends_with("auth-profiles.json") || file.starts_with(root.join("credentials"));
    source.find_secrets(&config, &Vec::from_iter(stores.flatten().map(|entry| entry.into_path()).filter(is_store)));

    source.persona = source.text("SOUL.md");
    source.user_notes = source.text("USER.md");
    source.owner = source.user_notes.as_deref().and_then(name_in);
    read_memory(&mut source);
    let card = source.memories.iter().find(|(name, _)| name == Path::new("IDENTITY.md"));
    source.name = words(&agent.own["identity"]["name"]).map(String::from).or_else(|| name_in(&card?.1));

    let mut folders = vec![workspace.join("skills"), workspace.join(".agents/skills")];
    folders.extend(options.from.is_none().then(|| source.expand("~/.agents/skills")));
    folders.extend((workspace != root).then(|| root.join("skills")));
    folders.extend(each(&config["skills"]["load"]["extraDirs"]).filter_map(words).map(|folder| source.expand(folder)));
    source.find_skills(&folders, |name| {
        (config["skills"]["entries"][name]["enabled"] == false).then_some("they are disabled")
    });

    cron::read(&mut source, &config, &agent);
    source.leave_rest(&config, &OTHERS);
    leave_other_files(&mut source);
    Ok(source)
}

fn choose<'a>(source: &mut Source<'_>, config: &'a Value, wanted: Option<&str>) -> anyhow::Result<Chosen<'a>> {
    let listed = each(&config["agents"]["list"]).filter_map(|agent| Some((words(&agent["id"])?, agent)));
    let entries = config["agents"]["entries"].as_object().into_iter().flatten().map(|(id, agent)| (id.as_str(), agent));
    let mut all = Vec::from_iter(entries.chain(listed));
    all.extend(all.is_empty().then_some(("main", &Value::Null)));
    let default = all.iter().position(|(_, agent)| agent["default"] == true).unwrap_or(0);
    let chosen = all.iter().position(|(id, _)| wanted.unwrap_or(all[default].0).eq_ignore_ascii_case(id));
    let ids = Vec::from_iter(all.iter().map(|(id, _)| *id));
    ensure!(chosen.is_some(), "OpenClaw has no agent of that name. It has: {}", ids.join(", "));
    let (id, own) = all[chosen.unwrap_or(default)];
    for other in ids.iter().filter(|other| **other != id) {
        let how =
            format!("`mantisclaw --profile {other} import openclaw --from-agent {other}` gives it a home of its own");
        source.leave(format!("agent {other}, with its jobs"), how);
    }
    Ok(Chosen { id, own, is_default: chosen == Some(default), defaults: &config["agents"]["defaults"] })
}

fn workspace(source: &Source<'_>, agent: &Chosen<'_>) -> PathBuf {
    // In a copy of the state folder, the settings still name the place that it was copied from.
    let locate = |path: &str| {
        let copied = path.split_once(".openclaw/").map(|(_, rest)| source.root.join(rest));
        copied.filter(|copied| copied.is_dir()).unwrap_or_else(|| source.expand(path))
    };
    if let Some(own) = words(&agent.own["workspace"]) {
        return locate(own);
    }
    let shared = words(&agent.defaults["workspace"]).map_or(source.root.join("workspace"), locate);
    let mut places = vec![source.root.join(format!("workspace-{}", agent.id)), shared.join(agent.id)];
    places.extend(agent.is_default.then(|| shared.clone()));
    let is_one = |place: &&PathBuf| ["SOUL.md", "AGENTS.md", "MEMORY.md"].iter().any(|file| place.join(file).exists());
    places.iter().rfind(is_one).or(places.last()).cloned().unwrap_or(shared)
}

/// The value of `**Name:**`, on its line or the next, unless the template's `_(hint)_` still stands there.
fn name_in(text: &str) -> Option<String> {
    let lines = Document::parse(text).lines;
    let at = lines.iter().position(|line| line.setting().is_some_and(|setting| setting.key == "name"))?;
    let values = lines[at].setting().map(|setting| setting.value()).into_iter();
    let mut values = values
        .chain(nested(&lines, at).first().map(|line| line.content()))
        .map(|value| value.trim_matches(['_', '*', ' ']));
    values.find(|value| !value.is_empty()).filter(|value| !value.starts_with('(')).map(String::from)
}

fn read_memory(source: &mut Source<'_>) {
    // By the folder's own spelling, since a disk may take `memory.md` for `MEMORY.md`.
    let walk = walkdir::WalkDir::new(&source.workspace).min_depth(1).follow_links(true).sort_by_file_name();
    let wanted = |entry: &walkdir::DirEntry| match entry.file_name().to_string_lossy() {
        name if entry.depth() == 1 => name == "memory" || NOTES.contains(&&*name),
        name => !name.starts_with('.'),
    };
    let (workspace, mut others) = (source.workspace.clone(), Vec::new());
    for entry in
        walk.into_iter().filter_entry(wanted).filter(|entry| !entry.as_ref().is_err_and(|error| error.depth() < 2))
    {
        let entry = source.attempt("a memory file", entry.map_err(anyhow::Error::from));
        let Some(entry) = entry.filter(|entry| !entry.file_type().is_dir()) else { continue };
        let name = entry.path().strip_prefix(&workspace).unwrap_or(entry.path());
        if name.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md") || ending == "txt") {
            let text = source.text(name);
            source.memories.extend(text.map(|text| (name.to_owned(), text)));
        } else {
            others.push(name.display().to_string());
        }
    }
    if !others.is_empty() {
        source.leave(preview(&others.join(", "), 600), "only notes in .md and .txt files are carried");
    }
}

fn leave_other_files(source: &mut Source<'_>) {
    let entries = source.workspace.read_dir().into_iter().flatten().flatten();
    let mut names = Vec::from_iter(entries.map(|entry| entry.file_name().to_string_lossy().into_owned()));
    names.retain(|name| !name.starts_with('.') && !NOTES.iter().chain(&CARRIED_OTHERWISE).any(|known| known == name));
    names.sort();
    if !names.is_empty() {
        let what = format!("other files ({})", preview(&names.join(", "), 600));
        source.leave(what, "copy those that the agent should work on into WORKSPACE/");
    }
}
