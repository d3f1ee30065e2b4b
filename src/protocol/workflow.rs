//! The `workflow` commands and what they answer.

use clap::{Args, Subcommand};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::run::Outcome;
use super::{Problem, RunId, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Subcommand)]
#[serde(rename_all = "snake_case")]
pub enum WorkflowCommand {
    /// Every workflow, with its state and what is wrong with it
    List,
    /// Run a workflow, and print how each step ended
    Run {
        name: String,
        #[command(flatten)]
        #[serde(flatten)]
        start: Start,
    },
    /// A workflow's run as it stands: each step's status, input, output and cost
    Show { run: RunId },
    /// A workflow's file, for the editor; or a beginning for it, if there is none
    #[command(skip)]
    Open { file: String },
    /// What would be wrong with the file if it held this text
    #[command(skip)]
    Validate { file: String, text: String },
    /// Writes only over the `version` that the edit started from
    #[command(skip)]
    Save { file: String, text: String, version: String },
}

impl WorkflowCommand {
    pub fn acts(&self) -> bool {
        matches!(self, Self::Run { .. } | Self::Save { .. })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, Args)]
#[serde(default)]
pub struct Start {
    /// The text for {{ input }}. A JSON object also fills the named inputs
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    #[serde(deserialize_with = "text_or_json")]
    pub input: String,
    /// A named input
    #[arg(long, value_name = "K=V", value_parser = super::skills::pair)]
    pub set: Vec<(String, String)>,
    /// Run with this agenda's rights [default: the owner's chat]
    #[arg(long)]
    pub agenda: Option<String>,
    /// The permission level: 1 reads, 2 writes, 3 reaches outside
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=3))]
    pub level: Option<u8>,
    /// Rehearse: reads are real, effects are only shown
    #[arg(long)]
    pub dry_run: bool,
    /// Answer at once, and leave the run to the daemon
    #[arg(long)]
    pub detach: bool,
}

fn text_or_json<'de, D: serde::Deserializer<'de>>(given: D) -> Result<String, D::Error> {
    serde_json::Value::deserialize(given).map(|value| plain(&value))
}

/// A text as it is, nothing for null, and anything else as JSON.
pub fn plain(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, String::from)
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Stage {
    /// It can only be rehearsed.
    Draft,
    #[default]
    Active,
    Archived,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkflowView {
    pub name: String,
    pub description: String,
    pub status: Stage,
    /// The first fault, with its file and line.
    pub problem: Option<String>,
    /// Its name in the workflows folder.
    pub file: String,
    pub steps: usize,
    pub inputs: Vec<String>,
    /// The latest, newest first.
    pub runs: Vec<PastRun>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PastRun {
    pub id: RunId,
    pub outcome: Outcome,
    pub started: Time,
}

/// A workflow's text, and what comes of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sheet {
    pub file: String,
    pub text: String,
    pub version: String,
    pub problems: Vec<Problem>,
    /// Empty unless they make a graph.
    pub steps: Vec<Node>,
    /// The other agents that a step may name.
    pub agents: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Flow {
    pub run: RunId,
    /// The run at the top, which is another if an agenda or a tool call started this one.
    pub root: RunId,
    pub workflow: String,
    pub outcome: Outcome,
    /// The last done step's.
    pub output: String,
    /// Why it stopped, or what it waits for.
    pub reason: Option<String>,
    pub input: String,
    pub rehearsal: bool,
    pub tokens: u64,
    pub cost: Option<f64>,
    /// Each comes after those that it waits for.
    pub steps: Vec<Node>,
}

/// A step, and how far it has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Node {
    pub name: String,
    pub status: Status,
    /// Of a step that failed, the cause.
    pub output: String,
    pub verdict: Option<String>,
    /// Its prompt or arguments, filled in.
    pub input: String,
    /// Why it was skipped, or what it waits for.
    pub note: Option<String>,
    /// Its agent or tool.
    pub by: Option<String>,
    pub after: Vec<String>,
    /// The step to which it can send the work back.
    pub back: Option<String>,
    /// One for each try and round. The tokens and cost are those of all.
    pub runs: Vec<RunId>,
    pub tokens: u64,
    pub cost: Option<f64>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schemars(rename = "StepStatus")]
pub enum Status {
    #[default]
    Pending,
    Running,
    Waiting,
    Done,
    Skipped,
    Failed,
    Cancelled,
}
