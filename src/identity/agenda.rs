//! An agenda, and the values of its settings.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use super::schedule::{Hours, Schedule};
use crate::protocol::RunId;

const POLL: Duration = Duration::from_secs(15 * 60);
const CATCH_UP: Duration = Duration::from_secs(12 * 3600);

#[derive(Clone, Debug, Default)]
pub struct Agenda {
    pub name: String,
    pub file: &'static str,
    pub line: usize,
    pub instruction: String,
    pub tasks: Vec<Task>,
    /// Covers the base, the guidance, its entries, instruction and settings; not `paused`, heading or tasks.
    pub soul_hash: String,
    /// Covers what it is told to do: instruction, skill, message and `done_when`.
    pub order_hash: String,
    /// Covers everything of its own but the heading and the states of its boxes, so it survives a renaming.
    pub fingerprint: String,
    /// A reported problem keeps it from running.
    pub held: bool,
    pub paused: bool,
    /// The agent added it with `schedule`.
    pub scheduled: bool,
    pub zone: Tz,
    pub schedule: Option<Schedule>,
    pub catch_up: Duration,
    pub hours: Option<Hours>,
    pub on: Option<Trigger>,
    /// Paths, globs and URLs; and each `probe`, as `probe: ` and its command in backticks.
    pub watch: Vec<String>,
    pub ignore: Vec<String>,
    pub matching: Option<regex::Regex>,
    pub each: bool,
    pub settle: Option<Duration>,
    /// The ids that it names. Its soul also holds what these bring.
    pub accounts: Vec<String>,
    pub contacts: Vec<String>,
    pub nodes: Vec<String>,
    /// `nodes: any`
    pub any_node: bool,
    pub tools: Vec<String>,
    pub allow: Vec<String>,
    pub paths: Vec<Grant>,
    pub skill: Option<SkillCall>,
    pub workflow: Option<SkillCall>,
    pub message: Option<String>,
    /// Contact ids; an empty list is the owner.
    pub notify: Option<Vec<String>>,
    pub llm: Option<String>,
    pub tokens_per_day: Option<u64>,
    pub cost_per_day: Option<f64>,
    pub done_when: Vec<DoneWhen>,
    /// The variable that `secret` names.
    pub secret: Option<String>,
    /// A CSS selector or a JSON pointer, for the URLs under `watch`.
    pub select: Option<String>,
    pub poll: Duration,
    pub network: bool,
    /// The variables that its code gets.
    pub env: Vec<String>,
    pub(super) lines: BTreeMap<&'static str, usize>,
}

impl Agenda {
    pub(super) fn new(name: &str, file: &'static str, line: usize, zone: Tz) -> Self {
        Self { name: name.into(), file, line, zone, catch_up: CATCH_UP, poll: POLL, ..Self::default() }
    }

    /// The line of that setting, else of the heading.
    pub fn line_of(&self, key: &str) -> usize {
        self.lines.get(key).copied().unwrap_or(self.line)
    }

    /// It comes round again, so its boxes are a checklist and stay open.
    pub fn recurs(&self) -> bool {
        self.on.is_some() || matches!(self.schedule, Some(Schedule::Cron(_) | Schedule::Every(_)))
    }

    /// Whether it has an instruction, a task, a skill, a workflow or a message. A checklist's ticked boxes do not count.
    pub fn has_work(&self) -> bool {
        let tasks = self.tasks.iter().any(|task| !task.done || !self.recurs());
        !self.instruction.is_empty()
            || tasks
            || self.skill.is_some()
            || self.workflow.is_some()
            || self.message.is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Task {
    /// A hash of the text and its ordinal among equal texts; not of the box, the mark or the position.
    pub key: String,
    /// With its indented notes, without comments and `done_when`.
    pub text: String,
    pub line: usize,
    pub done: bool,
    /// The run in `<!-- run 42 -->`.
    pub mark: Option<RunId>,
    pub done_when: Vec<DoneWhen>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DoneWhen {
    Exists(String),
    /// A path and a text.
    Contains(String, String),
    /// A shell command.
    Succeeds(String),
}

impl DoneWhen {
    pub fn path(&self) -> Option<&str> {
        match self {
            Self::Exists(path) | Self::Contains(path, _) => Some(path),
            Self::Succeeds(_) => None,
        }
    }
}

impl fmt::Display for DoneWhen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exists(path) => write!(f, "{path} exists"),
            Self::Contains(path, text) => write!(f, "{path} contains {text}"),
            Self::Succeeds(command) => write!(f, "`{command}` succeeds"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Trigger {
    SessionStart,
    SessionEnd,
    RunFailed,
    /// The exact name of an agenda.
    After(String),
    /// In lower case.
    Webhook(String),
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SessionStart => f.write_str("session_start"),
            Self::SessionEnd => f.write_str("session_end"),
            Self::RunFailed => f.write_str("run_failed"),
            Self::After(agenda) => write!(f, "after {agenda}"),
            Self::Webhook(name) => write!(f, "webhook {name}"),
        }
    }
}

/// A folder outside the workspace that an agenda may use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// As written: `~` is not expanded.
    pub path: String,
    pub read_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SkillCall {
    pub name: String,
    pub input: BTreeMap<String, String>,
}
