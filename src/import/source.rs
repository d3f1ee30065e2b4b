//! What a peer's folder holds, whichever peer it is. Nothing here writes to that folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use chrono_tz::Tz;
use serde_json::Value;

use super::Options;
use super::jobs::Job;
use crate::home::{Home, files, parse_dotenv, system_zone};
use crate::protocol::Env;
use crate::protocol::import::{Fate, Item};
use crate::protocol::text::preview;

/// The variable that names a peer's folder, and its usual places.
pub type Folders = (&'static str, &'static [&'static str]);

pub struct Source<'a> {
    home: &'a Home,
    pub env: &'a Env,
    pub root: PathBuf,
    pub workspace: PathBuf,
    pub name: Option<String>,
    pub owner: Option<String>,
    pub persona: Option<String>,
    pub user_notes: Option<String>,
    /// Each with its path below the memory folder.
    pub memories: Vec<(PathBuf, String)>,
    /// The folder of each. Of two with one name, the first counts.
    pub skills: Vec<PathBuf>,
    pub jobs: Vec<Job>,
    pub secrets: Vec<String>,
    /// What is not carried, or could not be read.
    pub remarks: Vec<Item>,
}

pub fn read_text(path: &Path) -> anyhow::Result<Option<String>> {
    let line = |line: Option<usize>| line.map(|line| format!(":{line}")).unwrap_or_default();
    files::read_text(path).map_err(|(at, cause)| anyhow!("{}{}: {cause}", path.display(), line(at)))
}

/// Null if the file is missing or empty.
pub fn read_data<E: std::fmt::Display>(path: &Path, parse: fn(&str) -> Result<Value, E>) -> anyhow::Result<Value> {
    let Some(text) = read_text(path)?.filter(|text| !text.trim().is_empty()) else { return Ok(Value::Null) };
    parse(&text).map_err(|error| anyhow!("{}: {error}. Mend it, and import again", path.display()))
}

pub fn json5(text: &str) -> Result<Value, json5::Error> {
    json5::from_str(text)
}

/// A string with something in it.
pub fn words(value: &Value) -> Option<&str> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty())
}

/// A whole number, also as `60.0` or `"60"`, which a model that edits the file may write.
pub fn count(value: &Value) -> Option<u64> {
    let number = value.as_f64().or_else(|| words(value)?.parse().ok())?;
    (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
}

pub fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl<'a> Source<'a> {
    pub fn find(home: &'a Home, env: &'a Env, options: &Options, (variable, usual): Folders) -> anyhow::Result<Self> {
        let named = env.get(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let root = match options.from.clone().or(named) {
            Some(folder) if folder.starts_with("~") => home.expand(&folder.to_string_lossy()),
            Some(folder) => folder,
            None => {
                let mut folders = usual.iter().map(|folder| home.expand(folder));
                folders.find(|folder| folder.is_dir()).unwrap_or_else(|| home.expand(usual[0]))
            }
        };
        let found = root.canonicalize().ok().filter(|root| root.is_dir());
        let root =
            found.with_context(|| format!("{} is not a folder. Give the right one with --from", root.display()))?;
        let (name, owner, persona, user_notes, memories, skills, jobs, secrets, remarks) = Default::default();
        let workspace = root.clone();
        Ok(Self {
            home,
            env,
            root,
            workspace,
            name,
            owner,
            persona,
            user_notes,
            memories,
            skills,
            jobs,
            secrets,
            remarks,
        })
    }

    pub fn has_anything(&self) -> bool {
        let lists = self.memories.len() + self.skills.len() + self.jobs.len();
        let unread = self.remarks.iter().any(|remark| remark.fate == Fate::Failed);
        self.persona.is_some() || self.user_notes.is_some() || lists > 0 || unread
    }

    /// Below the workspace does not count, since that may be the user's whole home folder.
    pub fn holds(&self, home: &Path) -> bool {
        let nearest = home.ancestors().find_map(|folder| folder.canonicalize().ok()).unwrap_or_default();
        nearest.starts_with(&self.root)
            || home.exists() && self.workspace.canonicalize().is_ok_and(|own| own == nearest)
    }

    /// A path from the peer's settings.
    pub fn expand(&self, path: &str) -> PathBuf {
        if path.starts_with('~') { self.home.expand(path) } else { self.root.join(path) }
    }

    /// Where both peers run a cron line that names no zone.
    pub fn system_zone(&self) -> Tz {
        system_zone(self.env.get("TZ").map(String::as_str))
    }

    pub fn leave(&mut self, what: impl Into<String>, why: impl Into<String>) {
        self.remarks.push(Fate::Left.of(what, why));
    }

    /// One file that cannot be read costs only itself.
    pub fn attempt<T>(&mut self, what: &str, outcome: anyhow::Result<T>) -> Option<T> {
        outcome.map_err(|error| self.remarks.push(Fate::Failed.of(what, format!("{error:#}")))).ok()
    }

    /// Of a file in the workspace, with plain line endings. None if it is missing or blank.
    pub fn text(&mut self, path: impl AsRef<Path>) -> Option<String> {
        let text = self.attempt(&path.as_ref().to_string_lossy(), read_text(&self.workspace.join(&path)))??;
        Some(text.replace("\r\n", "\n").replace('\r', "\n")).filter(|text| !text.trim().is_empty())
    }

    /// Returns the variables of the peer's `.env`, and notes the secrets among them, in `settings` and in `stores`.
    pub fn find_secrets(&mut self, settings: &Value, stores: &[PathBuf]) -> Env {
        let variables = parse_dotenv(&std::fs::read(self.root.join(".env")).unwrap_or_default()).0;
        let dotenv: Env = variables.into_iter().map(|variable| (variable.name, variable.value)).collect();
        let stored = stores.iter().filter_map(|file| read_data(file, json5).ok());
        let all: Value = stored.chain([settings.clone(), serde_json::json!(dotenv)]).collect();
        super::secrets::collect("", &all, &mut self.secrets);
        if !dotenv.is_empty() {
            let names = preview(&Vec::from_iter(dotenv.keys().cloned()).join(", "), 600);
            self.leave(format!(".env ({names})"), "no secret is copied; put those that you need in the home's .env");
        }
        dotenv
    }

    /// Lists the sections of the peer's settings, and those of `files` that exist.
    pub fn leave_rest(&mut self, settings: &Value, files: &[(&str, &str)]) {
        let sections = Vec::from_iter(settings.as_object().into_iter().flatten().map(|(key, _)| key.as_str()));
        if !sections.is_empty() {
            let why = "set models, channels and MCP servers anew: `model use`, `channel add`, config/local.yaml";
            self.leave(format!("settings ({})", preview(&sections.join(", "), 300)), why);
        }
        for (file, why) in files {
            let path = self.root.join(file);
            if path.is_file() || path.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
                self.leave(*file, *why);
            }
        }
    }

    /// The skills below `folders`, which may stand in groups. `unwanted` says why one of this name stays behind.
    pub fn find_skills(&mut self, folders: &[PathBuf], unwanted: impl Fn(&str) -> Option<&'static str>) {
        let mut left = std::collections::BTreeMap::<_, Vec<_>>::new();
        for folder in folders.iter().filter(|folder| folder.is_dir()) {
            let walk = walkdir::WalkDir::new(folder).min_depth(1).max_depth(4).follow_links(true).sort_by_file_name();
            let mut walk = walk.into_iter().filter_entry(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
            while let Some(entry) = walk.next() {
                let entry = self.attempt("a skill", entry.map_err(anyhow::Error::from));
                let Some(entry) = entry.filter(|entry| entry.path().join("SKILL.md").is_file()) else { continue };
                walk.skip_current_dir();
                let name = entry.file_name().to_string_lossy().into_owned();
                match unwanted(&name) {
                    Some(why) => left.entry(why).or_default().push(name),
                    None => self.skills.push(entry.into_path()),
                }
            }
        }
        for (why, names) in left {
            self.leave(
                format!("skills ({})", names.join(", ")),
                format!("{why}; `mantisclaw skill add FOLDER` takes one"),
            );
        }
    }
}
