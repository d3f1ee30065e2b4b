//! Work that one agent hands to another.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::RunId;
use super::run::Outcome;

/// The other agents, as one agent sees them. `Agent::set_peers` fills the slot, before the heartbeat starts.
#[async_trait]
pub trait Peers: Send + Sync {
    /// Those that this agent may delegate to.
    fn names(&self) -> Vec<String>;

    /// The error says, for the owner, that there is no such agent or that this one may not delegate to it.
    fn check(&self, agent: &str) -> Result<(), String>;

    /// For the history: a run wanted this of the agent, and `check` said no.
    fn note_refusal(&self, _agent: &str, _task: &str) {}

    /// Gives the agent `Command::Assign`, and waits until its run is over, however long that waits in turn.
    /// Dropping the future cancels nothing: a run that resumes calls this again with the same key.
    async fn assign(&self, agent: &str, assignment: Assignment) -> Result<Report, String>;

    /// Gives the agent `Command::Withdraw`, without waiting for it.
    fn cancel(&self, agent: &str, key: &str);
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assignment {
    /// An agent makes one run for each key, and answers a repeat from that run.
    pub key: String,
    /// The name of the agent that asks.
    pub from: String,
    pub task: String,
    /// Outside text that may help. It is kept apart from the task, whose paths and addresses count as the asker's.
    pub background: Option<String>,
    /// The most that it may do without asking, and the most that it may spend. Its own settings hold too.
    pub level: Option<u8>,
    pub tokens: Option<u64>,
    /// The operator whose words the work follows, if it is not the owner's.
    pub operator: Option<String>,
    pub tainted: bool,
    pub rehearsal: bool,
    /// How many times the work has been handed on, this time included.
    pub depth: u8,
    /// It must end with one of these, if there are any.
    pub verdicts: Vec<String>,
}

impl Assignment {
    /// That of the run for this key. No child's starts like it.
    pub fn ticket(key: &str) -> String {
        format!("assigned/{key}")
    }
}

/// How an assignment ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// In the journal of the agent that did the work.
    pub run: RunId,
    pub outcome: Outcome,
    pub answer: String,
    pub verdict: Option<String>,
    pub tokens: u64,
    /// None unless every model call had a price.
    pub cost: Option<f64>,
    pub tainted: bool,
    /// It changed or sent something.
    pub acted: bool,
}
