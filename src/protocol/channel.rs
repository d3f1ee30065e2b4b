//! Chat apps: their commands, and the messages that wait in the journal on their way in or out.

use clap::{Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};

use super::{RunId, Time};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ValueEnum,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Platform {
    Telegram,
    Discord,
    Slack,
}

impl Platform {
    pub const ALL: [Self; 3] = [Self::Telegram, Self::Discord, Self::Slack];

    pub fn title(self) -> &'static str {
        match self {
            Self::Telegram => "Telegram",
            Self::Discord => "Discord",
            Self::Slack => "Slack",
        }
    }

    pub fn usual_url(self) -> &'static str {
        match self {
            Self::Telegram => "https://api.telegram.org",
            Self::Discord => "https://discord.com/api/v10",
            Self::Slack => "https://slack.com/api",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Subcommand)]
#[serde(rename_all = "snake_case")]
pub enum ChannelCommand {
    /// Connect a bot, and pair yourself with it by a code
    Add {
        #[arg(ignore_case = true)]
        name: Platform,
    },
    /// Each channel's state, and who is heard on it
    List,
    /// Switch a channel off; its token and contacts stay
    Remove {
        #[arg(ignore_case = true)]
        name: Platform,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChannelView {
    pub name: Platform,
    /// None while it is off.
    pub account: Option<String>,
    pub owners: Vec<String>,
    pub guests: Vec<String>,
    /// A code is out, and nobody has sent it yet.
    pub pairing: bool,
    /// Messages that are not delivered yet.
    pub waiting: usize,
    pub problem: Option<String>,
}

/// Whoever sends the bot this code in private becomes an owner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pairing {
    pub name: Platform,
    pub code: String,
    pub lapses: Time,
}

/// Receiving and sending fail apart from each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Way {
    In,
    Out,
}

/// A chat.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    /// The group's id, or the address of the person in a private chat.
    pub chat: String,
    pub group: bool,
    pub thread: Option<String>,
}

impl Place {
    pub fn private(address: &str) -> Self {
        Self { chat: address.into(), ..Self::default() }
    }
}

/// A message to the agent. A pressed button is one too, with its command as the text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Incoming {
    /// The same if the platform hands it over again.
    pub key: String,
    pub place: Place,
    pub sender: String,
    pub at: Time,
    pub text: String,
    /// The agent's message that it replies to.
    pub quoted: Option<String>,
    /// Someone other than the sender wrote it.
    pub forwarded: bool,
    pub files: Vec<Enclosure>,
}

/// A file that the platform holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Enclosure {
    pub name: String,
    /// Its id or URL.
    pub source: String,
    pub size: u64,
    pub voice: bool,
}

/// A message from the agent to one chat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parcel {
    pub to: Place,
    /// Only an owner may read it.
    pub confidential: bool,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Reply(String),
    /// The receipt is kept apart, so that no open fence or link in the model's text can hide it.
    Answer {
        text: String,
        receipt: String,
    },
    /// Sent unasked. It keeps its agenda's hours, and joins the chat's conversation.
    Letter {
        run: RunId,
        agenda: String,
        text: String,
    },
    /// An approval or a question.
    Request {
        id: i64,
        agenda: String,
    },
}
