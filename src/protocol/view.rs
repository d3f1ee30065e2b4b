//! What commands answer.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::chat::Usage;
use super::conversation::{Chatted, Conversation, Transcript};
use super::effect::Snapshot;
use super::event::Progress;
use super::models::Models;
use super::run::{Outcome, Step};
use super::text::shorten;
use super::{Problem, RunId, Time};

/// `--json` prints the `data`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "data", rename_all = "snake_case")]
pub enum Response {
    /// A note is worth knowing, and no fault.
    Checked {
        problems: Vec<Problem>,
        notes: Vec<Problem>,
    },
    Ticked {
        runs: Vec<RunView>,
        problems: Vec<Problem>,
    },
    /// A run whose summary is the answer.
    Answered(Box<Why>),
    Chatted(Box<Chatted>),
    Conversations(Vec<Conversation>),
    Transcript(Transcript),
    Status(Status),
    Soul(SoulView),
    Agendas(Vec<AgendaView>),
    Times(Vec<String>),
    Runs(Vec<RunView>),
    /// A run that was just made, in full.
    Ran(Box<Why>),
    Why(Box<Why>),
    Approvals(Vec<Approval>),
    Grants(Vec<Grant>),
    Skills(Vec<super::skills::SkillView>),
    Listings(super::skills::Listings),
    Plugins(Vec<super::plugins::PluginView>),
    /// The same, just after their health checks.
    Checkups(Vec<super::plugins::PluginView>),
    Plan(Box<super::plugins::Plan>),
    Users(Vec<super::people::UserView>),
    Keys(Vec<super::people::KeyView>),
    Issued(super::people::Issued),
    Audit(Vec<super::people::AuditEntry>),
    Csv(String),
    Hits(Vec<super::memory::Hit>),
    Indexed(super::memory::Indexed),
    Messages(Vec<Letter>),
    Channels(Vec<super::channel::ChannelView>),
    Pairing(super::channel::Pairing),
    Tools(Vec<ToolView>),
    Desk(Box<super::desk::DeskView>),
    Models(Models),
    Imported(super::import::Imported),
    Fleet(Box<super::fleet::FleetView>),
    Vitals(super::fleet::Vitals),
    SharedKey(Box<super::shared::SharedKey>),
    SharedKeys(super::shared::SharedKeys),
    Knowledge(super::shared::Knowledge),
    Assigned(Box<super::team::Report>),
    Voice(super::voice::VoiceView),
    Workflows(Vec<super::workflow::WorkflowView>),
    /// A workflow that was just run.
    Flowed(Box<super::workflow::Flow>),
    Flow(Box<super::workflow::Flow>),
    Sheet(Box<super::workflow::Sheet>),
    Saved(super::desk::Saving),
    Done {
        message: String,
    },
}

impl Response {
    pub fn into_data(self) -> Value {
        match self {
            Self::Fleet(view) => serde_json::json!(view)["data"].take(),
            _ => serde_json::json!(self)["data"].take(),
        }
    }

    /// The command was understood, but its work did not succeed.
    pub fn is_failure(&self) -> bool {
        match self {
            Self::Imported(all) => all.items.iter().any(|item| item.fate == super::import::Fate::Failed),
            Self::Checked { problems, .. } => !problems.is_empty(),
            Self::Checkups(plugins) => plugins.iter().flat_map(|it| &it.checkup).any(|it| !it.failed.is_empty()),
            Self::Ticked { runs, problems } => {
                !problems.is_empty() || runs.iter().any(|run| matches!(run.outcome, Outcome::Failed | Outcome::Stuck))
            }
            Self::Fleet(view) => view.is_failure(),
            Self::Flowed(flow) => flow.outcome != Outcome::Done,
            Self::Answered(why) | Self::Ran(why) => {
                !why.run.outcome.is_success() && why.run.outcome != Outcome::Continued
            }
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub running: bool,
    pub health: Health,
    /// Ticks since the daemon started.
    pub tick: u64,
    pub tokens_today: u64,
    /// None if a model without a price had a part in it.
    pub cost_today: Option<f64>,
    pub problems: Vec<Problem>,
    pub agendas: Vec<AgendaView>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Health {
    Healthy,
    Degraded,
    Failing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgendaView {
    pub name: String,
    pub state: State,
    /// What will wake it next, in words.
    pub wakes: String,
    pub next: Option<Time>,
    /// A forecast from its history; none before its first run.
    pub tokens_per_day: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    #[default]
    Resting,
    Due,
    Running,
    Waiting,
    Idle,
    Blocked,
    Paused,
    Held,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SoulView {
    pub name: String,
    pub hash: String,
    pub accounts: Vec<String>,
    pub contacts: Vec<String>,
    pub nodes: Vec<String>,
    pub tools: Vec<String>,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunView {
    pub id: RunId,
    /// The run that it is a delegate or a step of. That one's tokens, changes and steps include this one's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<RunId>,
    pub agenda: String,
    pub outcome: Outcome,
    pub summary: String,
    pub tokens: u64,
    /// None unless it called a model, and every call had a price.
    pub cost: Option<f64>,
    pub changed: Vec<String>,
    pub steps: Vec<StepView>,
    pub started: Time,
    pub ended: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepView {
    pub tool: String,
    pub ok: bool,
    /// Only in a single run's view.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub args: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    /// In a rehearsal: why a real run would have asked the owner first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asks: Option<String>,
}

impl StepView {
    /// With `room`, it has the arguments, and that many tokens of the result.
    pub fn of(step: &Step, room: Option<usize>) -> Self {
        Self {
            tool: step.tool.clone(),
            ok: step.ok(),
            args: room.map(|_| step.args.clone()),
            result: room.map(|room| shorten(&step.result, room, |_| "…".into()).into()),
            asks: step.asks.clone(),
        }
    }
}

/// The loop as it is going.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Feed {
    /// Newest first.
    pub ticks: Vec<TickView>,
    /// By day, the ticks that started nothing and so cost nothing.
    pub free_ticks: BTreeMap<NaiveDate, u64>,
    pub progress: Option<Progress>,
    /// Events after this one are news to whoever has this view.
    pub last_event: u64,
}

/// One tick with the runs that it started, or `count` ticks in a row that started none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TickView {
    pub tick: u64,
    pub at: Time,
    pub count: u64,
    /// The first few, each with its task.
    pub runs: Vec<(String, RunView)>,
    pub started: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Why {
    #[serde(flatten)]
    pub run: RunView,
    pub rehearsal: bool,
    pub cause: String,
    pub task: String,
    /// The first message that the model got.
    pub prompt: Option<String>,
    pub diffs: Vec<Diff>,
    /// What its code drew, and the latest view of its browser or the desktop.
    pub pictures: Vec<Snapshot>,
    pub receipt: Receipt,
    /// The workflow that it is a run of.
    pub workflow: Option<String>,
    pub children: Vec<Child>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Child {
    pub id: RunId,
    /// Its step, or the start of its task.
    pub title: String,
    pub outcome: Outcome,
    pub tokens: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Diff {
    pub path: String,
    pub diff: String,
}

/// Written by the runtime from the journal, never by the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub read: Vec<String>,
    pub changed: Vec<String>,
    pub sent: Vec<String>,
    pub scheduled: Vec<String>,
    /// What was done outside the files, which undo cannot take back.
    pub reached: Vec<String>,
    pub failed: Vec<String>,
    pub tokens: u64,
    pub usage: Usage,
    pub cost: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub id: i64,
    pub run: RunId,
    pub agenda: String,
    pub tool: String,
    pub args: Value,
    pub reason: String,
    pub lapses: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    pub id: i64,
    pub agenda: String,
    pub tool: String,
    /// The one file that it is for, or empty.
    pub subject: String,
    pub always: bool,
}

/// A message from the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Letter {
    pub id: i64,
    pub run: RunId,
    pub agenda: String,
    /// Contacts; none means the owner.
    pub to: Vec<String>,
    pub text: String,
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolView {
    pub name: String,
    pub group: String,
    pub level: u8,
    pub description: String,
    pub parameters: Value,
}

/// Why a command was not carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{error}")]
pub struct Failure {
    pub error: String,
    /// The call itself was wrong, as with a name that does not exist.
    pub wrong_call: bool,
    /// The caller's role does not allow it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forbidden: bool,
    /// Its agent is out of reach, and may yet carry it out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub away: bool,
}

impl Failure {
    pub fn new(error: impl std::fmt::Display) -> Self {
        Self { error: format!("{error:#}"), wrong_call: false, forbidden: false, away: false }
    }

    pub fn wrong_call(error: impl Into<String>) -> Self {
        Self { wrong_call: true, ..Self::new(error.into()) }
    }

    pub fn forbidden(error: impl Into<String>) -> Self {
        Self { forbidden: true, ..Self::new(error.into()) }
    }

    pub fn away(error: String) -> Self {
        Self { away: true, ..Self::new(error) }
    }
}
