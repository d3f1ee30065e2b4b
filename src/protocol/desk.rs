//! The commands that only the dashboard needs. Each answer is one screenful, however much there is.

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use super::aams::{Paper, Project};
use super::effect::Snapshot;
use super::view::{AgendaView, Approval, Feed, Health, RunView};
use super::{Problem, RunId, Time};

/// Each is answered by the [`DeskView`] of the same name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeskCommand {
    Overview,
    Feed,
    /// Those whose name holds `find`, without the first `skip`.
    Agendas {
        find: String,
        skip: usize,
    },
    AgendaNames,
    Pause {
        agenda: String,
        paused: bool,
    },
    Runs {
        agenda: Option<String>,
        before: Option<RunId>,
    },
    Requests,
    Usage,
    Embedding,
    Project,
    Workpapers {
        closed: bool,
    },
    Identity {
        file: IdentityFile,
    },
    /// Only if the file on disk still is that `version`, and `text` brings no new fault.
    Save {
        file: IdentityFile,
        text: String,
        version: String,
    },
    Folder {
        path: String,
        skip: usize,
    },
    Preview {
        path: String,
    },
    Picture {
        content: Snapshot,
    },
    Log {
        find: String,
        level: LogLevel,
    },
    /// The latest model calls, and in full the one that starts `at` this byte of the log, or the last.
    Prompts {
        at: Option<u64>,
    },
}

impl DeskCommand {
    pub fn acts(&self) -> bool {
        matches!(self, Self::Pause { .. } | Self::Save { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeskView {
    Overview(Overview),
    Feed(Feed),
    Agendas(Slice<AgendaRow>),
    AgendaNames(Vec<String>),
    /// What happened, in words.
    Pause(String),
    Runs(RunList),
    Requests(Vec<Request>),
    Usage(Ledger),
    Embedding(Option<super::memory::Filled>),
    Project(Result<Option<Project>, Problem>),
    /// The latest.
    Workpapers(Slice<Paper>),
    Identity(Source),
    Save(Saving),
    /// Folders come first, and their paths end in a slash.
    Folder(Slice<String>),
    Preview(Preview),
    /// Its media type and bytes.
    Picture((String, Vec<u8>)),
    Log(Vec<LogLine>),
    Prompts(Box<Prompts>),
}

/// A stretch of a longer list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slice<T> {
    pub items: Vec<T>,
    pub skip: usize,
    pub size: usize,
    pub total: usize,
}

impl<T> Slice<T> {
    pub fn of(all: Vec<T>, skip: usize, size: usize) -> Self {
        Self { total: all.len(), items: all.into_iter().skip(skip).take(size).collect(), skip, size }
    }

    pub fn map<U>(self, change: impl FnMut(T) -> U) -> Slice<U> {
        Slice {
            items: self.items.into_iter().map(change).collect(),
            skip: self.skip,
            size: self.size,
            total: self.total,
        }
    }

    /// How many the next stretch skips, if there is one.
    pub fn next(&self) -> Option<usize> {
        self.skip.checked_add(self.size).filter(|next| *next < self.total)
    }

    pub fn previous(&self) -> Option<usize> {
        (self.skip > 0).then(|| self.skip.saturating_sub(self.size))
    }
}

/// What is known without looking at any watched file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub name: String,
    pub owner: Option<String>,
    pub running: bool,
    pub health: Health,
    pub now: Time,
    pub zone: chrono_tz::Tz,
    pub tokens_today: u64,
    pub budget: u64,
    pub agendas: usize,
    /// Those that it is the hub of.
    pub agents: usize,
    /// Calls and questions that wait for the owner.
    pub requests: usize,
    pub problems: Vec<Problem>,
    /// Why runs wait for the model, if they do.
    pub outage: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgendaRow {
    pub view: AgendaView,
    pub file: String,
    pub line: usize,
    pub paused: bool,
    /// The start of its instruction, message or next task.
    pub gist: String,
    pub tasks: usize,
    pub tasks_done: usize,
    pub last: Option<RunView>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunList {
    pub runs: Vec<RunView>,
    /// Where the older ones start, if there are any.
    pub before: Option<RunId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub approval: Approval,
    /// It wants an answer in words.
    pub question: bool,
}

/// Tokens by day and agenda.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// Oldest first; the last is today.
    pub days: Vec<NaiveDate>,
    /// The costliest first.
    pub agendas: Vec<Spending>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    pub agenda: String,
    /// One number for each of the ledger's days.
    pub tokens: Vec<u64>,
}

impl Spending {
    pub fn total(&self) -> u64 {
        self.tokens.iter().sum()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum IdentityFile {
    Base,
    Agenda,
    Account,
    Social,
    Decentral,
    Hook,
}

impl IdentityFile {
    pub fn path(self) -> String {
        format!("identity/{self}.md")
    }
}

/// An identity file as it is on disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub text: String,
    pub version: String,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Saving {
    /// With the faults that remain in this file, and those that the edit caused in others.
    Saved {
        version: String,
        problems: Vec<Problem>,
    },
    Refused {
        problems: Vec<Problem>,
    },
    /// The file changed on disk. The diff is what saving over its present `version` would do.
    Conflict {
        version: String,
        diff: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preview {
    pub path: String,
    pub size: u64,
    /// None if the file is not text.
    pub text: Option<String>,
    /// The text is only the file's start.
    pub cut: bool,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum LogLevel {
    #[default]
    Trace,
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogLine {
    pub time: Time,
    pub level: LogLevel,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompts {
    /// Newest first.
    pub calls: Vec<ModelCall>,
    pub chosen: Option<Exchange>,
}

/// The head of a line of the prompt log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelCall {
    #[serde(default)]
    pub at: u64,
    pub time: Time,
    pub run: Option<RunId>,
    pub agenda: String,
    pub purpose: String,
    pub model: String,
    pub usage: super::chat::Usage,
    pub ms: u64,
    pub error: Option<String>,
}

/// A whole line of the prompt log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    #[serde(flatten)]
    pub call: ModelCall,
    pub messages: Vec<super::chat::Message>,
    pub tools: Vec<String>,
    pub reply: Option<super::chat::Reply>,
}
