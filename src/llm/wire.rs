//! What every backend implements.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use crate::protocol::chat::{Message, Reply, ToolDef, Usage};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub messages: Vec<Message>,
    pub tools: Vec<ToolDef>,
    /// A JSON schema that the reply's text must fit.
    pub schema: Option<Value>,
    /// Lowers `llm.max_tokens` for this request.
    pub max_tokens: Option<usize>,
    pub hints: Hints,
}

/// What the schema planner narrows a small model's choices by. None of it is sent unless the messages hold it too.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hints {
    /// What may be paths in the task, and its phrases that are times.
    pub paths: Vec<String>,
    pub times: Vec<String>,
    /// The part of the system prompt that only a model with native tools needs.
    pub rules: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub reply: Reply,
    /// None if the server did not say.
    pub usage: Option<Usage>,
    /// Why the reply is of no use, though it has to be paid for.
    pub failure: Option<ModelError>,
}

/// What a backend knows of its model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub model: String,
    /// In tokens, prompt and reply together.
    pub window: usize,
    pub native_tools: bool,
}

/// Sorted by what happens next.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ModelError {
    /// The same request may work later.
    #[error("{cause}")]
    Unavailable { cause: String, retry_after: Option<Duration> },
    /// The model may do better at once. Waiting does not help.
    #[error("the model botched a tool call: {0}")]
    Botched(String),
    /// A shorter request may work.
    #[error("the request does not fit the model's window: {0}")]
    Overflow(String),
    /// The request may work without native tools.
    #[error("the model has no native tools: {0}")]
    NoTools(String),
    /// The request may work without its images.
    #[error("the model takes no images: {0}")]
    NoImages(String),
    /// Asking again will not help.
    #[error("the model refused the request: {0}")]
    Refused(String),
    /// Another key or another backend may work.
    #[error("the model's server refused access: {0}")]
    Denied(String),
    /// The request was not sent.
    #[error("{0}")]
    OverBudget(String),
}

impl ModelError {
    /// Without the words for its kind.
    pub fn cause(&self) -> String {
        std::mem::take(self.clone().cause_mut())
    }

    pub(super) fn cause_mut(&mut self) -> &mut String {
        match self {
            Self::Unavailable { cause, .. } => cause,
            Self::Botched(cause) | Self::Overflow(cause) | Self::NoTools(cause) | Self::NoImages(cause) => cause,
            Self::Refused(cause) | Self::Denied(cause) | Self::OverBudget(cause) => cause,
        }
    }
}

/// Is handed each piece of text as it arrives.
pub type OnText<'a> = &'a (dyn Fn(&str) + Send + Sync);

#[async_trait]
pub trait Wire: Send + Sync {
    async fn profile(&self) -> Result<Profile, ModelError>;

    /// One attempt. Dropping the future abandons the request.
    async fn send(&self, request: &Request, on_text: OnText<'_>) -> Result<Answer, ModelError>;
}
