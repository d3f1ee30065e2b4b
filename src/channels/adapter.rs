//! What a platform has to provide.

use std::time::Duration;

use async_trait::async_trait;

use super::Channel;
use super::discord::Discord;
use super::format::Part;
use super::slack::Slack;
use super::telegram::Telegram;
use crate::journal;
use crate::protocol::channel::{Enclosure, Incoming, Place, Platform};
use crate::registry::Line;

/// An outage is tried again at least this often, and a refusal this often.
const OUTAGE: Duration = Duration::from_secs(12);
pub const REFUSAL: Duration = Duration::from_secs(300);

#[async_trait]
pub trait Adapter: Send + Sync {
    async fn introduce(&self) -> Result<Bot, Fault>;

    /// One connection, whose messages go to `Channel::take`. It ends well if the platform asks for a new one.
    async fn listen(&self, channel: &Channel) -> Result<(), Fault>;

    /// Returns how long the chat must be left alone now.
    async fn send(&self, to: &Place, message: &Outgoing<'_>) -> Result<Duration, Fault>;

    /// Shows that the message is being worked on. Returns when to do so again, unless the mark stays.
    async fn mark(&self, message: &Incoming) -> Result<Option<Duration>, Fault>;

    /// Takes away a mark that stays.
    async fn unmark(&self, _message: &Incoming) -> Result<(), Fault> {
        Ok(())
    }

    async fn fetch(&self, file: &Enclosure) -> Result<Vec<u8>, Fault>;
}

pub fn open(line: &Line) -> Result<Box<dyn Adapter>, Fault> {
    Ok(match line.platform {
        Platform::Telegram => Box::new(Telegram::new(line)?),
        Platform::Discord => Box::new(Discord::new(line)?),
        Platform::Slack => Box::new(Slack::new(line)?),
    })
}

pub struct Bot {
    pub id: String,
    pub name: String,
}

pub struct Outgoing<'a> {
    pub part: &'a Part,
    pub buttons: &'a [Button],
    /// The same at each attempt.
    pub nonce: &'a str,
}

pub struct Button {
    pub label: &'static str,
    /// What pressing it says.
    pub order: String,
}

/// By what happens next. Each reads on from the platform's name, and holds no token.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    #[error("does not accept the token: {0}")]
    Token(String),
    #[error("cannot be reached: {0}")]
    Down(String),
    #[error("asks for a pause of {} s", .0.as_secs())]
    Wait(Duration),
    /// This one request; others may work.
    #[error("refuses: {0}")]
    Refused(String),
}

impl Fault {
    /// How long to wait, after this many failures in a row before this one.
    pub fn pause(&self, failures: u32) -> Duration {
        match self {
            Self::Token(_) => REFUSAL,
            Self::Wait(wait) => *wait,
            Self::Down(_) | Self::Refused(_) => backoff(failures),
        }
    }
}

pub fn backoff(failures: u32) -> Duration {
    Duration::from_millis(500 << failures.min(5)).min(OUTAGE)
}

/// A message that cannot be stored must not be confirmed, so the connection ends as if it had dropped.
impl From<journal::Error> for Fault {
    fn from(error: journal::Error) -> Self {
        Self::Down(error.to_string())
    }
}
