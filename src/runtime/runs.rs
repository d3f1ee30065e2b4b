//! The life of a run's task: spawned, parked, resumed, cancelled or interrupted.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tracing::Instrument;

use super::observer::Ending;
use super::{Runtime, run};
use crate::journal::{Result, Run};
use crate::llm::ModelError;
use crate::protocol::RunId;
use crate::protocol::run::{Cause, Order, Outcome, Wait};
use crate::registry::{Caller, Halt};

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
    pub(super) fn cancel_parked(&self, run: &Run, reason: &str) -> Result<()> {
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
    pub(super) fn signal(&self, id: RunId, reason: &str) -> bool {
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

pub(super) fn caller(run: &Run) -> Caller {
    Caller { run: run.id, order: run.order.clone(), room: ROOM, ..Caller::default() }
}
