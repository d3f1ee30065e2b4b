//! The life of a run's task: spawned, parked, resumed, cancelled or interrupted.

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tracing::Instrument;

use super::observer::Ending;
use super::tick::{Pass, Survey};
use super::{Outage, Runtime, run};
use crate::journal::{Result, Run};
use crate::llm::ModelError;
use crate::protocol::RunId;
use crate::protocol::run::{Cause, Order, Outcome, Wait};
use crate::registry::{Caller, Halt, Present};

/// The model and the disk are tried again at least this often.
const RETRY: Duration = Duration::from_secs(15);
/// How long a run that waits for the owner keeps its shell and its browser.
const KEEP: Duration = Duration::from_secs(1800);
/// What a run without a model may take of one result, in tokens.
pub(super) const ROOM: usize = 8000;

type Active = HashMap<RunId, Option<oneshot::Sender<String>>>;

impl Runtime {
    /// Carries out an order of the owner's, until it ends or waits. Dropping the future cancels the run.
    pub async fn perform(self: &Arc<Self>, order: Order, by_hand: bool) -> std::result::Result<RunId, String> {
        struct Attendance<'a>(&'a Runtime, RunId);
        impl Drop for Attendance<'_> {
            fn drop(&mut self) {
                self.0.signal(self.1, "whoever asked for it has left");
            }
        }
        let id = self.launch(order, by_hand)?;
        let _attendance = Attendance(self, id);
        self.settled(id).await;
        Ok(id)
    }

    /// Starts an order of the owner's, and does not wait for it.
    pub fn launch(self: &Arc<Self>, order: Order, by_hand: bool) -> std::result::Result<RunId, String> {
        self.start(order, by_hand, true).map_err(|error| error.to_string())?
    }

    /// Starts an order as background work, which takes its turn and waits for a model that is down.
    pub fn detach(self: &Arc<Self>, order: Order) -> std::result::Result<RunId, String> {
        self.start(order, false, false).map_err(|error| error.to_string())?
    }

    /// Until the run has ended or waits.
    pub async fn settled(&self, id: RunId) {
        self.until(|active| !active.contains_key(&id)).await;
    }

    /// Starts an open run again, whatever it waited for, unless it is at work.
    pub async fn resume(self: &Arc<Self>, id: RunId) -> Result<()> {
        let journal = &self.registry.journal;
        // A run is parked a moment before its task ends.
        if journal.read(|db| db.find_run(id))?.is_some_and(|run| run.wait.is_some()) {
            self.settled(id).await;
        }
        let _desk = self.desk.lock();
        let at_work = self.vitals.lock().active.contains_key(&id);
        if let Some(run) = journal.read(|db| db.find_run(id))?.filter(|run| run.outcome.is_open() && !at_work) {
            journal.write(|db| db.resume_run(id))?;
            self.spawn(run, true);
        }
        Ok(())
    }

    /// For a run that has no task.
    fn cancel_parked(&self, run: &Run, reason: &str) -> Result<()> {
        self.conclude(&caller(run), Ending::new(Outcome::Cancelled, reason))?;
        self.settled.notify_waiters();
        if let Some(parent) = run.order.parent {
            // The runs above it go on without it.
            self.registry.journal.write(|db| db.resume_run(parent.root))?;
        }
        self.announce_run(run.id)
    }

    pub async fn cancel(self: &Arc<Self>, id: RunId) -> Result<()> {
        let reason = "cancelled by the owner";
        // Twice, since a run may park just as it is told to stop.
        for _ in 0..2 {
            {
                let _desk = self.desk.lock();
                if !self.signal(id, reason)
                    && let Some(run) =
                        self.registry.journal.read(|db| db.find_run(id))?.filter(|run| run.outcome.is_open())
                {
                    self.cancel_parked(&run, reason)?;
                }
            }
            self.settled(id).await;
        }
        self.poke();
        Ok(())
    }

    /// Tells the run's task to cancel. False if it has none.
    fn signal(&self, id: RunId, reason: &str) -> bool {
        self.vitals
            .lock()
            .active
            .get_mut(&id)
            .map(|cancel| cancel.take().map(|cancel| cancel.send(reason.into())))
            .is_some()
    }

    /// Ends every task and leaves its run open, to resume at the next start.
    pub(super) async fn interrupt_all(&self) {
        {
            let _desk = self.desk.lock();
            self.vitals.lock().active.values_mut().for_each(|cancel| *cancel = None);
        }
        self.until(Active::is_empty).await;
    }

    pub(super) async fn until(&self, holds: impl Fn(&Active) -> bool) {
        loop {
            let settled = self.settled.notified();
            if holds(&self.vitals.lock().active) {
                return;
            }
            settled.await;
        }
    }

    /// The caller holds the desk. `attended` says that someone waits for the answer.
    pub(super) fn spawn(self: &Arc<Self>, run: Run, attended: bool) {
        let (cancel, cancelled) = oneshot::channel();
        self.vitals.lock().active.insert(run.id, Some(cancel));
        self.announce_start(&run);
        let runtime = self.clone();
        let task = async move {
            let live =
                AssertUnwindSafe(runtime.live(Caller { attended, ..caller(&run) }, run.wait, cancelled)).catch_unwind();
            let fault = live
                .await
                .map_or(Some("its record broke down".into()), |lived| lived.err().map(|error| error.to_string()));
            if let Some(cause) = fault
                && runtime.vitals.lock().disk_retry.replace(Instant::now() + RETRY).is_none()
            {
                tracing::error!("run {} will resume when this is mended: {cause}", run.id);
            }
            _ = runtime.announce_run(run.id);
            runtime.tend_session().await;
            runtime.vitals.lock().active.remove(&run.id);
            runtime.settled.notify_waiters();
            runtime.poke();
        };
        tokio::spawn(task.in_current_span());
    }

    async fn live(&self, mut caller: Caller, waited: Option<Wait>, cancelled: oneshot::Receiver<String>) -> Result<()> {
        caller.kept = self.vitals.lock().parked.remove(&caller.run).map(|(kept, _)| kept).unwrap_or_default();
        let result = tokio::select! {
            biased;
            reason = cancelled => match reason {
                Ok(reason) => Ok(Ending::new(Outcome::Cancelled, reason)),
                Err(_interrupted) => return Ok(()),
            },
            result = AssertUnwindSafe(run::work(self, &mut caller)).catch_unwind() => {
                result.unwrap_or_else(|_| Ok(Ending::new(Outcome::Failed, "it broke down on a fault in MantisClaw; the log has more")))
            }
        };
        let ending = match end_or_wait(&caller, result) {
            Ok(ending) => ending,
            Err(halt) => {
                if let Halt::Model(ModelError::Unavailable { cause, retry_after }) = &halt {
                    self.note_outage(&caller.order, cause, *retry_after);
                }
                return self.park(&caller, waiting_for(&halt), waited);
            }
        };
        // An answer that no one waits for, and that no conversation holds, becomes a message.
        if !caller.attended
            && matches!(caller.order.cause, Cause::Owner | Cause::Workflow(_))
            && caller.order.conversation.is_none()
            && caller.order.ticket.is_none()
            && !caller.order.rehearsal
            && ending.outcome != Outcome::Cancelled
        {
            let (chat, now) = (self.registry.live.present().identity.chat.clone(), self.registry.clock.now());
            self.registry.journal.write(|db| {
                db.post(&crate::journal::Draft { slot: Some("answer"), ..caller.draft(&chat, &ending.summary, now) })
            })?;
        }
        self.conclude(&caller, ending)?;
        self.vitals.lock().disk_retry = None;
        Ok(())
    }

    fn park(&self, caller: &Caller, wait: Wait, waited: Option<Wait>) -> Result<()> {
        if let Wait::Owner { .. } = wait {
            self.vitals.lock().parked.insert(caller.run, (caller.kept.clone(), Instant::now() + KEEP));
        }
        // An outage is logged once for all runs, and a question is a message.
        if waited.as_ref() != Some(&wait) && !matches!(wait, Wait::Model(_) | Wait::Owner { .. }) {
            tracing::warn!("{}: run {} is {wait}", caller.order.agenda, caller.run);
        }
        self.vitals.lock().disk_retry = matches!(wait, Wait::Disk(_)).then(|| Instant::now() + RETRY);
        self.registry.journal.write(|db| {
            if let Wait::Budget(_) = wait {
                self.tell_stop(db, caller, &wait.to_string())?;
            }
            db.park_run(caller.run, &wait)
        })
    }

    fn note_outage(&self, order: &Order, cause: &str, retry_after: Option<Duration>) {
        let present = self.registry.live.present();
        let (config, model) = (present.config.clone(), model_of(&present, order));
        let mut vitals = self.vitals.lock();
        if vitals.outages.get(&model).is_none_or(|outage| outage.cause != cause) {
            tracing::warn!("the model is not available: {cause}. Work waits, and goes on by itself");
        }
        let tries = vitals.outages.get(&model).map_or(0, |outage| outage.tries + 1);
        // Short of 15 s, since the model itself spends a moment on quick retries.
        let wait = retry_after.unwrap_or(Duration::from_secs(1 << tries.min(3)));
        let retry = Instant::now() + wait.min(Duration::from_secs(86_400));
        vitals.outages.insert(model, Outage { cause: cause.into(), retry, tries, config });
    }

    pub(super) fn note_model_up(&self, model: &Option<String>) {
        if self.vitals.lock().outages.remove(model).is_some() {
            tracing::info!("the model answers again");
            self.poke();
        }
    }

    /// Why a background run should not even try the model now.
    pub(super) fn outage(&self, present: &Present, model: &Option<String>) -> Option<(String, Instant)> {
        let vitals = self.vitals.lock();
        let outage = vitals
            .outages
            .get(model)
            .filter(|outage| outage.retry > Instant::now() && Arc::ptr_eq(&outage.config, &present.config));
        outage.map(|outage| (outage.cause.clone(), outage.retry))
    }

    pub(super) fn retry_now(&self) {
        let (now, mut vitals) = (Instant::now(), self.vitals.lock());
        vitals.outages.values_mut().for_each(|outage| outage.retry = now);
        vitals.disk_retry = vitals.disk_retry.and(Some(now));
    }

    /// Cancels the open runs that an edit has overtaken, and resumes those whose wait is over.
    pub(super) fn supervise(
        self: &Arc<Self>,
        present: &Present,
        open: &[Run],
        active: &HashSet<RunId>,
        pass: Pass,
        survey: &mut Survey,
    ) -> Result<()> {
        self.vitals
            .lock()
            .parked
            .retain(|id, (_, until)| *until > Instant::now() && open.iter().any(|run| run.id == *id));
        if open.is_empty() {
            self.vitals.lock().disk_retry = None;
        }
        self.vitals.lock().outages.retain(|model, _| open.iter().any(|run| model_of(present, &run.order) == *model));
        // While a model is down, one run finds out for all whether it is back.
        let mut probed: HashSet<_> =
            open.iter().filter(|run| active.contains(&run.id)).map(|run| model_of(present, &run.order)).collect();
        let disk_retry = self.vitals.lock().disk_retry.filter(|retry| *retry > Instant::now());
        survey.again_at(disk_retry);
        for run in open.iter().filter(|run| pass != Pass::Farewell || run.order.cause == Cause::SessionEnd) {
            let orphan = run.order.rehearsal && !active.contains(&run.id);
            if let Some(reason) = overtaken(present, &run.order).or(orphan.then_some("the rehearsal was interrupted")) {
                if !active.contains(&run.id) {
                    self.cancel_parked(run, reason)?;
                    survey.started.push(run.id);
                    self.poke();
                }
                self.signal(run.id, reason);
                continue;
            }
            let model = model_of(present, &run.order);
            let for_model = matches!(run.wait, Some(Wait::Model(_))) && self.vitals.lock().outages.contains_key(&model);
            let outage = self.outage(present, &model);
            survey.again_at(outage.as_ref().map(|(_, retry)| *retry));
            if active.contains(&run.id)
                || disk_retry.is_some()
                || for_model && (probed.contains(&model) || outage.is_some())
                || !self.may_resume(present, run, survey)?
            {
                continue;
            }
            probed.extend(for_model.then_some(model));
            self.registry.journal.write(|db| db.resume_run(run.id))?;
            survey.started.push(run.id);
            self.spawn(run.clone(), false);
        }
        Ok(())
    }

    fn may_resume(&self, present: &Present, run: &Run, survey: &mut Survey) -> Result<bool> {
        let (registry, now) = (&self.registry, self.registry.clock.now());
        let Some(agenda) = run::fit_to_run(present, &caller(run)) else { return Ok(false) };
        let opens =
            agenda.hours.as_ref().filter(|_| run.order.cause != Cause::Manual).map(|hours| hours.next_open(now));
        let until = match &run.wait {
            _ if opens > Some(now) => opens,
            // An answer to any one of its children is reason to go on.
            Some(own @ Wait::Owner { .. }) => registry.journal.read(|db| {
                let lapses = |wait: &Wait| match wait {
                    Wait::Owner { approval, .. } => {
                        Ok(db.asked(*approval)?.filter(|asked| asked.is_pending(now)).map(|it| it.approval.lapses))
                    }
                    _ => Ok(None),
                };
                let all: Result<Vec<_>> = db.waits_below(run.id)?.iter().chain([own]).map(lapses).collect();
                Ok(all?.into_iter().min().flatten())
            })?,
            Some(Wait::Budget(_)) => {
                let tomorrow = registry.today(present) + chrono::TimeDelta::days(1);
                registry
                    .over_budget(&run.order, present, &agenda)?
                    .map(|_| tomorrow.max(now + chrono::TimeDelta::minutes(1)))
            }
            _ => None,
        };
        survey.next = survey.next.into_iter().chain(until).min();
        Ok(until.is_none())
    }
}

/// How the run ends, unless it is to wait.
pub(super) fn end_or_wait(
    caller: &Caller,
    result: std::result::Result<Ending, Halt>,
) -> std::result::Result<Ending, Halt> {
    // Neither has anyone to come back to.
    let impatient = caller.order.rehearsal || caller.attended && !caller.origin().cause.is_agenda_work();
    match result {
        Ok(_) | Err(Halt::Wait(Wait::Owner { .. })) => result,
        Err(Halt::Model(ModelError::Unavailable { .. }) | Halt::Wait(_)) if !impatient => result,
        Err(Halt::Blocked(reason)) => Ok(Ending::new(Outcome::Blocked, reason)),
        Err(halt) => Ok(Ending::new(Outcome::Failed, halt.to_string())),
    }
}

pub(super) fn waiting_for(halt: &Halt) -> Wait {
    match halt {
        Halt::Wait(wait) => wait.clone(),
        Halt::Model(ModelError::Unavailable { cause, .. }) => Wait::Model(cause.clone()),
        other => Wait::Model(other.to_string()),
    }
}

/// The model that the order's agenda names. None stands for the home's own.
fn model_of(present: &Present, order: &Order) -> Option<String> {
    present.identity.agenda(&order.agenda).and_then(|agenda| agenda.llm.clone())
}

fn caller(run: &Run) -> Caller {
    Caller { run: run.id, order: run.order.clone(), room: ROOM, ..Caller::default() }
}

/// Why the run's order no longer stands, if it does not. A file that cannot be read withdraws nothing.
fn overtaken(present: &Present, order: &Order) -> Option<&'static str> {
    let Some(agenda) = present.identity.agenda(&order.agenda) else {
        return present.identity.complete.then_some("its agenda was removed");
    };
    let task = agenda.tasks.iter().find(|task| task.key == order.job);
    match task {
        _ if agenda.held || !order.cause.is_agenda_work() => None,
        Some(task) => task.done.then_some("its box was ticked"),
        None if !order.job.is_empty() => Some("its task was edited or removed"),
        None => (agenda.order_hash != order.text_hash).then_some("its instruction was edited"),
    }
}
