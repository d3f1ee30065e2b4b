//! One run: rounds of plan, execute and observe. It keeps no state that the journal has not, so resuming is starting.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use super::observer::{self, Ending, Facts, Verdict};
use super::{Runtime, brief, conversation, pace, planner, reflect, wrap_up};
use crate::identity::Agenda;
use crate::journal::Round;
use crate::llm::{ModelError, Request};
use crate::protocol::chat::{Reply, ToolCall};
use crate::protocol::run::{Cause, Control, Outcome, Step, Wait};
use crate::protocol::text::preview;
use crate::registry::{Caller, Halt, Present};

const RUN_TIME: Duration = Duration::from_secs(2 * 3600);

pub struct Run<'a> {
    pub runtime: &'a Runtime,
    pub caller: &'a mut Caller,
    pub rounds: Vec<Round>,
    /// With those of its children.
    pub steps: Vec<Step>,
}

pub async fn work(runtime: &Runtime, caller: &mut Caller) -> Result<Ending, Halt> {
    if caller.order.hop > pace::HOPS {
        return Err(Halt::Blocked(format!(
            "agendas woke each other {} times in a row, with nothing new from outside",
            pace::HOPS
        )));
    }
    runtime.open_session(&caller.order).await;
    let (rounds, steps) =
        runtime.registry.journal.read(|db| Ok((db.rounds(caller.run)?, db.all_steps(caller.run)?)))?;
    let mut run = Run { runtime, caller, rounds, steps };
    if let Some(call) = run.caller.order.plan.clone()
        && !super::skill::needs_planner(&mut run, &call).await?
    {
        return run.follow(call).await;
    }
    runtime.take_turn(run.caller).await;
    let late = || Ending::new(Outcome::Stuck, "it took over two hours");
    let ending = tokio::time::timeout(RUN_TIME, run.rounds()).await.unwrap_or_else(|_| Ok(late()));
    wrap_up::if_spent(&run, ending).await
}

/// The run's agenda, unless that is gone, held or paused.
pub fn fit_to_run(present: &Present, caller: &Caller) -> Option<Arc<Agenda>> {
    let cause = &caller.origin().cause;
    let shut = |agenda: &Agenda| agenda.held || *cause != Cause::Manual && present.is_paused(agenda);
    caller.agenda(present).filter(|agenda| !cause.is_agenda_work() || !shut(agenda))
}

impl Run<'_> {
    async fn rounds(&mut self) -> Result<Ending, Halt> {
        let window = self.window().await?;
        if self.rounds.is_empty() {
            conversation::prepare(self, window, false).await?;
            if let Cause::Guest(name) = &self.caller.order.cause {
                return super::guest::answer(self, name, window).await;
            }
            if !brief::write(self, window).await? {
                return Ok(Ending::new(Outcome::Quiet, "the change was gone again before the run began"));
            }
            self.plan(window).await?;
        }
        loop {
            self.execute().await?;
            match self.observe().await? {
                Verdict::End(ending) => return Ok(reflect::keep_lessons(self, ending).await),
                Verdict::Spent(cause) => return Err(ModelError::OverBudget(cause).into()),
                Verdict::Go => {}
                Verdict::Nudge(words) => self.note(Some(words))?,
                Verdict::Reflect => {
                    let insight = reflect::reflect(self).await;
                    self.note(insight)?;
                }
            }
            self.runtime.take_turn(self.caller).await;
            self.plan(window).await?;
        }
    }

    /// A run whose plan is given needs no model.
    async fn follow(&mut self, call: ToolCall) -> Result<Ending, Halt> {
        if self.steps.is_empty() && self.caller.order.cause.is_agenda_work() {
            brief::mark_seen(self)?;
        }
        self.rounds = vec![Round { reply: Reply { calls: vec![call], ..Reply::default() }, note: None }];
        self.execute().await?;
        let unmet = self.unmet().await?;
        Ok(observer::judge_given(&self.caller.order, &self.steps, unmet.flatten()))
    }

    /// Asked before every model call and step, so that an edit takes hold in the middle of a run.
    pub fn now(&self) -> Result<(Arc<Present>, Arc<Agenda>), Halt> {
        let present = self.runtime.registry.live.present();
        let agenda = fit_to_run(&present, self.caller).ok_or(Halt::Wait(Wait::Agenda))?;
        Ok((present, agenda))
    }

    fn heed_outage(&self, present: &Present, agenda: &Agenda) -> Result<(), Halt> {
        self.runtime
            .outage(present, &agenda.llm)
            .filter(|_| !self.caller.attended)
            .map_or(Ok(()), |(cause, _)| Err(Halt::Wait(Wait::Model(cause))))
    }

    async fn window(&mut self) -> Result<usize, Halt> {
        let (present, agenda) = self.now()?;
        self.heed_outage(&present, &agenda)?;
        let window = self.runtime.registry.live.model(&present, &agenda).profile().await?.window;
        self.caller.room = self.caller.room.min(window / 4);
        Ok(window)
    }

    pub async fn complete(&self, purpose: &'static str, request: Request) -> Result<Reply, Halt> {
        let (present, agenda) = self.now()?;
        self.heed_outage(&present, &agenda)?;
        let reply = self.runtime.registry.complete(self.caller, &present, &agenda, purpose, request).await?;
        self.runtime.note_model_up(&agenda.llm);
        Ok(reply)
    }

    async fn plan(&mut self, window: usize) -> Result<(), Halt> {
        let reply = planner::plan(self, window).await?;
        self.rounds.push(Round { reply, note: None });
        self.note(None)
    }

    fn note(&mut self, note: Option<String>) -> Result<(), Halt> {
        let number = self.rounds.len() - 1;
        let round = &mut self.rounds[number];
        round.note = note.or(round.note.take());
        Ok(self.runtime.registry.journal.write(|db| db.save_round(self.caller.run, number, round))?)
    }

    /// One call after the other, but delegates side by side.
    async fn execute(&mut self) -> Result<(), Halt> {
        let (this, number) = (&*self, self.rounds.len() - 1);
        let calls: Vec<_> = this.rounds[number].reply.calls.iter().enumerate().collect();
        for batch in calls.chunk_by(|(_, a), (_, b)| a.name == "delegate" && b.name == a.name) {
            let made: Vec<_> = batch.iter().map(|(index, call)| this.make(format!("{number}.{index}"), call)).collect();
            join_all(made).await.into_iter().filter_map(Result::err).reduce(Halt::or_sooner).map_or(Ok(()), Err)?;
        }
        self.steps = self.runtime.registry.journal.read(|db| db.all_steps(self.caller.run))?;
        Ok(())
    }

    async fn make(&self, slot: String, call: &ToolCall) -> Result<(), Halt> {
        self.now()?;
        let replayed = self.steps.iter().any(|step| step.slot == slot && (step.ok() || step.failed()));
        let step = self.runtime.registry.call(self.caller, slot, &call.name, &call.args).await?;
        if !replayed && !matches!(step.control, Some(Control::Finish { .. })) {
            let subject =
                step.args["path"].as_str().filter(|_| step.ok() && !step.effects.iter().any(|effect| effect.is_act()));
            let told = subject.map_or_else(|| preview(&step.result, 160), String::from);
            let failed = if step.ok() { "" } else { " failed" };
            tracing::info!("{}: {}{failed}: {told}", self.caller.order.agenda, step.tool);
        }
        Ok(())
    }

    /// None if there is no `done_when`; else what of it does not hold, if anything.
    async fn unmet(&self) -> Result<Option<Option<String>>, Halt> {
        let conditions = brief::done_when(&self.now()?.1, &self.caller.order);
        if conditions.is_empty() {
            return Ok(None);
        }
        let unmet =
            self.runtime.registry.as_runtime(self.caller, "check_done", json!({ "conditions": conditions })).await;
        Ok(Some(Some(unmet.unwrap_or_else(|cause| cause)).filter(|unmet| !unmet.is_empty())))
    }

    async fn observe(&self) -> Result<Verdict, Halt> {
        let (present, agenda) = self.now()?;
        let facts = Facts {
            order: &self.caller.order,
            settings: &present.config.settings,
            rounds: &self.rounds,
            steps: &self.steps,
            // Only when the model says that it is done, since a condition may be a slow command.
            unmet: if observer::claims_an_end(&self.rounds, &self.steps) { self.unmet().await? } else { None },
            expects_message: agenda.notify.is_some(),
        };
        let verdict = observer::judge(&facts);
        if let Verdict::End(Ending { send: true, summary, .. }) = &verdict {
            let slot = format!("{}.0", self.rounds.len() - 1);
            self.runtime.registry.call(self.caller, slot, "notify", &json!({ "text": summary })).await?;
        }
        Ok(verdict)
    }
}
