//! What the daemon and the embedded engine say to each other, one JSON value a line.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::voice::Audio;

/// Models are trained on windows whose cache alone would outgrow most machines, and take hours to fill on a CPU.
const DEFAULT_WINDOW: usize = 8192;

/// The window to use, given what the model was trained on and what the owner asked for.
pub fn window(trained: usize, asked: Option<usize>) -> usize {
    trained.min(asked.unwrap_or(DEFAULT_WINDOW))
}

/// From the daemon. Orders are served one at a time, and each abandons all those before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// Higher than that of every earlier order.
    pub id: u64,
    pub task: Task,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// Answered by [`Event::Described`], without fetching or loading weights.
    Describe { model: String },
    /// Answered by any number of [`Event::Text`], then [`Event::Done`].
    Generate { model: String, job: Job },
    /// Answered by [`Event::Heard`] or [`Event::Unusable`].
    Transcribe(Recording),
    /// Answered by [`Event::Spoken`] or [`Event::Unusable`].
    Speak(Script),
    /// Only abandons, and is not answered.
    Rest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub turns: Vec<Turn>,
    pub schema: Option<Value>,
    pub temperature: f64,
    pub max_tokens: usize,
    /// What the owner asked for: see [`window`].
    pub window: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    pub model: String,
    pub audio: Audio,
    /// Without one, the model tells it.
    pub language: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Script {
    pub voice: String,
    pub text: String,
    /// Against the voice's own pace.
    pub rate: f64,
    /// The `espeak-ng` program, if it is installed.
    pub espeak: Option<PathBuf>,
}

/// A message, under the names that chat templates use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    pub role: Role,
    pub content: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    System,
    User,
    Assistant,
}

/// From the engine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Update {
    /// The order that this is about.
    pub id: u64,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A long step begins, and the owner should know why.
    Notice(String),
    /// How far that step has come, in bytes.
    Progress {
        done: u64,
        total: u64,
    },
    /// Work goes on, with nothing to show.
    Alive,
    Text(String),
    Described {
        window: usize,
    },
    Done(Tally),
    Heard(String),
    Spoken(Audio),
    /// The fault lies in the audio or the text, and not in the model.
    Unusable(String),
    Failed(Failure),
}

/// What a reply took, in tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub input: usize,
    /// How much of `input` was remembered from earlier requests.
    pub cached: usize,
    pub output: usize,
    pub cut_off: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Overflow(String),
    #[error("{0}")]
    Refused(String),
}
