//! What every face talks to, whether the agent is in this process or far away.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};

use super::command::Command;
use super::event::Event;
use super::view::{Failure, Response};

pub type Answer = Result<Response, Failure>;
pub type Events = BoxStream<'static, (u64, Arc<Event>)>;

#[async_trait]
pub trait Dispatcher: Send + Sync {
    async fn carry_out(self: Arc<Self>, actor: &Actor, command: Command) -> Answer;

    /// The events after this id, or from now on.
    fn listen(&self, after: Option<u64>) -> Events;
}

/// One actor's line to one agent.
#[derive(Clone)]
pub struct Client {
    pub actor: Actor,
    pub dispatcher: Arc<dyn Dispatcher>,
}

impl Client {
    pub async fn dispatch(&self, command: Command) -> Answer {
        self.dispatcher.clone().carry_out(&self.actor, command).await
    }

    /// The events after this id, or from now on.
    pub fn events(&self, after: Option<u64>) -> Events {
        self.dispatcher.listen(after)
    }
}

/// Who gives a command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Actor {
    pub name: String,
    pub role: Role,
}

impl Actor {
    /// Whoever holds the owner's token, or can write to the home.
    pub fn owner() -> Self {
        Self { name: "owner".into(), role: Role::Admin }
    }

    pub fn permit(&self, command: &Command) -> Result<(), Failure> {
        let needed = command.needs();
        if self.role >= needed {
            return Ok(());
        }
        Err(Failure::forbidden(format!("this needs the role {needed}, and {} has the role {}", self.name, self.role)))
    }
}

/// Each may do all that those before it may.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    clap::ValueEnum,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Viewer,
    Operator,
    Admin,
}
