//! The role that each command needs. There is no catch-all below admin, so a new command must say.

use super::channel::ChannelCommand;
use super::command::{AgendaCommand, Command, ToolCommand};
use super::conversation::ConversationCommand;
use super::desk::DeskCommand;
use super::dispatcher::Role::{self, Admin, Operator, Viewer};
use super::memory::MemoryCommand;
use super::models::ModelCommand;
use super::people::UserCommand;
use super::plugins::PluginCommand;
use super::skills::SkillCommand;
use super::voice::VoiceCommand;
use super::workflow::WorkflowCommand;

impl Command {
    /// A viewer reads. An operator starts and stops work, within the rights that the agent has. Whatever widens those
    /// rights, changes its standing orders or could yield a secret is for an admin.
    pub fn needs(&self) -> Role {
        match self {
            Self::Status | Self::Soul { .. } | Self::Runs { .. } | Self::Why { .. } => Viewer,
            Self::Approvals | Self::Grants | Self::Messages { .. } | Self::Check { model: false } => Viewer,
            Self::Chat(chat) if chat.level > Some(1) => Admin,
            Self::Check { model: true } | Self::Tick | Self::Chat(_) => Operator,
            Self::Undo { .. } | Self::Cancel { .. } | Self::Deny { .. } | Self::Revoke { .. } => Operator,
            // Any other level may be above the one in the settings.
            Self::Ask { level: None | Some(1), .. } => Operator,
            Self::Ask { .. } | Self::Approve { .. } | Self::Answer { .. } | Self::Webhook { .. } => Admin,
            Self::Agenda(AgendaCommand::List | AgendaCommand::Next { .. }) => Viewer,
            Self::Agenda(AgendaCommand::Run { .. }) => Operator,
            Self::Skill(SkillCommand::List) => Viewer,
            Self::Skill(SkillCommand::Run { .. } | SkillCommand::Search { .. }) => Operator,
            Self::Skill(SkillCommand::Add { .. } | SkillCommand::Remove { .. }) => Admin,
            Self::Plugin(command) => command.needs(),
            Self::User(UserCommand::ChangePassword { .. }) => Viewer,
            Self::User(_) | Self::Key(_) | Self::Audit(_) => Admin,
            Self::Memory(MemoryCommand::Search { .. }) => Viewer,
            Self::Memory(MemoryCommand::Reindex) => Operator,
            Self::Model(ModelCommand::List) => Viewer,
            Self::Model(ModelCommand::Use { .. } | ModelCommand::Pull { .. }) => Admin,
            Self::Channel(ChannelCommand::List) => Viewer,
            Self::Channel(ChannelCommand::Add { .. } | ChannelCommand::Remove { .. }) => Admin,
            Self::Tool(ToolCommand::List) => Viewer,
            Self::Tool(ToolCommand::Call { .. }) => Operator,
            Self::Conversation(command) => command.needs(),
            Self::Desk(command) => command.needs(),
            Self::Fleet(command) => command.needs(),
            Self::Shared(command) => command.needs(),
            Self::To { command, .. } => command.needs(),
            Self::Vitals => Viewer,
            Self::Assign(_) | Self::Withdraw { .. } => Operator,
            Self::Voice(command) => command.needs(),
            Self::Workflow(command) => command.needs(),
        }
    }
}

impl ConversationCommand {
    fn needs(&self) -> Role {
        match self {
            Self::List { .. } | Self::Show { .. } => Viewer,
            Self::Rename { .. } | Self::Delete { .. } | Self::Branch { .. } | Self::Compact { .. } => Operator,
        }
    }
}

impl VoiceCommand {
    fn needs(&self) -> Role {
        match self {
            Self::Persona | Self::Greeting | Self::History { .. } => Viewer,
            Self::Transcribe { .. } | Self::Speak { .. } | Self::Talk { .. } | Self::Clear => Operator,
            // The personality goes into the owner's runs too.
            Self::Configure(_) => Admin,
        }
    }
}

impl PluginCommand {
    fn needs(&self) -> Role {
        match self {
            Self::List => Viewer,
            Self::Check { .. } => Operator,
            Self::Add { .. } | Self::Set { .. } | Self::Enable { .. } | Self::Disable { .. } | Self::Remove { .. } => {
                Admin
            }
        }
    }
}

impl WorkflowCommand {
    fn needs(&self) -> Role {
        match self {
            Self::List | Self::Show { .. } | Self::Open { .. } | Self::Validate { .. } => Viewer,
            Self::Run { start, .. } if matches!(start.level, None | Some(1)) => Operator,
            Self::Run { .. } | Self::Save { .. } => Admin,
        }
    }
}

impl DeskCommand {
    fn needs(&self) -> Role {
        match self {
            Self::Overview | Self::Feed | Self::Agendas { .. } | Self::AgendaNames | Self::Runs { .. } => Viewer,
            Self::Requests | Self::Usage | Self::Embedding | Self::Project | Self::Workpapers { .. } => Viewer,
            Self::Identity { .. } | Self::Folder { .. } | Self::Preview { .. } | Self::Picture { .. } => Viewer,
            Self::Prompts { .. } | Self::Log { .. } => Viewer,
            Self::Pause { .. } => Operator,
            Self::Save { .. } => Admin,
        }
    }
}
