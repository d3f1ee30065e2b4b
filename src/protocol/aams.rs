//! Where things are in the AAMS body, relative to the workspace.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Problem;

/// Relative to the home.
pub const MANIFEST: &str = ".agent.json";

pub const ROOT: &str = "WORKING";
pub const WHITEPAPERS: &str = "WORKING/WHITEPAPER";
pub const SCIENCE: &str = "WORKING/SCIENCE";
pub const GUIDELINES: &str = "WORKING/GUIDELINES";
pub const MEMORY: &str = "WORKING/MEMORY";
pub const FACTS: &str = "WORKING/MEMORY/facts.md";
pub const PREFERENCES: &str = "WORKING/MEMORY/preferences.md";
pub const TOOLS: &str = "WORKING/TOOLS";
pub const ACTIVE_PROJECT: &str = "WORKING/PROJECT/_active.yaml";
pub const CLOSED: &str = "WORKING/WORKPAPER/closed";
pub const WORKPAPERS: &str = "WORKING/WORKPAPER";
pub const LTM_INDEX: &str = "WORKING/MEMORY/ltm-index.md";
/// What tainted runs remember. It is never loaded unasked.
pub const OUTSIDE: &str = "WORKING/MEMORY/from-outside.md";
pub const DIARY: &str = "WORKING/DIARY";
pub const LEARNED: &str = "WORKING/GUIDELINES/learned.md";
pub const LOGS: &str = "WORKING/LOGS";
pub const PROJECTS: &str = "WORKING/PROJECT";
pub const SKILLS: &str = "WORKING/TOOLS/skills";
pub const WORKFLOWS: &str = "WORKING/TOOLS/workflows";

/// In the name of each workpaper that the daemon writes, and of no other agent's.
pub const PAPER_TAG: &str = "-AGT-RUN-mantisclaw-";

/// The daemon writes this file for itself, so it wakes nothing.
pub fn is_bookkeeping(path: &str) -> bool {
    let inside = |folder: &str| path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'));
    path.starts_with("WORKING/")
        && (inside(LOGS)
            || inside(DIARY)
            || path == LTM_INDEX
            || path == LEARNED
            || inside(WORKPAPERS) && path.contains(PAPER_TAG))
}

/// `text` as a name that is safe for a file: lower-case words with hyphens between them.
pub fn slug(text: &str) -> String {
    let text = text.to_lowercase();
    let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("-").chars().take(48).collect::<String>().trim_end_matches('-').into()
}

/// Where `.agent.json` puts the body, if not in the usual places that the constants name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    /// Each usual place with its real one.
    moved: Vec<(&'static str, String)>,
}

/// The keys below `workspace`, each after that of the folder that usually holds it.
const PLACES: [(&str, &str); 12] = [
    ("root", ROOT),
    ("structure/whitepapers", WHITEPAPERS),
    ("structure/workpapers", WORKPAPERS),
    ("structure/workpapers_closed", CLOSED),
    ("structure/memory", MEMORY),
    ("structure/diary", DIARY),
    ("structure/guidelines", GUIDELINES),
    ("structure/science", SCIENCE),
    ("structure/logs", LOGS),
    ("structure/project", PROJECTS),
    ("structure/tools", TOOLS),
    ("bootstrap_rules/ltm_audit_log", LTM_INDEX),
];

/// None for a path that leaves the workspace, is all of it, or could be one of the home's own folders.
fn confined(path: &str) -> Option<String> {
    let mut parts: Vec<_> = path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
    if parts.first() == Some(&"WORKSPACE") {
        parts.remove(0);
    }
    let first = parts.first()?.to_lowercase();
    let leaves = path.starts_with(['/', '\\', '~']) || path.contains([':', '\0']) || parts.contains(&"..");
    (!leaves && !["identity", "config", "data", ".env", ".git"].contains(&&*first)).then(|| parts.join("/"))
}

/// `path` with its longest start among the first of `pairs` exchanged for the second.
fn exchange<'a>(path: &str, pairs: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let below =
        |(from, to)| Some((path.strip_prefix(from).filter(|rest| rest.is_empty() || rest.starts_with('/'))?, to));
    pairs.filter_map(below).min_by_key(|(rest, _)| rest.len()).map_or(path.into(), |(rest, to)| format!("{to}{rest}"))
}

impl Layout {
    /// What is wrong in the manifest is left at its usual place.
    pub fn parse(manifest: &str) -> (Self, Vec<Problem>) {
        let (mut layout, mut problems) = (Self::default(), Vec::new());
        let all = serde_json::from_str(manifest).unwrap_or_else(|error| {
            let message = format!("this is not valid JSON: {error}. The usual folders are used.");
            problems.push(Problem::new(MANIFEST, error.line(), message));
            Value::Null
        });
        for (key, usual) in PLACES {
            let Some(value) = all["workspace"].pointer(&format!("/{key}")) else { continue };
            // A path that starts with the usual root follows the real one, unless it is inside that already.
            let root = layout.locate(ROOT);
            let rooted = |path: String| exchange(&path, [(&*root, &*root), (ROOT, &root)].into_iter());
            match value.as_str().and_then(confined).map(rooted) {
                Some(path) if path == layout.locate(usual) => {}
                Some(path) => layout.moved.push((usual, path)),
                None => {
                    let (name, used) = (key.rsplit('/').next().unwrap_or(key), layout.locate(usual));
                    let is_it = |line: &str| line.contains(&format!("\"{name}\"")) && line.contains(&value.to_string());
                    let message = format!("{name}: {value} is no free place inside the workspace, so {used} is used.");
                    problems.push(Problem::new(MANIFEST, manifest.lines().position(is_it).map(|at| at + 1), message));
                }
            }
        }
        (layout, problems)
    }

    /// The real path of what is usually at `path`.
    pub fn locate(&self, path: &str) -> String {
        exchange(path, self.moved.iter().map(|(usual, real)| (*usual, real.as_str())))
    }

    /// The inverse of [`Self::locate`], for comparing with the constants.
    pub fn usual(&self, path: &str) -> String {
        exchange(path, self.moved.iter().map(|(usual, real)| (real.as_str(), *usual)))
    }

    /// Bookkeeping, and what is remembered.
    pub fn wakes_nothing(&self, path: &str) -> bool {
        let is_quiet = |path: &str| is_bookkeeping(path) || [FACTS, PREFERENCES, OUTSIDE].contains(&path);
        if self.moved.is_empty() { is_quiet(path) } else { is_quiet(&self.usual(path)) }
    }
}

/// `PROJECT/SLUG/project.yaml`. What the file does not give is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Project {
    pub slug: String,
    pub name: String,
    pub status: String,
    pub scope: String,
    pub goals: Vec<String>,
    pub milestones: Vec<Milestone>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Milestone {
    pub name: String,
    pub status: String,
    pub date: String,
}

impl Milestone {
    /// A status is free text, so these are the usual words for it.
    pub fn is_reached(&self) -> bool {
        ["done", "complete", "completed", "reached"].iter().any(|word| self.status.eq_ignore_ascii_case(word))
    }
}

/// A workpaper or a whitepaper.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Paper {
    /// Its file's name.
    pub name: String,
    /// Relative to the workspace.
    pub path: String,
}
