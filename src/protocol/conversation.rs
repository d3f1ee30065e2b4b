//! Talking with the owner: the commands and their answers.

use clap::Subcommand;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::chat::Message;
use super::run::Outcome;
use super::view::{Receipt, StepView};
use super::{ConversationId, RunId, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Chat {
    pub message: String,
    /// Without one, a new conversation begins.
    #[serde(default)]
    pub conversation: Option<ConversationId>,
    #[serde(default)]
    pub attachments: Vec<Upload>,
    /// Earlier turns that the caller keeps itself. With these, no conversation is stored.
    #[serde(default)]
    #[schemars(skip)]
    pub history: Option<Vec<Message>>,
    /// Replaces `security.permission_level`.
    #[serde(default)]
    #[schemars(range(min = 1, max = 3))]
    pub level: Option<u8>,
    /// False answers at once, with the run's number.
    #[serde(default = "yes")]
    pub wait: bool,
}

fn yes() -> bool {
    true
}

/// A file that comes with a message. It is saved under `uploads/` in the workspace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Upload {
    pub name: String,
    pub base64: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Chatted {
    pub run: RunId,
    pub conversation: Option<ConversationId>,
    pub outcome: Outcome,
    /// The answer; or why there is none, or none yet.
    pub reply: String,
    pub receipt: Receipt,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Subcommand)]
#[serde(rename_all = "snake_case")]
pub enum ConversationCommand {
    /// The stored conversations, latest first
    List {
        #[arg(short = 'n', long, default_value_t = 100)]
        limit: u32,
    },
    /// One conversation, with a receipt for each reply
    Show {
        id: ConversationId,
        /// Only this many of the latest turns
        #[arg(short = 'n', long)]
        limit: Option<u32>,
    },
    Rename {
        id: ConversationId,
        title: String,
    },
    /// Delete what was said; what its runs did to files can still be undone
    Delete {
        id: ConversationId,
    },
    /// Copy a conversation, to go on differently
    Branch {
        id: ConversationId,
        /// The last turn to keep [default: all]
        #[arg(long)]
        turn: Option<i64>,
    },
    /// Have the model sum up the earlier turns; they stay stored
    Compact {
        id: ConversationId,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Conversation {
    pub id: ConversationId,
    pub title: String,
    pub updated: Time,
    /// What the model gets in place of the turns up to `summed_up_to`.
    pub summary: String,
    pub summed_up_to: i64,
}

/// One message of the owner's, and the reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    pub id: i64,
    /// 0 for a message that the agent sent unasked.
    pub run: RunId,
    pub at: Time,
    pub message: String,
    /// Their paths in the workspace.
    pub attachments: Vec<String>,
    pub outcome: Outcome,
    pub reply: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TurnView {
    #[serde(flatten)]
    pub turn: Turn,
    pub reasoning: String,
    pub steps: Vec<StepView>,
    pub receipt: Receipt,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Transcript {
    #[serde(flatten)]
    pub conversation: Conversation,
    pub turns: Vec<TurnView>,
}
