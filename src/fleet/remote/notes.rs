//! What the hub and an agent say to each other.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::line::Reply;
use super::provision::Provision;
use crate::protocol::dispatcher::Actor;
use crate::protocol::event::Event;
use crate::protocol::fleet::{Load, Vitals};
use crate::protocol::shared::SharedCommand;
use crate::protocol::team::Assignment;

/// How often an agent says that it is there.
pub const BEAT: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Down {
    /// A command that acts. It is sent again, under the same id, until it is answered.
    Order(Call),
    /// A command that only reads.
    Query(Call),
    Provision(Provision),
    /// The hub has connected, and may have missed anything.
    RollCall,
    /// Only there to find out whether the agent listens.
    Ping,
    Reply {
        id: String,
        reply: Reply,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub actor: Actor,
    pub command: Value,
    /// The command has a key of its own, so it does no harm to carry it out again.
    pub keyed: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Up {
    Presence(Box<Presence>),
    Leaving,
    /// `first` is the id of the first, which tells a batch that was sent twice.
    Events {
        first: u64,
        events: Vec<Arc<Event>>,
    },
    Answer {
        id: String,
        reply: Reply,
    },
    Request {
        id: String,
        request: Request,
    },
    /// Cancels work that it handed to another agent.
    Withdraw {
        agent: String,
        key: String,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Presence {
    /// New whenever something may have been lost, which has the hub send its open orders again.
    pub session: u64,
    /// The version of the provision that it has.
    pub provision: String,
    pub vitals: Vitals,
    pub host: Option<Load>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Answered with the provision.
    Join {
        home: String,
    },
    Shared(SharedCommand),
    Assign {
        agent: String,
        assignment: Assignment,
    },
}
