//! Child runs: delegates and workflow steps.
//!
//! A child works inside its parent's call, so only the run at the top has a task and is resumed. What a child must
//! wait for halts the runs above it too, and each finds its children again by making its calls again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::observer::Ending;
use super::runs::{ROOM, end_or_wait, waiting_for};
use super::{Runtime, run, turn};
use crate::journal::{self, Run};
use crate::protocol::RunId;
use crate::protocol::run::{Cause, Order, Outcome};
use crate::registry::{Caller, Halt, Kept, Spawn};

/// What the run's children that wait have kept, such as their shells.
#[derive(Default)]
struct Parked(Mutex<HashMap<RunId, Kept>>);

/// Clears up after a child, also if its parent drops it half-way.
struct AtWork<'a>(&'a Runtime, &'a Kept, RunId);

impl Drop for AtWork<'_> {
    fn drop(&mut self) {
        turn::leave(self.1, self.2);
        self.0.vitals.lock().active.remove(&self.2);
        self.0.settled.notify_waiters();
    }
}

#[async_trait]
impl Spawn for Runtime {
    async fn child(&self, parent: &Caller, order: Order, limit: Option<Duration>) -> Result<Run, Halt> {
        let journal = &self.registry.journal;
        if let Some(over) = self.holder(&order)?.filter(|run| !run.outcome.is_open()) {
            return Ok(over);
        }
        turn::leave(&parent.family, parent.run);
        let seat = if order.plan.is_none() { self.seat(parent).await } else { None };
        let (cancel, cancelled) = oneshot::channel();
        let run = {
            let _desk = self.desk.lock();
            let run = match self.holder(&order)? {
                Some(cancelled) if !cancelled.outcome.is_open() => return Ok(cancelled),
                Some(run) => journal.write(|db| db.resume_run(run.id)).map(|()| run)?,
                None => journal.write(|db| db.start_run(order, self.registry.clock.now()))?,
            };
            self.vitals.lock().active.insert(run.id, Some(cancel));
            run
        };
        let _at_work = AtWork(self, &parent.family, run.id);
        self.announce_start(&run);
        let parked = parent.kept.get::<Parked>();
        let mut caller = Caller {
            run: run.id,
            order: Order { agenda: parent.order.agenda.clone(), ..run.order.clone() },
            // A step that calls a tool gets all of its result. A planner takes what its window has room for.
            room: if run.order.plan.is_some() { usize::MAX } else { ROOM },
            kept: parked.0.lock().remove(&run.id).unwrap_or_default(),
            top: Some(parent.top.clone().unwrap_or_else(|| Arc::new(parent.order.clone()))),
            family: parent.family.clone(),
            attended: parent.attended,
        };
        turn::sit(&caller, seat);
        let result = tokio::select! {
            biased;
            // A shutdown closes the channel instead, and ends the task at the top.
            Ok(reason) = cancelled => Ok(Ending::new(Outcome::Cancelled, reason)),
            result = Box::pin(run::work(self, &mut caller)) => result,
            () = tokio::time::sleep(limit.unwrap_or_default()), if limit.is_some() => {
                let limit = humantime::format_duration(limit.unwrap_or_default());
                Ok(Ending::new(Outcome::Failed, format!("it took over {limit}")))
            }
        };
        match end_or_wait(&caller, result) {
            Ok(ending) => self.conclude(&caller, ending)?,
            Err(halt) => {
                journal.write(|db| db.park_run(run.id, &waiting_for(&halt)))?;
                parked.0.lock().insert(run.id, caller.kept);
                self.announce_run(run.id)?;
                // Its siblings may work on for long, and the owner should get its question now.
                self.poke();
                return Err(halt);
            }
        }
        self.announce_run(run.id)?;
        Ok(journal.read(|db| db.find_run(run.id))?.unwrap_or(run))
    }

    fn stop_children(&self, id: RunId, reason: &str) -> journal::Result<()> {
        let (journal, now) = (&self.registry.journal, self.registry.clock.now());
        for run in journal.read(|db| db.open_descendants(id))? {
            journal.write(|db| db.end_run(run.id, Outcome::Cancelled, reason, now))?;
            self.withdraw(&run);
            self.announce_run(run.id)?;
        }
        Ok(())
    }
}

impl Runtime {
    /// The run that has this order's ticket already.
    pub(super) fn holder(&self, order: &Order) -> journal::Result<Option<Run>> {
        order.ticket.as_ref().map_or(Ok(None), |ticket| self.registry.journal.read(|db| db.run_with_ticket(ticket)))
    }

    /// If another agent does the run's work, tells it to stop.
    pub(super) fn withdraw(&self, run: &Run) {
        if let (Cause::Handed { to }, Some(peers)) = (&run.order.cause, self.registry.team.peers()) {
            peers.cancel(to, &run.key());
        }
    }
}
