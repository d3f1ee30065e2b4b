//! What a run may do without asking, and what it must ask for.

use std::sync::Arc;

use chrono::TimeDelta;

use super::{Call, CallError, Entry, Group, Halt, Level, Present, Registry, Spec, server_of};
use crate::identity::Agenda;
use crate::journal::{self, Draft, Question, Ruling};
use crate::protocol::run::{Cause, Wait};
use crate::protocol::shared::SharedMemory;
use crate::protocol::text::preview;
use crate::protocol::view::Failure;

const LAPSE: TimeDelta = TimeDelta::hours(72);

/// The owner's own chat may plan ahead without asking; any other run may not.
const CHAT_TOOLS: [&str; 2] = ["schedule", "unschedule"];

impl Registry {
    /// The public tools that this agent has any use for.
    pub fn available(&self) -> impl Iterator<Item = &Entry> {
        let in_fleet = self.shared.lock().is_some();
        self.tools.public().filter(move |entry| in_fleet || entry.spec.group != Group::Shared)
    }

    pub fn shared_memory(&self) -> Result<Arc<dyn SharedMemory>, Failure> {
        let alone = || Failure::new("this agent is in no fleet; `mantisclaw fleet spawn NAME` makes it a hub");
        self.shared.lock().clone().ok_or_else(alone)
    }

    /// The tools that the model is told of. Being offered grants nothing.
    pub fn offered<'a>(&'a self, present: &Present, agenda: &Agenda, loaded: &[&str]) -> Vec<&'a Entry> {
        let is_chat = agenda.name == present.identity.chat.name;
        let named =
            |name: &str| loaded.contains(&name) || agenda.tools.iter().chain(&agenda.allow).any(|own| own == name);
        let offered = |spec: &Spec| {
            matches!(spec.group, Group::Files | Group::Memory | Group::Control)
                || is_chat && CHAT_TOOLS.contains(&spec.name)
                || spec.names().into_iter().any(named)
        };
        self.available().filter(|entry| offered(&entry.spec)).collect()
    }
}

impl Call<'_> {
    pub fn permitted(&self, level: Level) -> bool {
        let order = &self.caller.order;
        let most = order.level.unwrap_or(self.present.config.settings.security.permission_level);
        matches!(order.cause, Cause::Undo(_)) || level as u8 <= most && (level != Level::Reach || self.is_owners())
    }

    /// What the owner allowed in advance is not for an operator, since level 3 could reach the owner's token, nor for
    /// another agent that may only read.
    fn is_owners(&self) -> bool {
        let origin = self.caller.origin();
        let only_reads = matches!(origin.cause, Cause::Assigned { .. }) && origin.level == Some(1);
        self.caller.order.operator.is_none() && !only_reads
    }

    /// The agenda's `allow` names this tool or its group.
    pub fn is_allowed(&self) -> bool {
        let tool = self.tool_name();
        let group = server_of(&self.present, &tool).or(self.spec.map(|spec| spec.group.into()));
        self.is_owners() && group.is_some_and(|group| self.present.allows(&self.agenda, [&tool, group]))
    }

    /// `save_skill` is level 3 for the very reason that its write is, so the owner is asked only once.
    fn saves_skill(&self) -> bool {
        self.spec.is_some_and(|spec| spec.group == Group::Skills && spec.level == Level::Reach)
    }

    pub(super) fn check_level(&self) -> Result<(), CallError> {
        let Some(spec) = self.spec.filter(|spec| !spec.by_host) else { return Ok(()) };
        let in_chat = self.agenda.name == self.present.identity.chat.name && CHAT_TOOLS.contains(&spec.name);
        let level = if in_chat { Level::Write } else { spec.level };
        if self.permitted(level) || self.is_allowed() {
            return Ok(());
        }
        if self.saves_skill() && self.is_tainted()? {
            // Its write asks, and gives the weightier reason.
            return Ok(());
        }
        self.approve("", &format!("it is level {}", level as u8))
    }

    /// This call is level 3 because of what it does to `path`. Allowing the tool does not allow that.
    pub fn raise_level(&self, path: &str, reason: &str) -> Result<(), CallError> {
        if self.saves_skill() || self.permitted(Level::Reach) { Ok(()) } else { self.approve(path, reason) }
    }

    pub(super) fn approve(&self, subject: &str, reason: &str) -> Result<(), CallError> {
        let tool = self.step().tool;
        if self.is_owners() && self.registry.journal.read(|db| db.is_granted(self.caller.job(), &tool, subject))? {
            return Ok(());
        }
        if self.is_rehearsal() {
            self.step.lock().asks = Some(reason.into());
            return Ok(());
        }
        let words = |id| {
            let args = preview(&self.step().args.to_string(), 200);
            format!(
                "{tool} {args} needs your approval: {reason}. Run `mantisclaw approve {id}` or `mantisclaw deny {id}`"
            )
        };
        self.ask(subject, reason, words).map(drop)
    }

    /// Parks the run until the owner has answered.
    pub fn ask_owner(&self, question: &str) -> Result<String, CallError> {
        if self.is_rehearsal() {
            return Err(Halt::Blocked(format!("a real run would ask you here: {question}")).into());
        }
        match self
            .ask(journal::IN_WORDS, question, |id| format!("{question} Reply with `mantisclaw answer {id} TEXT`"))?
        {
            Ruling::Answered(answer) => Ok(answer),
            _ => Ok("yes".into()),
        }
    }

    fn ask(&self, subject: &str, reason: &str, words: impl Fn(i64) -> String) -> Result<Ruling, CallError> {
        let (step, now, journal) = (self.step(), self.now(), &self.registry.journal);
        if self.caller.origin().cause == Cause::Tool {
            return Err(CallError::Denied(format!("{} would need your approval: {reason}", step.tool)));
        }
        let question = Question { run: self.caller.run, slot: &step.slot, tool: &step.tool, args: &step.args, subject };
        let id = match journal.read(|db| db.asked_before(&question))? {
            Some(asked) if asked.is_pending(now) => asked.approval.id,
            Some(asked) => {
                return match asked.ruling {
                    Some(Ruling::Denied) => {
                        Err(CallError::Denied("the owner said no. Do not try it another way".into()))
                    }
                    Some(ruling) if now < asked.approval.lapses => Ok(ruling),
                    _ => Err(Halt::Blocked(format!("the request for {} lapsed after 72 hours", step.tool)).into()),
                };
            }
            None => journal.write(|db| {
                let id = db.ask(&question, reason, now + LAPSE)?;
                db.post(&Draft { approval: Some(id), ..self.caller.draft(&self.agenda, &words(id), now) }).map(|_| id)
            })?,
        };
        Err(Halt::Wait(Wait::Owner { approval: id, question: words(id) }).into())
    }
}
