//! Messages that steer the agent instead of talking to it: `/new`, `/approve 3`, or the answer to its question.

use chrono::TimeDelta;
use clap::ValueEnum;

use super::answer::Handled;
use super::{Channel, words};
use crate::identity::Trust;
use crate::journal::Asked;
use crate::protocol::channel::Incoming;
use crate::protocol::command::{Command, Span};
use crate::protocol::view::{Failure, Response};

/// Allowed between the platform's clock, which counts whole seconds, and this machine's.
const SKEW: TimeDelta = TimeDelta::seconds(2);
/// The orders that only an owner may give, and only in private.
const OWNERS: [&str; 5] = ["approve", "deny", "answer", "status", "undo"];

/// The first word, and the rest.
fn word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(first, rest)| (first, rest.trim()))
}

impl Channel {
    /// None if the message is no order.
    pub(super) async fn obey(&self, message: &Incoming, text: &str, owner: bool) -> Result<Option<Handled>, Failure> {
        let (first, rest) = word(text);
        let order = first.strip_prefix(['/', '!']).unwrap_or_default().to_lowercase();
        let request = if owner { self.request_before(message)? } else { None };
        let reply = |text: &str| Ok(Some(Handled::Reply(text.into())));
        // Without a number, it is about the request in hand.
        let (id, rest) = match word(rest) {
            (number, rest) if let Ok(id) = number.parse() => (Some(id), rest),
            _ => (request.as_ref().filter(|_| order != "undo").map(|asked| asked.approval.id), rest),
        };
        let command = match (order.as_str(), id) {
            ("start" | "help", _) => return reply(&words::help(self.platform, owner)),
            ("new", _) => {
                self.journal().write(|db| db.leave_conversation(self.platform, &message.place.chat))?;
                return reply("This is a new conversation.");
            }
            ("stop", _) => return self.stop_runs(message).await.map(Some),
            (order, _) if OWNERS.contains(&order) && !owner => {
                let in_group = self.agent.present().trust(self.platform, &message.sender)[0] == Trust::Max;
                return reply(if in_group { "Tell me that in private." } else { "Only my owner may do that." });
            }
            ("status", _) => Command::Status,
            ("approve", Some(id)) if rest.is_empty() => Command::Approve { id, span: Span::Once },
            ("approve", Some(id)) if let Ok(span) = Span::from_str(rest, true) => Command::Approve { id, span },
            ("deny", Some(id)) => Command::Deny { id },
            ("answer", Some(id)) if !rest.is_empty() => Command::Answer { id, text: rest.into() },
            ("undo", Some(run)) => Command::Undo { run, force: false },
            (order, _) if OWNERS.contains(&order) => return reply(&words::help(self.platform, owner)),
            _ => match request.and_then(|asked| in_plain_words(&asked, text)) {
                Some(command) => command,
                None => return Ok(None),
            },
        };
        let done = match command {
            Command::Approve { .. } => "Approved.",
            Command::Deny { .. } => "Denied.",
            _ => "Thank you.",
        };
        match self.agent.dispatch(command).await? {
            Response::Status(status) => reply(&words::status(&status)),
            Response::Answered(why) => reply(&why.run.summary),
            _ => reply(done),
        }
    }

    /// The waiting request that the message quotes, or that was the last thing that its sender could have read.
    fn request_before(&self, message: &Incoming) -> Result<Option<Asked>, Failure> {
        Ok(self.journal().read(|db| {
            let id = match &message.quoted {
                Some(quoted) => words::request_in(quoted),
                None => db.last_request(self.platform, &message.place.chat, message.at + SKEW)?,
            };
            Ok(id.map(|id| db.asked(id)).transpose()?.flatten().filter(|asked| asked.is_pending(self.now())))
        })?)
    }

    /// Each run's end is then told as its answer.
    async fn stop_runs(&self, order: &Incoming) -> Result<Handled, Failure> {
        let mut handled = Handled::Reply("Nothing is running for this chat.".into());
        let waiting = self.journal().read(|db| db.unanswered(self.platform))?;
        for run in waiting.iter().filter(|one| one.message.place.chat == order.place.chat).filter_map(|one| one.run) {
            if self.agent.dispatch(Command::Cancel { run }).await.is_ok() {
                handled = Handled::Silence;
            }
        }
        Ok(handled)
    }
}

/// Any words answer a question, but only a bare yes approves a call.
fn in_plain_words(asked: &Asked, text: &str) -> Option<Command> {
    let id = asked.approval.id;
    match text.trim_end_matches(['.', '!']).to_lowercase().as_str() {
        _ if asked.is_question() => Some(Command::Answer { id, text: text.into() }),
        "yes" | "approve" => Some(Command::Approve { id, span: Span::Once }),
        "no" | "deny" => Some(Command::Deny { id }),
        _ => None,
    }
}
