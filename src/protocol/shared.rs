//! The memory that a fleet shares: its commands, and what they answer.

use async_trait::async_trait;
use clap::{Args, Subcommand};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Time;
use super::dispatcher::{Actor, Answer, Role};
use super::memory::USUAL_HITS;

pub const USUAL_NAMESPACE: &str = "default";
/// How many keys or entries one answer lists.
pub const PAGE: u32 = 50;

/// The shared memory, as one agent reaches it.
#[async_trait]
pub trait SharedMemory: Send + Sync {
    /// What is written bears the name of the `person` who gave the command, or else the agent's.
    async fn carry_out(&self, person: Option<&Actor>, command: SharedCommand) -> Answer;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Subcommand)]
#[serde(rename_all = "snake_case")]
pub enum SharedCommand {
    /// The namespaces, and the keys of one
    Keys {
        #[arg(long, default_value = USUAL_NAMESPACE)]
        namespace: String,
        /// Leave out this many
        #[arg(long, default_value_t)]
        #[serde(default)]
        skip: u32,
    },
    /// A key's value and version
    Get(Slot),
    /// Write a key
    Set {
        #[command(flatten)]
        slot: Slot,
        /// JSON, or else text
        #[arg(allow_hyphen_values = true)]
        value: String,
        /// A length of time such as 10m, or an RFC 3339 time [default: never]
        #[arg(long)]
        expires: Option<String>,
        /// Only if the key has this version; 0 means only if it is not set
        #[arg(long, value_name = "N")]
        if_version: Option<u32>,
    },
    /// Delete a key
    Delete {
        #[command(flatten)]
        slot: Slot,
        /// Only if the key has this version
        #[arg(long, value_name = "N")]
        if_version: Option<u32>,
    },
    /// The knowledge base, newest first
    Knowledge {
        /// Leave out this many
        #[arg(long, default_value_t)]
        #[serde(default)]
        skip: u32,
    },
    /// Search the knowledge base
    Search {
        /// Plain words
        text: String,
        /// How many entries
        #[arg(short, default_value_t = USUAL_HITS)]
        k: usize,
    },
    /// Add to the knowledge base
    Learn {
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Where it is from
        #[arg(long, default_value = "")]
        #[serde(default)]
        source: String,
    },
    /// Delete an entry of the knowledge base
    Forget { id: i64 },
}

impl SharedCommand {
    pub fn needs(&self) -> Role {
        match self {
            Self::Keys { .. } | Self::Get(_) | Self::Knowledge { .. } | Self::Search { .. } => Role::Viewer,
            Self::Set { .. } | Self::Delete { .. } | Self::Learn { .. } | Self::Forget { .. } => Role::Operator,
        }
    }

    pub fn acts(&self) -> bool {
        self.needs() > Role::Viewer
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, Args)]
pub struct Slot {
    pub key: String,
    #[arg(long, default_value = USUAL_NAMESPACE)]
    pub namespace: String,
}

impl std::fmt::Display for Slot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.key)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SharedKey {
    #[serde(flatten)]
    pub slot: Slot,
    pub value: Value,
    /// Rises with each write, and goes on after a deletion or an expiry.
    pub version: u32,
    pub expires: Option<Time>,
    pub author: String,
    pub updated: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SharedKeys {
    pub namespaces: Vec<String>,
    /// One page, in the order of their names.
    pub keys: Vec<SharedKey>,
    /// The `skip` of the next page, if there is one.
    pub next: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lesson {
    pub id: i64,
    /// In a search, a long entry is cut to the passage that matches.
    pub text: String,
    pub author: String,
    pub source: String,
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Knowledge {
    pub entries: Vec<Lesson>,
    /// The `skip` of the next page, if there is one.
    pub next: Option<u32>,
}

impl std::fmt::Display for SharedKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} = {} (version {}, by {}", self.slot, self.value, self.version, self.author)?;
        self.expires.map_or(Ok(()), |end| write!(f, ", until {}", end.format("%F %T UTC")))?;
        f.write_str(")")
    }
}

impl std::fmt::Display for Lesson {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let source = if self.source.is_empty() { String::new() } else { format!(", from {}", self.source) };
        write!(f, "Entry {}, by {} on {}{source}:\n{}", self.id, self.author, self.at.date_naive(), self.text)
    }
}
