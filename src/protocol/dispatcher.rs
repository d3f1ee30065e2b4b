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
