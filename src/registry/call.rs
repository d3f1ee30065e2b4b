//! What a tool is lent for one call.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::{CallError, Halt, Kept, Present, Registry, Spec};
use crate::identity::Agenda;
use crate::journal::{Draft, JobRef};
use crate::llm::Request;
use crate::protocol::chat::Reply;
use crate::protocol::chat::{Usage, picture_type};
use crate::protocol::effect::Effect;
use crate::protocol::run::{Order, Step};
use crate::protocol::{RunId, Time};
use crate::world::files::Scope;

/// How deep calls may nest, as when a skill runs a skill.
const DEPTH: usize = 3;

/// The run that makes a call.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub run: RunId,
    pub order: Order,
    /// How many tokens of one result its reader can take.
    pub room: usize,
    pub kept: Kept,
    /// For a child, the order of the run at the top.
    pub top: Option<Arc<Order>>,
    /// What that run and all below it share.
    pub family: Kept,
    /// Someone waits for the answer.
    pub attended: bool,
}

impl Caller {
    /// The order that the work goes back to: the run's own, unless it is a child.
    pub fn origin(&self) -> &Order {
        self.top.as_deref().unwrap_or(&self.order)
    }

    pub fn root(&self) -> RunId {
        self.order.parent.map_or(self.run, |parent| parent.root)
    }

    pub fn job(&self) -> JobRef<'_> {
        JobRef { agenda: self.order.agenda_id, key: &self.order.job }
    }

    /// None while it is gone from the files on disk.
    pub fn agenda(&self, present: &Present) -> Option<Arc<Agenda>> {
        present.latest.agenda(&self.order.agenda).and(present.identity.agenda(&self.order.agenda)).cloned()
    }
}

pub struct Call<'a> {
    pub registry: &'a Registry,
    pub caller: &'a Caller,
    pub present: Arc<Present>,
    pub agenda: Arc<Agenda>,
    pub scope: Scope,
    pub(super) spec: Option<Spec>,
    pub(super) step: Mutex<Step>,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        registry: &'a Registry,
        caller: &'a Caller,
        present: Arc<Present>,
        agenda: Arc<Agenda>,
        step: Step,
        spec: Option<Spec>,
    ) -> Self {
        Self { registry, caller, scope: present.scope(&agenda), present, agenda, spec, step: Mutex::new(step) }
    }

    pub(super) fn step(&self) -> Step {
        self.step.lock().clone()
    }

    pub fn now(&self) -> Time {
        self.registry.clock.now()
    }

    pub fn is_rehearsal(&self) -> bool {
        self.caller.order.rehearsal
    }

    fn depth(&self) -> usize {
        self.step.lock().slot.matches('.').count().saturating_sub(1)
    }

    /// How many tokens the result should have at most. A step of a skill gets all of it.
    pub fn room(&self) -> usize {
        if self.depth() > 0 { usize::MAX } else { self.caller.room }
    }

    pub fn report(&self, effect: Effect) {
        self.step.lock().effects.push(effect);
    }

    /// Records `effects`, then acts, so that after a crash the journal knows what may have happened.
    /// A rehearsal only records.
    pub fn act(&self, effects: Vec<Effect>, act: impl FnOnce() -> Result<(), CallError>) -> Result<(), CallError> {
        let (before, journal) = (self.step(), &self.registry.journal);
        let after = Step { effects: [before.effects.clone(), effects].concat(), ..before.clone() };
        if !self.is_rehearsal() {
            journal.write_ahead(|db| db.save_step(self.caller.run, &after))?;
            if let Err(error) = act() {
                journal.write(|db| db.save_step(self.caller.run, &before))?;
                return Err(error);
            }
        }
        *self.step.lock() = after;
        Ok(())
    }

    /// Records what is about to be done outside, so that after a crash it is not done blindly again.
    /// False in a rehearsal, where it must not be done.
    pub fn reach_out(&self, what: &str) -> Result<bool, CallError> {
        self.act(vec![Effect::Reached(self.present.redactor.text(what).into())], || Ok(()))?;
        Ok(!self.is_rehearsal())
    }

    /// What `reach_out` announced has had no effect after all.
    pub fn retract(&self) {
        self.step.lock().effects.retain(|effect| !matches!(effect, Effect::Reached(_)));
    }

    /// Keeps a picture with the step, for the run's page; and with `shown`, for the model. False if it is none.
    pub fn picture(&self, bytes: &[u8], shown: bool) -> Result<bool, CallError> {
        let Some(media_type) = picture_type(bytes) else { return Ok(false) };
        let content = self.registry.journal.write(|db| db.keep(bytes, self.now()))?;
        self.report(Effect::Picture { media_type: media_type.into(), content, shown });
        Ok(true)
    }

    /// Counts a model call that did not go through the agent's own model.
    pub fn count(&self, purpose: &str, model: &str, usage: Usage) {
        _ = self.registry.journal.write(|db| db.spend(Some(self.caller.run), purpose, model, usage, None, self.now()));
    }

    pub fn tool_name(&self) -> String {
        self.step.lock().tool.clone()
    }

    /// Ends the step as failed, with its effects so far: for a tool whose call is dropped half-way.
    pub fn abandon(&self, why: &str) {
        _ = self.registry.finish(self, Err(CallError::Failed(why.into())));
    }

    /// This is a rehearsal, and a real run would have asked the owner by now.
    pub fn would_ask(&self) -> bool {
        self.step.lock().asks.is_some()
    }

    pub fn slot(&self) -> String {
        self.step.lock().slot.clone()
    }

    /// A call inside this one, with the same rights. `number` must be the same when the run resumes.
    pub async fn nested(&self, number: usize, name: &str, args: &Value) -> Result<Step, CallError> {
        if self.depth() >= DEPTH {
            return Err(CallError::Failed(format!("calls may nest {DEPTH} deep, and {name} would be deeper")));
        }
        let slot = format!("{}.{number}", self.step.lock().slot);
        Ok(self.registry.call(self.caller, slot, name, args).await?)
    }

    /// False if `key` dropped it as a repeat.
    pub fn send(&self, text: &str, key: Option<&str>) -> Result<bool, CallError> {
        let slot = self.caller.order.parent.map_or(self.slot(), |_| format!("{}/{}", self.caller.run, self.slot()));
        let draft = Draft { slot: Some(&slot), key, ..self.caller.draft(&self.agenda, text, self.now()) };
        let to = self.agenda.notify.as_deref().unwrap_or_default();
        let delivered = self.is_rehearsal() || self.registry.journal.write(|db| db.post(&Draft { to, ..draft }))?;
        self.report(Effect::Sent { text: text.into(), delivered });
        Ok(delivered)
    }

    pub async fn complete(&self, purpose: &'static str, request: Request) -> Result<Reply, Halt> {
        self.registry.complete(self.caller, &self.present, &self.agenda, purpose, request).await
    }
}

impl Caller {
    /// A message to the owner, due when the agenda's hours allow.
    pub fn draft<'a>(&self, agenda: &Agenda, text: &'a str, now: Time) -> Draft<'a> {
        let due = agenda.hours.as_ref().map_or(now, |hours| hours.next_open(now));
        Draft { run: self.root(), agenda: self.order.agenda_id, text, due, ..Draft::default() }
    }
}
