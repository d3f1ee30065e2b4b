//! The owner's conversations.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::Agent;
use super::dispatch::Answer;
use crate::protocol::chat::{Message, picture_type};
use crate::protocol::conversation::{
    Chat, Chatted, Conversation, ConversationCommand, Transcript, Turn, TurnView, Upload,
};
use crate::protocol::dispatcher::Actor;
use crate::protocol::effect::WHOLE_FILE_LIMIT;
use crate::protocol::run::{Attachment, Cause, Order};
use crate::protocol::text::preview;
use crate::protocol::view::{Failure, Response};
use crate::protocol::{ConversationId, RunId};

const TITLE: usize = 60;
const ATTACHMENTS: usize = 20;

/// As pairs of what was said and the reply, whatever order the caller's roles came in.
fn pairs(history: Vec<Message>) -> Vec<[String; 2]> {
    let mut pairs: Vec<[String; 2]> = Vec::new();
    for message in history {
        let (side, text) = match message {
            Message::System(text) | Message::User(text) => (0, text),
            Message::Assistant(reply) => (1, reply.text),
            _ => continue,
        };
        if pairs.last().is_none_or(|last| side == 0 && !last[1].is_empty()) {
            pairs.push(Default::default());
        }
        pairs.last_mut().into_iter().for_each(|last| last[side] = format!("{}\n\n{text}", last[side]).trim().into());
    }
    pairs.iter_mut().flatten().filter(|text| text.is_empty()).for_each(|text| *text = "Understood.".into());
    pairs
}

impl Agent {
    pub(super) async fn chat(&self, actor: &Actor, chat: Chat) -> Answer {
        let Chat { message, conversation, attachments, history, level, wait } = chat;
        if level.is_some_and(|level| !(1..=3).contains(&level)) {
            return Err(Failure::wrong_call("the level must be 1, 2 or 3"));
        }
        if message.trim().is_empty() && attachments.is_empty() {
            return Err(Failure::wrong_call("the message is empty"));
        }
        let (agenda, present, registry) = (self.usable(None)?.name.clone(), self.present(), self.registry());
        conversation.map(|id| self.find_conversation(id)).transpose()?;
        if let Some(id) = conversation
            && registry.journal.read(|db| db.is_with_guests(id))?
        {
            return Err(Failure::wrong_call(format!(
                "conversation {id} is with a guest or a group, who could learn what is said in it. Branch it to go on"
            )));
        }
        let attachments = self.save_uploads(&attachments)?;
        let title = if message.trim().is_empty() { &attachments[0].path } else { &message };
        let title = preview(&present.redactor.text(title), TITLE);
        let conversation = match conversation {
            None if history.is_none() => {
                Some(registry.journal.write(|db| db.begin_conversation(&title, registry.clock.now()))?)
            }
            given => given,
        };
        let mut history = pairs(history.unwrap_or_default());
        history.iter_mut().flatten().for_each(|text| present.redactor.scrub(text));
        let order = Order {
            agenda,
            cause: Cause::Owner,
            task: message,
            conversation,
            history,
            attachments,
            level,
            ..Order::by(actor)
        };
        // A stored reply is of use even if whoever asked has left.
        let run = if wait && conversation.is_none() {
            self.runtime.perform(order, false).await
        } else {
            self.runtime.launch(order, false)
        };
        let run = run.map_err(Failure::new)?;
        if wait {
            self.runtime.settled(run).await;
        }
        let why = self.why(run)?;
        Ok(Response::Chatted(Box::new(Chatted {
            run,
            conversation,
            outcome: why.run.outcome,
            reply: why.run.summary,
            receipt: why.receipt,
        })))
    }

    /// Goes on with one open run, for a face that has the home but no heartbeat.
    pub async fn resume(&self, run: RunId) -> Result<(), Failure> {
        Ok(self.runtime.resume(run).await?)
    }

    /// All are checked before one is saved, and none replaces a file.
    pub(super) fn save_uploads(&self, uploads: &[Upload]) -> Result<Vec<Attachment>, Failure> {
        if uploads.len() > ATTACHMENTS {
            return Err(Failure::wrong_call(format!("a message may have {ATTACHMENTS} attachments at most")));
        }
        let decode = |upload: &Upload| match BASE64_STANDARD.decode(&upload.base64) {
            Ok(bytes) if bytes.len() as u64 <= WHOLE_FILE_LIMIT => Ok(bytes),
            Ok(_) => Err(Failure::wrong_call(format!("{} is over 16 MB", preview(&upload.name, 80)))),
            Err(_) => Err(Failure::wrong_call(format!("{} is not in base64", preview(&upload.name, 80)))),
        };
        let contents = uploads.iter().map(decode).collect::<Result<Vec<_>, _>>()?;
        let (present, registry) = (self.present(), self.registry());
        let scope = present.scope(&present.identity.chat);
        let save = |(upload, bytes): (&Upload, Vec<u8>)| {
            let place = scope.new_place("uploads", &upload.name).map_err(Failure::new)?;
            place.replace(None, &bytes).map_err(Failure::new)?;
            let keep =
                |kind: &str| registry.journal.write(|db| Ok((kind.to_owned(), db.keep(&bytes, registry.clock.now())?)));
            Ok(Attachment { path: place.key, image: picture_type(&bytes).map(keep).transpose()? })
        };
        uploads.iter().zip(contents).map(save).collect()
    }

    fn find_conversation(&self, id: ConversationId) -> Result<Conversation, Failure> {
        let found = self.registry().journal.read(|db| db.conversation(id))?;
        found.ok_or_else(|| Failure::wrong_call(format!("there is no conversation {id}")))
    }

    pub(super) async fn conversation(&self, command: ConversationCommand) -> Answer {
        let (journal, now) = (&self.registry().journal, self.registry().clock.now());
        let message = match command {
            ConversationCommand::List { limit } => {
                return Ok(Response::Conversations(journal.read(|db| db.conversations(limit))?));
            }
            ConversationCommand::Show { id, limit } => return self.transcript(id, limit.unwrap_or(u32::MAX)),
            ConversationCommand::Branch { id, turn } => {
                let from = self.find_conversation(id)?;
                let title = format!("{} (branch)", from.title.trim_end_matches(" (branch)"));
                return self.transcript(
                    journal.write(|db| db.branch(&from, &title, turn.unwrap_or(i64::MAX), now))?,
                    u32::MAX,
                );
            }
            ConversationCommand::Rename { id, title } => {
                let (id, title) =
                    (self.find_conversation(id)?.id, preview(&self.present().redactor.text(&title), 2 * TITLE));
                if title.is_empty() {
                    return Err(Failure::wrong_call("the title is empty"));
                }
                journal.write(|db| db.rename_conversation(id, &title))?;
                format!("Conversation {id} is now \"{title}\".")
            }
            ConversationCommand::Delete { id } => {
                self.find_conversation(id)?;
                for run in journal.read(|db| db.open_runs())?.iter().filter(|run| run.order.conversation == Some(id)) {
                    self.runtime.cancel(run.id).await?;
                }
                journal.write(|db| db.delete_conversation(id))?;
                self.registry().memory.forget_chats().await?;
                format!("Conversation {id} is deleted.")
            }
            ConversationCommand::Compact { id } => match self.runtime.compact(self.find_conversation(id)?.id).await {
                Ok(0) => "There is nothing new to sum up.".into(),
                Ok(turns) => format!("{turns} turns are summed up for the model. They stay stored."),
                Err(halt) => return Err(Failure::new(format!("{halt}. No turn is lost"))),
            },
        };
        Ok(Response::Done { message })
    }

    fn transcript(&self, id: ConversationId, limit: u32) -> Answer {
        let (conversation, journal) = (self.find_conversation(id)?, &self.registry().journal);
        let view = |mut turn: Turn| -> Result<TurnView, Failure> {
            let Some(run) = journal.read(|db| db.find_run(turn.run))? else {
                return Ok(TurnView { turn, reasoning: String::new(), steps: Vec::new(), receipt: Default::default() });
            };
            let (steps, receipt) = self.steps_and_receipt(&run)?;
            let rounds = journal.read(|db| db.rounds(run.id))?;
            let thoughts =
                rounds.iter().map(|round| round.reply.reasoning.trim()).filter(|thought| !thought.is_empty());
            (turn.outcome, turn.reply) = (run.outcome, run.summary);
            Ok(TurnView { turn, reasoning: thoughts.collect::<Vec<_>>().join("\n\n"), steps, receipt })
        };
        let turns = journal.read(|db| db.turns(id, 0, limit))?.into_iter().map(view).collect::<Result<_, _>>()?;
        Ok(Response::Transcript(Transcript { conversation, turns }))
    }
}
