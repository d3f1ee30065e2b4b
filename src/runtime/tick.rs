//! One tick: read the present state, ask the gate about each agenda, and start what is due. It calls no model.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::gate::{Decision, Gate, Glance};
use super::{Desk, Runtime, records};
use crate::identity::{Agenda, Task, Trigger, edit};
use crate::journal::{self, Queued, Record, Result, Run};
use crate::protocol::channel::Platform;
use crate::protocol::effect::{hash, is_polled};
use crate::protocol::event::Event;
use crate::protocol::run::{Cause, Order, Outcome, Wait};
use crate::protocol::view::{Health, State};
use crate::protocol::{AgendaId, Problem, RunId, Time};
use crate::registry::trace::{Look, Lookout};
use crate::registry::{Present, poll};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    Heartbeat,
    /// With no settling, as of this time.
    WorkOff(Time),
    /// Only the hooks on `session_end`.
    Farewell,
    /// Decides, but starts and writes nothing.
    Report,
}

#[derive(Default)]
pub struct Survey {
    /// Only in a report.
    pub agendas: Vec<Sight>,
    pub problems: Vec<Problem>,
    pub health: Option<Health>,
    /// The runs that were started or resumed, and how many were open before.
    pub started: Vec<RunId>,
    pub open: usize,
    pub watched: usize,
    /// The URLs and probes that agendas depend on, and the polls of them that were started.
    pub(super) sources: Vec<(Arc<Agenda>, String)>,
    pub(super) polls: Vec<JoinHandle<()>>,
    /// The next clock time, and the next moment at which something will have settled or may be tried again.
    pub next: Option<Time>,
    pub again: Option<Instant>,
    /// `next` without polls and the session's end, which are not worth an alarm that looks at the clock all day.
    pub(super) clock_time: Option<Time>,
}

/// One agenda, as the gate sees it.
pub struct Sight {
    pub agenda: Arc<Agenda>,
    pub record: Record,
    pub state: State,
    pub next: Option<Time>,
    pub deferred: Option<&'static str>,
    pub run: Option<Run>,
    /// What it depends on, beside its `watch`.
    pub inputs: Vec<String>,
}

impl Survey {
    pub(super) fn again_at(&mut self, moment: Option<Instant>) {
        self.again = self.again.into_iter().chain(moment).min();
    }
}

/// What the gate needs for one agenda.
struct Subject<'a> {
    present: &'a Present,
    agenda: &'a Agenda,
    event: Option<&'a Queued>,
    pass: Pass,
}

impl Runtime {
    /// The state of every agenda, without acting on it.
    pub fn report(self: &Arc<Self>) -> Result<Survey> {
        self.survey(Pass::Report)
    }

    pub(super) fn survey(self: &Arc<Self>, pass: Pass) -> Result<Survey> {
        let (journal, acts) = (&self.registry.journal, pass != Pass::Report);
        let (mut desk, mut survey) = (self.desk.lock(), Survey::default());
        if self.stop.is_cancelled() && acts && pass != Pass::Farewell {
            return Ok(survey);
        }
        let (present, unsettled) = self.registry.live.refresh(!matches!(pass, Pass::WorkOff(_)));
        survey.again_at(unsettled.map(|wait| Instant::now() + wait));
        if acts {
            journal.probe()?;
        }
        // In this order: a run that ends in between then counts as still going, and its record is left alone.
        let active: HashSet<_> = self.vitals.lock().active.keys().copied().collect();
        let (mut open, events) = journal.read(|db| Ok((db.open_runs()?, db.next_events()?)))?;
        let records = records::adopt(journal, &present.identity, acts)?;
        survey.open = open.len();
        for run in &mut open {
            // Its heading may have been renamed just now.
            if let Some(record) = records.iter().find(|record| record.id == run.order.agenda_id && record.id != 0) {
                run.order.agenda.clone_from(&record.name);
            }
        }
        if acts {
            self.supervise(&present, &open, &active, pass, &mut survey)?;
        }
        // An undo has to reach the traces before anyone looks at its files.
        let undoing = acts && open.iter().any(|run| matches!(run.order.cause, Cause::Undo(_)));
        let at_work = open.iter().filter(|run| run.order.cause.is_agenda_work() && !run.order.rehearsal);
        let busy: HashMap<AgendaId, &Run> = at_work.map(|run| (run.order.agenda_id, run)).collect();
        let mut watching = HashMap::new();
        for (agenda, mut record) in present.identity.agendas.iter().zip(records) {
            watching.extend((!agenda.held && !agenda.paused).then_some((record.id, agenda)));
            let subject = Subject { present: &present, agenda, event: events.get(&agenda.name), pass };
            let (before, run) = (record.clone(), busy.get(&record.id).copied());
            let decision = match run {
                Some(run) if run.outcome == Outcome::Running => {
                    Decision { state: State::Running, ..Decision::default() }
                }
                Some(run) if run.wait != Some(Wait::Agenda) || !agenda.held && !agenda.paused => {
                    Decision { state: State::Waiting, ..Decision::default() }
                }
                Some(_) => {
                    Decision { state: if agenda.held { State::Held } else { State::Paused }, ..Decision::default() }
                }
                None if undoing || pass == Pass::Farewell && agenda.on != Some(Trigger::SessionEnd) => continue,
                None => self.at_gate(&mut desk.lookout, &subject, &mut record, |gate| gate.decide())?,
            };
            survey.next = survey.next.into_iter().chain(decision.next).min();
            survey.again_at(decision.settling.map(|wait| Instant::now() + wait));
            if acts {
                self.carry_out(agenda, &before, record, decision, &mut survey)?;
            } else {
                let Decision { state, next, deferred, .. } = decision;
                let inputs = desk.lookout.inputs(record.id).to_vec();
                survey.agendas.push(Sight {
                    agenda: agenda.clone(),
                    record: before,
                    state,
                    next,
                    deferred,
                    run: run.cloned(),
                    inputs,
                });
            }
        }
        for (id, agenda) in watching
            .iter()
            .filter(|(_, agenda)| agenda.has_work() && matches!(pass, Pass::Heartbeat | Pass::WorkOff(_)))
        {
            let read = desk
                .lookout
                .inputs(*id)
                .iter()
                .filter(|key| is_polled(key) && agenda.schedule.is_none() && agenda.on.is_none());
            survey.sources.extend(poll::watched(agenda).chain(read.cloned()).map(|key| (Arc::clone(agenda), key)));
        }
        desk.lookout.retain(|id, job| {
            watching
                .get(&id)
                .is_some_and(|agenda| job.is_empty() || agenda.tasks.iter().any(|task| !task.done && task.key == job))
        });
        self.gather_problems(&mut desk, &present, &open, pass, &mut survey);
        if acts {
            self.deliver(&present)?;
            let home = self.registry.live.home().root();
            if desk.lookout.follow(&[home.into(), home.join("identity"), home.join("config")]) {
                survey.again_at(Some(Instant::now()));
            }
        }
        survey.watched = desk.lookout.watched();
        Ok(survey)
    }

    fn at_gate<T>(
        &self,
        lookout: &mut Lookout,
        subject: &Subject<'_>,
        record: &mut Record,
        ask: impl FnOnce(Gate<'_>) -> T,
    ) -> T {
        let &Subject { present, agenda, event, pass } = subject;
        let (id, settle) = (record.id, agenda.settle.unwrap_or(present.config.settings.runtime.settle));
        let mut look = |task: Option<&Task>, glance| {
            let settle = if pass == Pass::Heartbeat && glance != Glance::Now { settle } else { Duration::ZERO };
            let (next_few, may_write) = (glance == Glance::NextFew, pass != Pass::Report);
            lookout.look(&self.registry, &Look { present, agenda, id, task, settle, next_few, may_write })
        };
        let conditions =
            |task: Option<&Task>| hash(format!("{}{:?}", present.conditions(agenda), task.map(|task| &task.done_when)));
        let now = if let Pass::WorkOff(now) = pass { now } else { self.registry.clock.now() };
        let (paused, decision) = (present.is_paused(agenda), Decision::default());
        ask(Gate { agenda, record, now, paused, event, conditions: &conditions, look: &mut look, decision })
    }

    /// The claim of a time or an event and the start of its run are one transaction.
    fn carry_out(
        self: &Arc<Self>,
        agenda: &Agenda,
        before: &Record,
        mut record: Record,
        decision: Decision,
        survey: &mut Survey,
    ) -> Result<()> {
        let now = self.registry.clock.now();
        for (task, run) in &decision.boxes {
            let tick = |source: &str| Ok(edit::tick(source, &agenda.name, task, *run).unwrap_or_else(|| source.into()));
            match (
                self.registry.live.store.edit(agenda.file, tick),
                record.jobs.get_mut(task).and_then(|job| job.finished.as_mut()),
            ) {
                (Ok(()), Some(finished)) => _ = finished.ticked.get_or_insert(now),
                (Ok(()), None) => {}
                (Err(error), _) => {
                    survey.problems.push(Problem::new(agenda.file, None, format!("a box cannot be ticked: {error:#}")))
                }
            }
        }
        if record == *before && decision.order.is_none() {
            return Ok(());
        }
        let run = self.registry.journal.write(|db| {
            if let Some(times) = decision.missed {
                self.record_missed(db, agenda, &mut record, times)?;
            }
            decision.event.map(|event| db.take_event(event)).transpose()?;
            db.save_record(&mut record)?;
            decision.order.map(|order| db.start_run(order, now)).transpose()
        })?;
        if let Some(run) = run {
            survey.started.push(run.id);
            self.spawn(run, false);
        }
        Ok(())
    }

    fn gather_problems(&self, desk: &mut Desk, present: &Present, open: &[Run], pass: Pass, survey: &mut Survey) {
        // While an edit settles, its half-typed lines are not worth a line in the log.
        let identity = if pass == Pass::Report { &present.latest } else { &present.identity };
        let mut own = std::mem::take(&mut survey.problems);
        own.extend(Platform::ALL.into_iter().flat_map(|platform| self.channel_problems(present, platform)));
        let known = present.config.problems.iter().chain(&identity.problems).chain(desk.lookout.problems());
        let mut seen = HashSet::new();
        survey.problems = known.cloned().chain(own).filter(|problem| seen.insert(problem.clone())).collect();
        if pass != Pass::Report {
            seen.difference(&desk.reported).for_each(|problem| tracing::warn!("{problem}"));
            desk.reported.difference(&seen).for_each(|problem| tracing::info!("{} is mended", problem.file));
            if seen != desk.reported {
                self.registry.events.publish(Event::Problem { problems: survey.problems.clone() });
            }
            self.vitals.lock().problems = !seen.is_empty();
            desk.reported = seen;
            return;
        }
        // From the journal too, so that a report tells the same with the daemon down.
        let waits = || open.iter().filter_map(|run| run.wait.as_ref());
        let outage = self.vitals.lock().outages.values().next().map(|outage| Wait::Model(outage.cause.clone()));
        let fault = self.vitals.lock().tick_fault.clone();
        let model = outage.or_else(|| waits().find(|wait| matches!(wait, Wait::Model(_))).cloned());
        let disk = waits().find(|wait| matches!(wait, Wait::Disk(_))).map(Wait::to_string);
        let disk = fault.or(self.registry.journal.trouble().map(|error| error.to_string())).or(disk);
        survey.problems.extend(model.map(|wait| Problem::new("config/default.yaml", None, wait.to_string())));
        survey.problems.extend(disk.iter().map(|cause| Problem::new(journal::FILE, None, cause)));
        survey.health = Some(match self.health() {
            health if health == Health::Failing || disk.is_some() => Health::Failing,
            _ if survey.problems.is_empty() => Health::Healthy,
            _ => Health::Degraded,
        });
    }

    /// Starts the owner's own order, or with `by_hand` the next work of its agenda. The error is for the owner.
    pub(super) fn start(
        self: &Arc<Self>,
        mut order: Order,
        by_hand: bool,
        attended: bool,
    ) -> Result<std::result::Result<RunId, String>> {
        let (mut desk, journal) = (self.desk.lock(), &self.registry.journal);
        if let Some(run) = self.holder(&order)? {
            return Ok(Ok(run.id));
        }
        let present = self.registry.live.refresh(false).0;
        let open = journal.read(|db| db.open_runs())?;
        let mut records = present.identity.agendas.iter().zip(records::adopt(journal, &present.identity, true)?);
        let mut save = None;
        if let Some((agenda, mut record)) = records.find(|(agenda, _)| agenda.name == order.agenda) {
            order.agenda_id = record.id;
            let busy = open.iter().find(|run| {
                run.order.agenda_id == record.id && run.order.cause.is_agenda_work() && !run.order.rehearsal
            });
            if let Some(run) = busy.filter(|_| by_hand && !order.rehearsal) {
                return Ok(Err(format!(
                    "\"{}\" is {} as run {}; `mantisclaw cancel {2}` stops that",
                    agenda.name, run.outcome, run.id
                )));
            }
            if by_hand {
                let subject = Subject { present: &present, agenda, event: None, pass: Pass::Report };
                let Some(next) = self.at_gate(&mut desk.lookout, &subject, &mut record, |gate| gate.by_hand())? else {
                    return Ok(Err(format!("\"{}\" has no open task", agenda.name)));
                };
                order = Order { rehearsal: order.rehearsal, ..next };
                save = Some(record).filter(|_| !order.rehearsal);
            }
        }
        present.redactor.scrub(&mut order.task);
        order.plan.iter_mut().for_each(|call| present.redactor.json(&mut call.args));
        let run = journal.write(|db| {
            save.as_mut().map(|record| db.save_record(record)).transpose()?;
            db.start_run(order, self.registry.clock.now())
        })?;
        let id = run.id;
        self.spawn(run, attended);
        Ok(Ok(id))
    }
}
