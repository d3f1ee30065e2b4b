//! The chat's commands.

use clap::ValueEnum;

use super::{Session, turn, unexpected};
use crate::cli::theme::{Ink, Theme};
use crate::protocol::ConversationId;
use crate::protocol::command::{Command, ToolCommand};
use crate::protocol::conversation::{ConversationCommand, Transcript, TurnView};
use crate::protocol::memory::MemoryCommand;
use crate::protocol::models::ModelCommand;
use crate::protocol::skills::SkillCommand;
use crate::protocol::text::near_miss;
use crate::protocol::view::{Failure, Response};

const COMMANDS: [(&str, &str, &str); 13] = [
    ("/help", "", "this list"),
    ("/new", "", "begin a new conversation"),
    ("/resume", "[ID]", "list conversations, or go on with one"),
    ("/branch", "[TURN]", "go on in a copy of this one, up to that turn"),
    ("/compress", "", "have the model sum up the earlier turns"),
    ("/model", "[NAME]", "list the models, or switch for good"),
    ("/skills", "", "list the skills"),
    ("/tools", "", "list the tools"),
    ("/memory", "WORDS", "search long-term memory"),
    ("/undo", "[RUN] [--force]", "restore the files that the last reply changed"),
    ("/why", "[RUN]", "the steps and diffs of the last reply"),
    ("/theme", "[NAME]", "terminal, dark, light or plain"),
    ("/exit", "", "leave; so does Ctrl-D"),
];
const KEYS: &str = "Ctrl-C cancels a reply. Up and Ctrl-R find earlier lines.\n\
    Tab completes a command. A line that ends in \\ goes on.";
/// How many turns are shown again, and how many are searched for one to undo.
const REPLAYED: u32 = 3;
const SEARCHED: u32 = 100;

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    COMMANDS.iter().map(|(name, ..)| *name)
}

/// A command's name and the rest. A path such as `/etc/hosts` starts a message instead.
pub fn split(line: &str) -> Option<(String, &str)> {
    let (name, rest) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
    name.strip_prefix('/')?.chars().all(char::is_alphabetic).then(|| (name.to_lowercase(), rest.trim()))
}

fn number(text: &str) -> Result<Option<i64>, Failure> {
    let wrong = |_| Failure::wrong_call(format!("\"{text}\" is not a number; /help shows what each command takes"));
    (!text.is_empty()).then(|| text.trim_start_matches('#').parse().map_err(wrong)).transpose()
}

impl Session {
    pub(super) async fn slash(&mut self, name: &str, rest: &str) -> Result<(), Failure> {
        let command = match (name, rest) {
            ("/help" | "/", _) => {
                let rows = COMMANDS.map(|(name, takes, does)| format!("{:<23}{does}\n", format!("{name} {takes}")));
                return self.tell(format!("{}\n{KEYS}", rows.concat()));
            }
            ("/new", "") => {
                self.conversation = None;
                return self.tell("Your next message begins a new conversation.".into());
            }
            ("/resume", "") => Command::Conversation(ConversationCommand::List { limit: 20 }),
            ("/resume", id) => return self.resume(number(id)?).await,
            ("/branch", turn) => return self.branch(number(turn)?).await,
            ("/compress", "") => Command::Conversation(ConversationCommand::Compact { id: self.current()? }),
            ("/model", "") => Command::Model(ModelCommand::List),
            ("/model", name) => Command::Model(ModelCommand::Use { name: name.into(), backend: None }),
            ("/skills", "") => Command::Skill(SkillCommand::List),
            ("/tools", "") => Command::Tool(ToolCommand::List),
            ("/memory", "") => return Err(Failure::wrong_call("say what to search for, as in /memory dentist")),
            ("/memory", text) => Command::Memory(MemoryCommand::Search { text: text.into(), k: 5, chats: false }),
            ("/undo", rest) => return self.undo(rest).await,
            ("/why", run) => Command::Why { run: self.run_or_last(run, "there is no reply yet", |_| true).await? },
            ("/theme", name) => return self.switch_theme(name),
            _ if names().any(|known| known == name) => {
                return Err(Failure::wrong_call(format!("{name} takes nothing after it")));
            }
            _ => {
                let hint = near_miss(name, names(), 2)
                    .map_or("/help lists them".into(), |near| format!("Did you mean {near}?"));
                return Err(Failure::wrong_call(format!("{name} is not a command. {hint}")));
            }
        };
        let response = self.link.send(command).await?;
        self.print(response);
        Ok(())
    }

    fn tell(&mut self, message: String) -> Result<(), Failure> {
        self.print(Response::Done { message });
        Ok(())
    }

    fn current(&self) -> Result<ConversationId, Failure> {
        self.conversation.ok_or_else(|| Failure::new("nothing has been said yet; /resume lists earlier conversations"))
    }

    async fn transcript(&self, command: ConversationCommand) -> Result<Transcript, Failure> {
        match self.link.send(Command::Conversation(command)).await? {
            Response::Transcript(transcript) => Ok(transcript),
            _ => Err(unexpected()),
        }
    }

    /// Without an id, the latest.
    pub(super) async fn resume(&mut self, id: Option<ConversationId>) -> Result<(), Failure> {
        let id = match id {
            Some(id) => id,
            None => match self.link.send(Command::Conversation(ConversationCommand::List { limit: 1 })).await? {
                Response::Conversations(list) if !list.is_empty() => list[0].id,
                _ => return Err(Failure::new("there is no conversation to go on with yet")),
            },
        };
        let Transcript { conversation, turns } =
            self.transcript(ConversationCommand::Show { id, limit: Some(REPLAYED) }).await?;
        self.conversation = Some(id);
        self.screen.note(Some(Ink::Accent), &format!("Conversation {id}: {}", conversation.title));
        let draws = self.screen.draws;
        for TurnView { turn, receipt, .. } in turns.iter().filter(|_| draws) {
            self.screen.note(Some(Ink::Accent), &format!("\n› {}\n\n", turn.message));
            self.screen.reply(&turn.reply);
            self.screen.note(None, &format!("turn {} · {}", turn.id, turn::footer(turn.run, turn.outcome, receipt)));
        }
        Ok(())
    }

    async fn branch(&mut self, turn: Option<i64>) -> Result<(), Failure> {
        let id = self.current()?;
        let Transcript { conversation, turns } = self.transcript(ConversationCommand::Branch { id, turn }).await?;
        self.conversation = Some(conversation.id);
        let (copy, turns) = (conversation.id, turns.len());
        self.tell(format!("This is now conversation {copy}, with {turns} of the turns. /resume {id} goes back."))
    }

    async fn run_or_last(&self, given: &str, none: &str, fits: impl Fn(&TurnView) -> bool) -> Result<i64, Failure> {
        if let Some(run) = number(given)? {
            return Ok(run);
        }
        let all = self.transcript(ConversationCommand::Show { id: self.current()?, limit: Some(SEARCHED) }).await?;
        all.turns.iter().rfind(|turn| fits(turn)).map(|found| found.turn.run).ok_or_else(|| Failure::new(none))
    }

    async fn undo(&mut self, words: &str) -> Result<(), Failure> {
        let fits = |one: &TurnView| !one.receipt.changed.is_empty() && !self.undone.contains(&one.turn.run);
        let none = "no reply in this conversation has a change left to undo";
        let run = self.run_or_last(words.replace("--force", "").trim(), none, fits).await?;
        match self.link.send(Command::Undo { run, force: words.contains("--force") }).await? {
            Response::Answered(why) if !why.run.outcome.is_success() => return Err(Failure::new(why.run.summary)),
            response => self.print(response),
        }
        self.undone.push(run);
        Ok(())
    }

    fn switch_theme(&mut self, name: &str) -> Result<(), Failure> {
        if !name.is_empty() {
            let wrong = |_| Failure::wrong_call(format!("\"{name}\" is not a theme: terminal, dark, light or plain"));
            self.screen.theme = Theme::from_str(name, true).map_err(wrong)?.unless_refused(&self.link.client.env);
        }
        self.tell(format!("The theme is {}. MANTISCLAW_THEME sets it for good, and NO_COLOR wins.", self.screen.theme))
    }
}
