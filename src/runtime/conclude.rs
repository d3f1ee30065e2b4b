//! What the end of a run means for its agenda. The outcome, the trace and the record change in one transaction.

use std::time::Duration;

use super::Runtime;
use super::closing::Closing;
use super::observer::Ending;
use super::tell::{SKILL_STEPS, offer_skill, work_steps};
use crate::identity::{Agenda, Schedule, Task, edit};
use crate::journal::{Db, JobRef, Result};
use crate::protocol::Time;
use crate::protocol::effect::Effect;
use crate::protocol::run::{Brief, Cause, Order, Outcome, Step, effects};
use crate::protocol::text::preview;
use crate::registry::trace::{Advance, Changed, Interest, Look, Lookout, Mode};
use crate::registry::{Caller, Present, Spawn};

impl Runtime {
    pub(super) fn conclude(&self, caller: &Caller, mut ending: Ending) -> Result<()> {
        let (registry, order, now) = (&self.registry, &caller.order, self.registry.clock.now());
        let present = registry.live.present();
        present.redactor.scrub(&mut ending.summary);
        self.stop_children(caller.run, &format!("run {}, which it worked for, ended {}", caller.run, ending.outcome))?;
        let (steps, brief, run) = registry
            .journal
            .read(|db| Ok((db.all_steps(caller.run)?, db.brief(caller.run)?, db.find_run(caller.run)?)))?;
        // By the journal's name for it, which follows a renamed heading.
        let agenda = run.as_ref().and_then(|run| present.identity.agenda(&run.order.agenda));
        let agenda = agenda.filter(|_| order.cause.is_agenda_work() && !order.rehearsal);
        let task = agenda.and_then(|agenda| agenda.tasks.iter().find(|task| task.key == order.job));
        let undone = !ending.outcome.is_success() || task.is_some() && ending.outcome == Outcome::Quiet;
        let unshown = match agenda {
            Some(agenda) if undone => self.unshown(&present, agenda, task, order, brief.as_ref())?,
            _ => Vec::new(),
        };
        registry.journal.write(|db| {
            db.end_run(caller.run, ending.outcome, &ending.summary, now)?;
            ending.verdict.as_ref().map(|verdict| db.save_verdict(caller.run, verdict)).transpose()?;
            if order.job.is_empty()
                && order.parent.is_none()
                && ending.outcome != Outcome::Continued
                && !order.rehearsal
            {
                db.end_task_grants(caller.job())?;
            }
            if let Cause::Undo(_) = order.cause {
                hide_undo(db, &present, &steps, now)?;
            }
            if order.cause == Cause::Owner && ending.outcome == Outcome::Done && work_steps(&steps) >= SKILL_STEPS {
                offer_skill(db, caller, &present.identity.chat, now)?;
            }
            let Some((agenda, mut record)) = agenda.zip(db.record(order.agenda_id)?) else { return Ok(()) };
            let (brief, steps) = (brief.unwrap_or_default(), &steps[..]);
            let closing = Closing { db, present: &present, agenda, task, caller, ending: &ending, brief, steps, now };
            closing.settle(&mut record, unshown)?;
            db.save_record(&mut record)
        })?;
        run.iter().filter(|_| !ending.outcome.is_success()).for_each(|run| self.withdraw(run));
        let (tokens, summary) = (run.map_or(0, |run| run.tokens), preview(&ending.summary, 200));
        tracing::info!("{}: run {} ended {} ({tokens} tokens): {summary}", order.agenda, caller.run, ending.outcome);
        if let Some(agenda) = agenda.filter(|_| ending.outcome == Outcome::Done) {
            self.strike_off(agenda, task, caller);
        }
        Ok(())
    }

    /// The changes that a run had before it and that its brief does not stand for. They are no reason to try again.
    fn unshown(
        &self,
        present: &Present,
        agenda: &Agenda,
        task: Option<&Task>,
        order: &Order,
        brief: Option<&Brief>,
    ) -> Result<Vec<Changed>> {
        let one_item = agenda.each && task.is_none();
        let partly = brief.is_none_or(|brief| brief.more) || order.backlog && !one_item;
        if !partly && (order.changed.is_empty() || one_item) {
            return Ok(Vec::new());
        }
        let (id, settle) = (order.agenda_id, Duration::ZERO);
        let look = Look { present, agenda, id, task, settle, next_few: false, may_write: false };
        let mut changed = Lookout::default().look(&self.registry, &look)?.changed;
        // A log that is gone may have been shown under the name that rotation gave it.
        changed.retain(|change| {
            if order.changed.contains(&change.path) {
                partly || change.now.hash.is_empty()
            } else {
                partly && !one_item
            }
        });
        Ok(changed)
    }

    /// Ticks the task's box, or takes out a one-time reminder that has fired. The gate ticks a box that this misses.
    fn strike_off(&self, agenda: &Agenda, task: Option<&Task>, caller: &Caller) {
        let once = agenda.scheduled && matches!(agenda.schedule, Some(Schedule::At(_)));
        let last = agenda.tasks.iter().all(|other| other.done || other.key == caller.order.job);
        let spent = once && last && caller.order.cause != Cause::Manual;
        let strike = |source: &str| match task {
            _ if spent => edit::unschedule(source, &agenda.name),
            Some(task) => edit::tick(source, &agenda.name, &task.key, caller.run).ok_or_else(String::new),
            None => Err(String::new()),
        };
        if (spent || task.is_some()) && self.registry.live.store.edit(agenda.file, strike).is_ok() {
            _ = self.registry.journal.write(|db| {
                let Some(mut record) = db.record(caller.order.agenda_id)? else { return Ok(()) };
                let finished = record.jobs.get_mut(&caller.order.job).and_then(|job| job.finished.as_mut());
                finished.into_iter().for_each(|finished| finished.ticked = Some(self.registry.clock.now()));
                db.save_record(&mut record)
            });
        }
    }
}

/// Puts an undo's writes into every trace, so that they wake nothing.
fn hide_undo(db: &Db<'_>, present: &Present, steps: &[Step], now: Time) -> Result<()> {
    for mut record in db.records()? {
        let Some(agenda) = present.identity.agenda(&record.name) else { continue };
        let tasks = agenda.tasks.iter().filter(|task| record.jobs.contains_key(&task.key) && !task.done);
        for task in tasks.map(Some).chain([None]) {
            let (interest, job) = (
                Interest::new(present, agenda, task),
                JobRef { agenda: record.id, key: task.map_or("", |task| &task.key) },
            );
            Advance::new(db, &interest, job, now).over(Mode::Undo, &Brief::default(), effects(steps))?.save()?;
        }
        for attempt in record.jobs.values_mut().filter_map(|job| job.attempt.as_mut()) {
            let changes = effects(steps).filter_map(Effect::change);
            attempt.seen.extend(changes.map(|change| (change.path.clone(), change.after.clone())));
        }
        db.save_record(&mut record)?;
    }
    Ok(())
}
