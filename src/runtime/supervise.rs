//! What a tick does about open runs, and the outages that they wait on.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::runs::caller;
use super::tick::{Pass, Survey};
use super::{Outage, Runtime, run};
use crate::journal::{Result, Run};
use crate::protocol::RunId;
use crate::protocol::run::{Cause, Order, Wait};
use crate::registry::Present;

impl Runtime {
    pub(super) fn note_outage(&self, order: &Order, cause: &str, retry_after: Option<Duration>) {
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

/// The model that the order's agenda names. None stands for the home's own.
fn model_of(present: &Present, order: &Order) -> Option<String> {
    present.identity.agenda(&order.agenda).and_then(|agenda| agenda.llm.clone())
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
