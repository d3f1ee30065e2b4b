//! A run: its steps and how it ended.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Time;
use super::effect::{Effect, Snapshot};
pub use super::order::{Attachment, Carry, Cause, Launch, Order, Parent, Terms};

/// The first message of a run, and what showing it means for the trace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Brief {
    pub text: String,
    /// Each file as far as the run was shown it.
    pub shown: BTreeMap<String, Snapshot>,
    /// The hashes of the contents that it was given whole and exactly.
    pub whole: Vec<String>,
    /// Some changes did not fit.
    pub more: bool,
}

/// What starts the slot of a child's step, among all that a run answers for.
pub const INHERITED: &str = "run.";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    /// Its place in the run: round and call, then a further number for each level of nesting, as in `2.0.1`.
    pub slot: String,
    pub tool: String,
    pub args: Value,
    pub state: StepState,
    pub result: String,
    pub effects: Vec<Effect>,
    pub control: Option<Control>,
    /// In a rehearsal: why a real run would have asked the owner first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asks: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepState {
    /// Not over: its `effects` are what it was about to do.
    #[default]
    Started,
    Ok,
    /// It looked for something that is not there, which is an answer too.
    NotFound,
    /// The owner said no.
    Denied,
    Failed,
}

impl Step {
    pub fn ok(&self) -> bool {
        self.state == StepState::Ok
    }

    pub fn is_tainted(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect, Effect::Tainted(_)))
    }

    pub fn failed(&self) -> bool {
        matches!(self.state, StepState::Failed | StepState::Denied)
    }
}

/// The effects of the steps that are over, in order.
pub fn effects(steps: &[Step]) -> impl DoubleEndedIterator<Item = &Effect> + Clone {
    steps.iter().filter(|step| step.state != StepState::Started).flat_map(|step| &step.effects)
}

/// How a tool steers its run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    Finish {
        outcome: Outcome,
        summary: String,
        wake_at: Option<Time>,
    },
    /// Offer these tools or groups from now on.
    Load(Vec<String>),
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Running,
    Waiting,
    Done,
    Quiet,
    Continued,
    Blocked,
    Stuck,
    Failed,
    Cancelled,
    Missed,
}

impl Outcome {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Running | Self::Waiting)
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Done | Self::Quiet)
    }

    /// Work stopped, and the owner should hear of it.
    pub fn is_stop(self) -> bool {
        matches!(self, Self::Blocked | Self::Stuck | Self::Failed | Self::Missed)
    }
}

/// What a run is parked for. It resumes with its finished steps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    Owner {
        approval: i64,
        question: String,
    },
    Model(String),
    Budget(String),
    Disk(String),
    /// Its agenda is paused, held or being edited.
    Agenda,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Owner { question, .. } => f.write_str(question),
            Self::Model(cause) => write!(f, "waiting for the model: {cause}"),
            Self::Budget(cause) => write!(f, "waiting for tomorrow's budget: {cause}"),
            Self::Disk(cause) => write!(f, "waiting for the disk: {cause}"),
            Self::Agenda => f.write_str("waiting for its agenda, which is paused or on hold"),
        }
    }
}
