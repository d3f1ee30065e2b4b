//! What the runtime itself tells the owner, and the hooks that a run's end sets off.

use super::closing::Closing;
use super::{Runtime, pace};
use crate::identity::{Agenda, Trigger};
use crate::journal::{Db, Draft, Record, Result};
use crate::protocol::Time;
use crate::protocol::run::{Cause, Order, Outcome, Step};
use crate::protocol::text::preview;
use crate::registry::Caller;

/// A run of this many steps is worth keeping as a skill.
pub const SKILL_STEPS: usize = 5;

impl Closing<'_> {
    /// Tells the owner, and the agendas that wait for this one.
    pub fn tell(&self, record: &mut Record, again: bool) -> Result<()> {
        let &Self { db, agenda, caller, ending, steps, now, .. } = self;
        let (outcome, name) = (ending.outcome, &agenda.name);
        let still_stopped =
            record.jobs.values().any(|job| job.attempt.as_ref().is_some_and(|attempt| attempt.outcome.is_stop()));
        if outcome.is_stop() {
            // A task that stops is news of its own, and so is the first item to fail.
            record.stopped &= again || self.task.is_none() && !agenda.each;
            tell_stop(db, caller, agenda, record, &format!("{outcome}: {}", ending.summary), now)?;
        } else if outcome.is_success() && !still_stopped && std::mem::take(&mut record.stopped) {
            db.post(&caller.draft(agenda, &format!("\"{name}\" works again."), now))?;
        }
        if outcome == Outcome::Done && caller.order.plan.is_none() && work_steps(steps) > 0 {
            let plan = pace::plan_hash(steps);
            let routine = record.last_plan.replace(plan.clone()) == Some(plan) || work_steps(steps) >= SKILL_STEPS;
            if routine && record.offered.replace(agenda.order_hash.clone()).as_ref() != Some(&agenda.order_hash) {
                offer_skill(db, caller, agenda, now)?;
            }
        }
        let trigger = match outcome {
            Outcome::Done => Trigger::After(name.clone()),
            Outcome::Failed | Outcome::Stuck => Trigger::RunFailed,
            _ => return Ok(()),
        };
        // What another agenda said may hold entries that the hook's soul does not; a failure's cause is the runtime's own words.
        let detail =
            if outcome == Outcome::Done { String::new() } else { format!(": {}", preview(&ending.summary, 300)) };
        let cause = Cause::Event(format!("run {} of \"{name}\" ended {outcome}{detail}", caller.run));
        let hooks = self.present.hooks(&trigger).filter(|hook| hook.name != *name);
        hooks.into_iter().try_for_each(|hook| db.queue_event(&hook.name, &cause, caller.order.hop + 1, now))
    }
}

impl Runtime {
    pub(super) fn record_missed(
        &self,
        db: &Db<'_>,
        agenda: &Agenda,
        record: &mut Record,
        (first, last): (Time, Time),
    ) -> Result<()> {
        let order = Order {
            agenda: agenda.name.clone(),
            agenda_id: record.id,
            cause: Cause::Clock { first, last },
            ..Order::default()
        };
        let late = humantime::format_duration(agenda.catch_up);
        let (summary, now) =
            (format!("{}, and that is over {late} ago (catch_up)", order.why(agenda.zone)), self.registry.clock.now());
        let run = db.start_run(order, now)?;
        db.end_run(run.id, Outcome::Missed, &summary, now)?;
        tell_stop(
            db,
            &Caller { run: run.id, order: run.order, ..Caller::default() },
            agenda,
            record,
            &format!("missed: {summary}"),
            now,
        )
    }

    pub(super) fn tell_stop(&self, db: &Db<'_>, caller: &Caller, reason: &str) -> Result<()> {
        let present = self.registry.live.present();
        let Some((agenda, mut record)) = caller.agenda(&present).zip(db.record(caller.order.agenda_id)?) else {
            return Ok(());
        };
        tell_stop(db, caller, &agenda, &mut record, reason, self.registry.clock.now())?;
        db.save_record(&mut record)
    }
}

/// Once, however often it stops before it recovers.
fn tell_stop(
    db: &Db<'_>,
    caller: &Caller,
    agenda: &Agenda,
    record: &mut Record,
    reason: &str,
    now: Time,
) -> Result<()> {
    if !std::mem::replace(&mut record.stopped, true) {
        db.post(&caller.draft(
            agenda,
            &format!("\"{}\" stopped in run {}, {}", agenda.name, caller.run, preview(reason, 1000)),
            now,
        ))?;
    }
    Ok(())
}

pub fn work_steps(steps: &[Step]) -> usize {
    steps.iter().filter(|step| step.ok() && step.control.is_none() && step.slot.matches('.').count() == 1).count()
}

pub fn offer_skill(db: &Db<'_>, caller: &Caller, agenda: &Agenda, now: Time) -> Result<()> {
    let text = format!(
        "Run {0} looks like a routine. `mantisclaw skill add run:{0}` saves its steps as a skill, which needs no planner.",
        caller.run
    );
    // No contact has this name, so a mere tip rings nobody's phone.
    let to = &["the dashboard".into()];
    db.post(&Draft { key: Some("skill offer"), to, ..caller.draft(agenda, &text, now) }).map(drop)
}
