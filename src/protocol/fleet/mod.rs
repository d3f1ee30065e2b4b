//! Many agents under one hub: its commands. The comments are the command line's help.

mod view;

use std::io::Read;
use std::sync::Arc;

use async_trait::async_trait;
use clap::{Args, Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};

pub use self::view::*;
use super::dispatcher::{Actor, Answer, Dispatcher, Role};
use super::remote::RemoteCommand;
use super::text::decode;
use super::view::Failure;

/// What the hub's own agent is called among the others.
pub const HUB: &str = "hub";
/// The mention that picks every agent that is not stopped.
pub const ALL: &str = "all";
pub const TEMPLATE_BYTES: usize = 4 << 20;

/// The hub, as its own agent and the faces reach it.
#[async_trait]
pub trait Fleet: Send + Sync {
    async fn obey(self: Arc<Self>, actor: &Actor, command: FleetCommand) -> Answer;

    fn reach(self: Arc<Self>, agent: &str) -> Result<Arc<dyn Dispatcher>, Failure>;

    fn size(&self) -> usize;

    /// Of a local agent's webhook.
    fn hook_secret(&self, agent: &str, hook: &str) -> Option<String>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Subcommand)]
#[serde(rename_all = "snake_case")]
pub enum FleetCommand {
    /// Make agents/NAME/, a home with an empty agenda that inherits this one's model settings
    Spawn {
        name: String,
        #[arg(long)]
        template: Option<String>,
    },
    /// Each agent's state, model and cost
    List,
    /// One screenful of the agents whose name or state holds `find`
    #[command(skip)]
    Board { find: String, skip: usize },
    /// Start a stopped agent, or try a held one again
    Start { name: String },
    /// Stop an agent until it is started again; its unfinished runs resume then
    Stop { name: String },
    /// Stop an agent and start it again
    Restart { name: String },
    /// Stop an agent and move its home to agents/.deleted/; or void a remote agent's key
    Delete { name: String },
    /// The deleted agents, latest first
    Deleted,
    /// Bring back a deleted agent, by its name or its folder in agents/.deleted/
    Restore { name: String },
    /// The agendas of all agents
    Agendas,
    /// Give a task to the agents that the text mentions, as @name or @all; with none, the hub answers
    Task {
        text: String,
        /// Do not wait for the answers
        #[arg(long)]
        #[serde(default)]
        detach: bool,
    },
    /// Past and present tasks, newest first
    Tasks {
        #[arg(short = 'n', long, default_value_t = 50)]
        limit: u32,
        /// Only those older than this task
        #[arg(long, value_name = "ID")]
        before: Option<i64>,
    },
    /// One task, with every answer
    Show { id: i64 },
    /// Stop a task at all its agents
    Cancel { id: i64 },
    /// Let one agent's delegates and workflow steps name another; the hub's own name is "hub"
    Allow {
        from: String,
        to: String,
        #[arg(long, value_enum, default_value_t)]
        #[serde(default)]
        may: Rights,
    },
    /// Withdraw what one agent may ask of another
    Forbid { from: String, to: String },
    /// Who may delegate to whom, and who may query whom
    Permissions,
    /// What agents asked of each other, newest first
    Delegations {
        #[arg(short = 'n', long, default_value_t = 50)]
        limit: u32,
    },
    /// What new agents can be made from
    #[command(subcommand)]
    Template(TemplateCommand),
    #[command(flatten)]
    Remote(RemoteCommand),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Rights {
    /// Have work done, and read the answer
    #[default]
    Both,
    /// Have work done, and learn only how it ended
    Delegate,
    /// Ask, and read the answer; the other agent only reads
    Query,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Subcommand)]
#[serde(rename_all = "snake_case")]
pub enum TemplateCommand {
    /// Every template
    List,
    /// Make a template, or change what is given of one
    Save(Draft),
    /// Print a template as JSON; it holds no secret
    Export { name: String },
    /// Add a template that was exported
    Import {
        #[arg(value_name = "FILE", value_parser = file_text)]
        json: String,
        /// Call it this instead
        #[arg(long)]
        name: Option<String>,
    },
    /// Remove a template; the agents made from it stay
    Remove { name: String },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Args)]
#[serde(default)]
pub struct Draft {
    pub name: String,
    /// Start from this local agent's prompt, model, agendas, skills and workflows
    #[arg(long, value_name = "AGENT")]
    pub from: Option<String>,
    #[arg(long)]
    pub description: Option<String>,
    /// Who the agent is: the text of its base.md
    #[arg(long)]
    pub prompt: Option<String>,
    /// Default: the hub's
    #[arg(long)]
    pub backend: Option<String>,
    /// Default: the hub's
    #[arg(long)]
    pub model: Option<String>,
}

fn file_text(path: &str) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(TEMPLATE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > TEMPLATE_BYTES {
        return Err(std::io::Error::other("a template may have 4 MB at most"));
    }
    Ok(decode(&bytes).0.into())
}

impl FleetCommand {
    pub fn needs(&self) -> Role {
        use TemplateCommand as T;
        match self {
            Self::List | Self::Board { .. } | Self::Deleted | Self::Agendas | Self::Tasks { .. } => Role::Viewer,
            Self::Show { .. } | Self::Permissions | Self::Delegations { .. } => Role::Viewer,
            Self::Template(T::List | T::Export { .. }) => Role::Viewer,
            Self::Spawn { .. } | Self::Start { .. } | Self::Stop { .. } | Self::Restart { .. } => Role::Operator,
            Self::Task { .. } | Self::Cancel { .. } | Self::Forbid { .. } => Role::Operator,
            Self::Delete { .. } | Self::Restore { .. } | Self::Allow { .. } => Role::Admin,
            Self::Template(T::Save(_) | T::Import { .. } | T::Remove { .. }) => Role::Admin,
            Self::Remote(command) => command.needs(),
        }
    }

    pub fn acts(&self) -> bool {
        self.needs() > Role::Viewer
    }
}
