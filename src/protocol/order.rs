//! What a run is told to do, by whom and why.

use std::collections::BTreeMap;

use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use super::chat::ToolCall;
use super::dispatcher::{Actor, Role};
use super::effect::Snapshot;
use super::text::preview;
use super::{AgendaId, ConversationId, RunId, Time};

/// Everything that a run needs to start, or to resume after a crash.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Order {
    /// The journal keeps the name and id beside the order, so that they follow a renamed heading.
    #[serde(skip)]
    pub agenda: String,
    #[serde(skip)]
    pub agenda_id: AgendaId,
    /// The key of its task; empty for the agenda's instruction.
    pub job: String,
    pub cause: Cause,
    pub task: String,
    /// Outside text that is shown before the task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub background: Option<String>,
    /// The one call to make instead of planning.
    pub plan: Option<ToolCall>,
    /// What changed since the last success, as far as one run is shown.
    pub changed: Vec<String>,
    /// More than that changed.
    pub backlog: bool,
    /// How many agendas woke each other before this one.
    pub hop: u32,
    pub carry: Option<Carry>,
    pub conversation: Option<ConversationId>,
    /// The message from a chat app that it answers. Claiming that and starting the run are one transaction.
    #[serde(skip)]
    pub message: Option<i64>,
    /// What was said and answered before, where the caller keeps that itself.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<[String; 2]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// How to answer, as when the answer is read aloud.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub manner: String,
    /// Replaces `security.permission_level`.
    pub level: Option<u8>,
    /// The operator whose words it follows. Those count as outside text, and level 3 always needs an admin's approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
    pub rehearsal: bool,
    /// It starts from outside text.
    pub tainted: bool,
    /// The agenda's `order_hash` at the start.
    pub text_hash: String,
    /// Its soul and the settings at the start. A run that stopped is tried again when these differ.
    pub conditions: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
    /// Whoever gives an order with the same ticket again gets the same run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ticket: Option<String>,
    /// How many times the work has been handed on.
    pub depth: u8,
    /// Replaces `budget.tokens_per_run`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    #[serde(skip_serializing_if = "Terms::is_empty")]
    pub terms: Terms,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parent {
    pub run: RunId,
    /// The run at the top, whose budget and taint all below it share.
    pub root: RunId,
}

impl Parent {
    pub fn ticket(run: RunId, key: &str) -> String {
        format!("{run}/{key}")
    }
}

/// What is asked of a run besides its task. None of it grants a right.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub role: String,
    /// Offered from the start.
    pub tools: Vec<String>,
    /// It must have called one of these before it ends.
    pub must_use: Vec<String>,
    /// It must end with one of these.
    pub verdicts: Vec<String>,
}

impl Terms {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Order {
    /// The base of every order whose text or call comes from `actor`.
    pub fn by(actor: &Actor) -> Self {
        Self { operator: (actor.role < Role::Admin).then(|| actor.name.clone()), ..Self::default() }
    }

    /// Why the run started, to follow "because".
    pub fn why(&self, zone: Tz) -> String {
        let local = |time: &Time| time.with_timezone(&zone).format("%F %T %Z");
        let changed = match &self.changed[..] {
            [a, b, c, rest @ ..] if self.backlog || !rest.is_empty() => format!("{a}, {b}, {c} and more changed"),
            paths => format!("{} changed", paths.join(", ")),
        };
        let who = self.operator.as_deref().unwrap_or("the owner");
        let giver = self.parent.map_or(who.into(), |parent| format!("run {}", parent.run));
        let cause = match &self.cause {
            Cause::Task => format!("a task is open: {}", preview(&self.task, 100)),
            Cause::First => "this is its first run".into(),
            Cause::Edited => "its instruction was edited".into(),
            Cause::Change => return changed,
            Cause::Clock { first, last } if first == last => format!("its time came: {}", local(last)),
            Cause::Clock { first, last } => format!("its times from {} to {} came", local(first), local(last)),
            Cause::Event(event) => event.clone(),
            Cause::SessionEnd => "the session ended".into(),
            Cause::Webhook { name, .. } => format!("the webhook {name} was called"),
            Cause::WakeAt => "an earlier run asked for a look at this time".into(),
            Cause::Manual | Cause::Tool | Cause::Skill => format!("{who} started it"),
            Cause::Delegate => format!("{giver} delegated it"),
            Cause::Step { workflow, name } => format!("{giver} came to the step {name} of {workflow}"),
            Cause::Workflow(launch) => format!("{giver} started the workflow {}", launch.name),
            Cause::Handed { to } => format!("{giver} handed it to {to}"),
            Cause::Assigned { from } => format!("{from} handed it over"),
            Cause::Owner => format!("{who} asked"),
            Cause::Guest(name) => format!("{name} wrote, as a guest or in a group"),
            Cause::Undo(run) => format!("{who} undid run {run}"),
        };
        match self.cause {
            Cause::Task | Cause::First => cause,
            _ if self.changed.is_empty() => cause,
            _ => format!("{cause}; and {changed}"),
        }
    }
}

/// Why a run started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Task,
    First,
    Edited,
    Change,
    /// Stands for all the agenda's times from the first to the last.
    Clock {
        first: Time,
        last: Time,
    },
    Event(String),
    SessionEnd,
    Webhook {
        name: String,
        body: Snapshot,
    },
    WakeAt,
    Manual,
    /// A message from the owner.
    #[default]
    Owner,
    /// A message from this contact, whose answer must hold nothing of the owner's.
    Guest(String),
    /// The owner's own call of a tool, which cannot wait for an approval.
    Tool,
    Skill,
    Undo(RunId),
    Delegate,
    Step {
        workflow: String,
        name: String,
    },
    /// Its children are the workflow's steps, and its task is their input.
    Workflow(Box<Launch>),
    /// Another agent does the work, and this run stands for it here.
    Handed {
        to: String,
    },
    /// The other end of `Handed`.
    Assigned {
        from: String,
    },
}

/// A workflow as it was when its run began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub name: String,
    /// Relative to the workspace.
    pub file: String,
    pub source: Snapshot,
    /// The values of its named inputs.
    pub values: BTreeMap<String, String>,
}

impl Cause {
    /// The run does an agenda's work, and so counts for its trace and its state.
    pub fn is_agenda_work(&self) -> bool {
        !matches!(self, Self::Owner | Self::Guest(_) | Self::Tool | Self::Skill)
            && !self.is_handed_down()
            && !self.is_runtimes()
    }

    /// Another run gave the task, and waits for the answer.
    pub fn is_handed_down(&self) -> bool {
        matches!(self, Self::Delegate | Self::Step { .. } | Self::Assigned { .. })
    }

    pub fn wants_answer(&self) -> bool {
        *self == Self::Owner || self.is_handed_down()
    }

    /// Only the runtime makes calls in this run, so they may be of its own tools.
    pub fn is_runtimes(&self) -> bool {
        matches!(self, Self::Undo(_) | Self::Workflow(_) | Self::Handed { .. })
    }
}

/// A file that came with the owner's message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub path: String,
    /// A picture's media type and content.
    pub image: Option<(String, Snapshot)>,
}

/// What a long task hands to its next run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Carry {
    pub notes: String,
    pub count: u32,
    pub acted: bool,
}
