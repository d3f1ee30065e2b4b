//! The one set of commands, for every face. The comments are the command line's help.

use clap::{Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};

use super::RunId;
use super::channel::ChannelCommand;
use super::conversation::{Chat, ConversationCommand};
use super::models::ModelCommand;
use super::people::{AuditQuery, KeyCommand, UserCommand};
use super::plugins::PluginCommand;
use super::skills::SkillCommand;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Subcommand)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Validate the settings, the identity files, the skills and the workflows
    Check {
        /// Also send the model a short request
        #[arg(long)]
        model: bool,
    },
    /// One heartbeat: work off what is due, then exit
    Tick,
    /// One run without history; prints the answer
    Ask {
        text: String,
        /// The permission level: 1 reads, 2 writes, 3 reaches outside
        #[arg(long, value_parser = clap::value_parser!(u8).range(1..=3))]
        level: Option<u8>,
    },
    /// A message in a conversation
    #[command(skip)]
    Chat(Chat),
    /// List, read, rename, delete, branch and compact conversations
    #[command(subcommand)]
    Conversation(ConversationCommand),
    /// A webhook whose secret has been checked. `delivery` is the sender's id for it
    #[command(skip)]
    Webhook { name: String, body: String, delivery: Option<String> },
    /// Health, problems and the state of each agenda
    Status,
    /// The identity that an agenda's runs get
    Soul {
        /// Default: the owner's chat
        #[arg(long)]
        agenda: Option<String>,
    },
    /// List, forecast, run and rehearse agendas
    #[command(subcommand)]
    Agenda(AgendaCommand),
    /// Past and present runs, newest first
    Runs {
        /// Only this agenda's
        #[arg(long)]
        agenda: Option<String>,
        /// How many [default: 50, or all with --json]
        #[arg(short = 'n', long)]
        limit: Option<u32>,
    },
    /// One run in full: why it woke, its steps, diffs and cost
    Why { run: RunId },
    /// Restore every file that a run changed
    Undo {
        run: RunId,
        /// Even if a file was edited since
        #[arg(long)]
        force: bool,
    },
    /// Stop a run
    Cancel { run: RunId },
    /// The calls and questions that wait for you
    Approvals,
    /// Let a waiting call go ahead
    Approve {
        id: i64,
        /// How long the permission lasts
        #[arg(long = "for", value_enum, default_value_t)]
        #[serde(default)]
        span: Span,
    },
    /// Refuse a waiting call or question
    Deny { id: i64 },
    /// Answer a question that a run asked
    Answer { id: i64, text: String },
    /// The lasting permissions that you gave
    Grants,
    /// Withdraw a lasting permission
    Revoke { id: i64 },
    /// What the agent has told you, newest first
    Messages {
        #[arg(short = 'n', long, default_value_t = 50)]
        limit: u32,
    },
    /// List, run, find, add and remove skills
    #[command(subcommand)]
    Skill(SkillCommand),
    /// List, run and follow workflows
    #[command(subcommand)]
    Workflow(super::workflow::WorkflowCommand),
    /// Search long-term memory, or rebuild its index
    #[command(subcommand)]
    Memory(super::memory::MemoryCommand),
    /// List, switch and download models
    #[command(subcommand)]
    Model(ModelCommand),
    /// Talk to the agent on Telegram, Discord or Slack
    #[command(subcommand)]
    Channel(ChannelCommand),
    /// List or call tools
    #[command(subcommand)]
    Tool(ToolCommand),
    /// Review, install, switch and remove plugins
    #[command(subcommand)]
    Plugin(PluginCommand),
    /// Who can sign in to the dashboard, and in which role
    #[command(subcommand)]
    User(UserCommand),
    /// Keys for programs that call the API
    #[command(subcommand)]
    Key(KeyCommand),
    /// Who did what and who was refused, newest first
    Audit(AuditQuery),
    #[command(skip)]
    Desk(super::desk::DeskCommand),
    /// Spawn and run other agents, and give them tasks
    #[command(subcommand)]
    Fleet(super::fleet::FleetCommand),
    /// The keys and the knowledge base that a fleet's agents share
    #[command(subcommand)]
    Shared(super::shared::SharedCommand),
    /// A command for one of the hub's agents
    #[command(skip)]
    To { agent: String, command: Box<Command> },
    /// What a hub shows on this agent's card
    #[command(skip)]
    Vitals,
    /// Starts a run unless the key has one, and tells at once how that run stands
    #[command(skip)]
    Assign(super::team::Assignment),
    /// Cancels the run of an assignment, if there is one
    #[command(skip)]
    Withdraw { key: String },
    #[command(skip)]
    Voice(super::voice::VoiceCommand),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Subcommand)]
#[serde(rename_all = "snake_case")]
pub enum AgendaCommand {
    /// Each agenda's state, what will wake it next, and its forecast cost
    List,
    /// An agenda's next clock times
    Next {
        name: String,
        /// Count from this RFC 3339 time instead of now
        #[arg(long)]
        from: Option<String>,
        #[arg(short = 'n', default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..=10_000))]
        count: u16,
    },
    /// Run an agenda now, whatever the gate says
    Run {
        name: String,
        /// Rehearse: reads are real, effects are only shown
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Subcommand)]
#[serde(rename_all = "snake_case")]
pub enum ToolCommand {
    /// Every tool, with its group and level
    List,
    /// Make one call under an agenda's policy
    Call {
        name: String,
        /// The arguments, as a JSON object
        #[arg(default_value = "{}", value_name = "JSON", value_parser = json_object)]
        args: serde_json::Value,
        /// Default: the owner's chat
        #[arg(long)]
        agenda: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Span {
    /// This call, with these arguments
    #[default]
    Once,
    /// This tool, until the task is done
    Task,
    /// This tool, in this agenda, until revoked
    Always,
}

fn json_object(text: &str) -> Result<serde_json::Value, serde_json::Error> {
    serde_json::from_str(text).map(serde_json::Value::Object)
}

impl Command {
    /// The same for one of the hub's agents, unless only a hub has it.
    pub fn to(self, agent: &str) -> Self {
        match self {
            Self::Fleet(_) | Self::To { .. } | Self::User(_) | Self::Key(_) | Self::Audit(_) => self,
            _ => Self::To { agent: agent.into(), command: self.into() },
        }
    }

    /// It acts, but outside the home: it needs neither the lock nor the daemon, and can show its progress.
    pub fn downloads(&self) -> bool {
        matches!(self, Self::Model(ModelCommand::Pull { .. }))
    }

    /// It may change something, so it needs the home's lock.
    pub fn acts(&self) -> bool {
        match self {
            Self::Desk(command) => return command.acts(),
            Self::Workflow(command) => return command.acts(),
            Self::Fleet(command) => return command.acts(),
            Self::Shared(command) => return command.acts(),
            Self::To { command, .. } => return command.acts(),
            _ => {}
        }
        if let Self::Voice(command) = self {
            return command.acts();
        }
        !matches!(
            self,
            Self::Check { .. }
                | Self::Status
                | Self::Vitals
                | Self::Conversation(ConversationCommand::List { .. } | ConversationCommand::Show { .. })
                | Self::Soul { .. }
                | Self::Agenda(AgendaCommand::List | AgendaCommand::Next { .. })
                | Self::Runs { .. }
                | Self::Why { .. }
                | Self::Approvals
                | Self::Grants
                | Self::Channel(ChannelCommand::List)
                | Self::Model(ModelCommand::List)
                | Self::Skill(SkillCommand::List | SkillCommand::Search { .. })
                | Self::Plugin(PluginCommand::List)
                | Self::User(UserCommand::List)
                | Self::Key(KeyCommand::List)
                | Self::Audit(_)
                | Self::Memory(_)
                | Self::Messages { .. }
                | Self::Tool(ToolCommand::List)
        )
    }
}
