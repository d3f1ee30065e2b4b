//! The one path of every call: whitelist, soul, level, approval, rehearsal, journal, time limit, redaction.

mod budget;
mod call;
mod channels;
pub mod code;
pub mod fetch;
mod files;
mod kept;
mod live;
mod models;
mod policy;
pub mod poll;
pub mod reach;
mod recover;
pub mod shadow;
mod taint;
mod team;
mod tool;
pub mod trace;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;

pub use budget::{Limit, WRAP_UP};
pub use call::{Call, Caller};
pub use channels::{Line, is_token};
pub use kept::Kept;
pub use live::{Live, MakeModel, Present};
pub use team::{DEEPEST, Spawn, Team};
pub use tool::{CallError, Entry, Group, Halt, Level, Output, Spec, Tool, Toolbox};

use crate::journal::Journal;
use crate::memory::Memory;
use crate::protocol::Clock;
use crate::protocol::effect::How;
use crate::protocol::event::{Bus, Event};
use crate::protocol::run::{Cause, Step, StepState, Wait};
use crate::protocol::shared::SharedMemory;
use crate::protocol::text::shorten;
use crate::protocol::view::StepView;

/// How many tokens of an argument or a result an event carries.
const EVENT_ROOM: usize = 100;
/// The tool that stands for those of all MCP servers.
pub const MCP: &str = "mcp";
const TOOL_TIME: Duration = Duration::from_secs(600);

/// The MCP server that `name` is, or whose tool it is.
pub fn server_of<'a>(present: &Present, name: &'a str) -> Option<&'a str> {
    name.split("__").next().filter(|server| present.config.settings.mcp_servers.contains_key(*server))
}

pub struct Registry {
    pub tools: Toolbox,
    pub live: Live,
    pub journal: Arc<Journal>,
    pub memory: Arc<Memory>,
    pub clock: Arc<dyn Clock>,
    pub events: Arc<Bus>,
    /// This binary, for the work that is done in child processes.
    pub program: PathBuf,
    /// What tools keep for all runs.
    pub kept: Kept,
    pub team: Team,
    /// None for a lone agent.
    pub shared: Mutex<Option<Arc<dyn SharedMemory>>>,
}

impl Registry {
    /// Makes the call at `slot` of a run. One that the journal has as finished is answered from there, so a run
    /// resumes by simply making its calls again.
    pub fn call<'a>(
        &'a self,
        caller: &'a Caller,
        slot: String,
        name: &'a str,
        args: &'a Value,
    ) -> BoxFuture<'a, Result<Step, Halt>> {
        async move {
            let earlier = self.journal.read(|db| db.step(caller.run, &slot))?;
            if let Some(finished) = earlier.as_ref().filter(|step| step.state != StepState::Started) {
                return Ok(finished.clone());
            }
            let present = self.live.present();
            let foreign = self.tools.exact(MCP).filter(|_| name.contains("__") && server_of(&present, name).is_some());
            let own = self.tools.exact(name).filter(|_| caller.order.cause.is_runtimes());
            let entry = foreign.or(own).map_or_else(|| self.tools.resolve(name), Ok);
            let (tool, mut args) = match &entry {
                Ok(entry) if foreign.is_none() => (entry.spec.name, entry.mend(args)),
                _ => (name, args.clone()),
            };
            present.redactor.json(&mut args);
            let agenda = caller.agenda(&present).ok_or(Halt::Wait(Wait::Agenda))?;
            let step = Step { slot, tool: tool.into(), args, ..Step::default() };
            let cx = Call::new(self, caller, present, agenda, step, entry.as_ref().ok().map(|entry| entry.spec));
            let result = match (earlier.map(|step| recover::recover(&cx, step)).transpose()?.flatten(), entry) {
                (Some(recovered), _) => Ok(recovered),
                (None, Ok(entry)) => self.perform(entry, &cx).await,
                (None, Err(unknown)) => Err(CallError::Failed(unknown)),
            };
            self.finish(&cx, result)
        }
        .boxed()
    }

    async fn perform(&self, entry: &Entry, cx: &Call<'_>) -> Result<Output, CallError> {
        let step = cx.step();
        let work = (entry.prepare)(step.args.clone(), cx)
            .map_err(|error| CallError::Failed(format!("{error}. Call it as {}", entry.signature())))?
            .map_err(CallError::Denied)?;
        self.journal.write(|db| db.save_step(cx.caller.run, &step))?;
        cx.check_level()?;
        // These only wait for runs, which have limits of their own.
        if entry.spec.group == Group::Team || matches!(cx.caller.order.cause, Cause::Workflow(_) | Cause::Handed { .. })
        {
            return work.await;
        }
        let done = tokio::time::timeout(TOOL_TIME, work).await;
        done.unwrap_or_else(|_| {
            let late = format!("{} gave no result within 10 minutes", entry.spec.name);
            cx.stop_children(&late).and(Err(CallError::Failed(late)))
        })
    }

    fn finish(&self, cx: &Call<'_>, result: Result<Output, CallError>) -> Result<Step, Halt> {
        cx.taint_by_reading()?;
        let (mut step, order) = (cx.step(), &cx.caller.order);
        (step.state, step.result, step.control) = match result {
            Ok(output) => (StepState::Ok, output.text, output.control),
            Err(CallError::Failed(cause)) => (StepState::Failed, cause, None),
            Err(CallError::NotFound(cause)) => (StepState::NotFound, cause, None),
            Err(CallError::Denied(cause)) => (StepState::Denied, cause, None),
            Err(CallError::Halt(halt)) => return Err(halt),
        };
        cx.present.redactor.scrub(&mut step.result);
        self.journal.write(|db| {
            for change in step.effects.iter().filter_map(|effect| effect.change()).filter(|_| !order.rehearsal) {
                let own_words = change.how != How::Move && !matches!(order.cause, Cause::Undo(_));
                db.note_write(change, own_words, order.hop + 1)?;
            }
            if order.parent.is_some() && step.effects.iter().any(|effect| effect.change().is_some()) {
                db.put_step_last(cx.caller.run, &step.slot)?;
            }
            db.spread_taint(cx.caller.run, &step, order.rehearsal)?;
            db.save_step(cx.caller.run, &step)
        })?;
        let mut view = StepView::of(&step, Some(EVENT_ROOM));
        for arg in view.args.iter_mut().filter_map(Value::as_object_mut).flat_map(|args| args.values_mut()) {
            *arg = arg.as_str().map_or_else(|| arg.clone(), |text| shorten(text, EVENT_ROOM, |_| "…".into()).into());
        }
        self.events.publish(Event::Step { run: cx.caller.run, step: view.into() });
        Ok(step)
    }

    /// A call that the runtime makes for its own bookkeeping: no approval, no step, no trace.
    pub async fn as_runtime(&self, caller: &Caller, name: &str, args: Value) -> Result<String, String> {
        let entry = self.tools.exact(name).ok_or_else(|| format!("there is no tool \"{name}\""))?;
        let present = self.live.present();
        let agenda = caller.agenda(&present).unwrap_or_else(|| present.identity.chat.clone());
        let cx = Call::new(self, caller, present, agenda, Step::default(), Some(entry.spec));
        let work = (entry.prepare)(args, &cx).map_err(|error| error.to_string())??;
        let output = work.await.map_err(|error| error.to_string())?;
        Ok(cx.present.redactor.text(&output.text).into_owned())
    }
}
