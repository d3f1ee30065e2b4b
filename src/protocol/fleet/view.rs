//! What the fleet's commands answer.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::protocol::desk::Slice;
use crate::protocol::dispatcher::Actor;
use crate::protocol::remote::{Invited, Link};
use crate::protocol::run::Outcome;
use crate::protocol::view::{AgendaView, Health, Response};
use crate::protocol::{RunId, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "data", rename_all = "snake_case")]
pub enum FleetView {
    Cards(Vec<Card>),
    Board(Board),
    Deleted(Vec<Deleted>),
    Agendas(Vec<AgentAgendas>),
    /// A task that was just given.
    Dispatched(Task),
    Task(Task),
    Tasks(Vec<Task>),
    Permissions(Vec<Permission>),
    Delegations(Vec<Delegation>),
    Templates(Vec<Listed>),
    Template(Template),
    Invited(Invited),
    Links(Vec<Link>),
}

impl FleetView {
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Dispatched(task) if !matches!(task.outcome, Outcome::Done | Outcome::Running))
    }
}

impl From<FleetView> for Response {
    fn from(view: FleetView) -> Self {
        Self::Fleet(Box::new(view))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Life {
    #[default]
    Starting,
    Running,
    /// By its owner.
    Stopped,
    /// Its home cannot be opened.
    Held,
    /// Out of reach for now; or local, while the hub's daemon is down.
    Offline,
}

/// One agent at a glance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Card {
    pub name: String,
    pub state: Life,
    pub remote: bool,
    pub last_seen: Option<Time>,
    #[serde(flatten)]
    pub vitals: Vitals,
    pub host: Option<Load>,
}

/// What an agent says of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Vitals {
    pub health: Option<Health>,
    /// The first thing to mend.
    pub problem: Option<String>,
    pub model: String,
    pub tokens_today: u64,
    /// None if a model without a price had a part in it.
    pub cost_today: Option<f64>,
    pub agendas: usize,
    /// Runs at work, and calls and questions that wait for the owner.
    pub busy: usize,
    pub requests: usize,
}

/// Of the machine that an agent runs on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Load {
    pub name: String,
    /// The load average of the last minute, where the system has one.
    pub load: Option<f64>,
    pub cores: usize,
    /// In bytes.
    pub memory_used: u64,
    pub memory_total: u64,
}

impl Load {
    pub fn words(&self) -> String {
        let load = self.load.map(|load| format!("load {load:.1} on {} cores, ", self.cores)).unwrap_or_default();
        format!("{load}memory {}%", self.memory_used.saturating_mul(100) / self.memory_total.max(1))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Board {
    pub cards: Slice<Card>,
    /// Of all, whatever was looked for.
    pub states: Vec<(String, Life)>,
    pub host: Option<Load>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Deleted {
    pub name: String,
    /// In `agents/.deleted/`.
    pub folder: String,
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentAgendas {
    pub agent: String,
    pub agendas: Vec<AgendaView>,
    /// Why they are not known.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    pub id: i64,
    pub text: String,
    pub by: Actor,
    pub outcome: Outcome,
    pub results: Vec<Part>,
    /// Empty until every part is over.
    pub summary: String,
    pub started: Time,
    pub ended: Option<Time>,
}

/// One agent's share of a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Part {
    pub agent: String,
    pub outcome: Outcome,
    /// The answer; or why there is none, or none yet.
    pub reply: String,
    /// In that agent's journal.
    pub run: Option<RunId>,
    pub tokens: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Permission {
    pub from: String,
    pub to: String,
    pub delegate: bool,
    pub query: bool,
}

impl Permission {
    pub fn words(&self) -> &'static str {
        match (self.delegate, self.query) {
            (true, true) => "delegate and query",
            (true, false) => "delegate",
            (false, true) => "query",
            (false, false) => "nothing",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delegation {
    /// What was allowed when it was asked.
    #[serde(flatten)]
    pub permission: Permission,
    pub task: String,
    pub outcome: Outcome,
    pub run: Option<RunId>,
    pub started: Time,
    pub ended: Option<Time>,
}

/// What a new agent starts with. It has no place for a key, an address, an account or a contact.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Template {
    pub name: String,
    pub description: Option<String>,
    #[serde(alias = "provider")]
    pub backend: Option<String>,
    pub model: Option<String>,
    #[serde(alias = "systemPrompt", alias = "system_prompt")]
    pub prompt: Option<String>,
    /// Agendas, hooks, skills and workflows, by their paths in the home.
    pub files: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Listed {
    #[serde(flatten)]
    pub template: Template,
    /// Why its file cannot be used.
    pub problem: Option<String>,
}
