//! Runs as the owner sees them: the list, one in full, its diffs and its receipt.

use std::time::Duration;

use super::Agent;
use super::dispatch::{Answer, find_agenda};
use crate::identity::CHAT;
use crate::journal::{self, Run};
use crate::protocol::RunId;
use crate::protocol::chat::Usage;
use crate::protocol::effect::{Change, Effect, How, Snapshot, net_changes};
use crate::protocol::run::{Brief, Cause, Step, StepState, effects};
use crate::protocol::text::{decode, preview, shorten};
use crate::protocol::view::{Child, Diff, Failure, Feed, Receipt, Response, RunView, StepView, TickView, Why};

/// The most of one result or diff that a view holds, in tokens.
const SHOWN: usize = 20_000;
const GLIMPSE: usize = 200;
const RUNS_OF_A_TICK: usize = 5;

fn view(run: &Run, steps: &[Step], cost: Option<f64>, in_full: bool) -> RunView {
    RunView {
        id: run.id,
        parent: run.order.parent.map(|parent| parent.run),
        agenda: run.order.agenda.clone(),
        outcome: run.outcome,
        summary: if in_full { run.summary.clone() } else { shorten(&run.summary, 500, |_| "…".into()).into() },
        tokens: run.tokens,
        cost,
        changed: net_changes(effects(steps)).into_iter().map(|change| change.path).collect(),
        steps: steps
            .iter()
            .filter(|step| step.state != StepState::Started)
            .map(|step| StepView::of(step, in_full.then_some(SHOWN)))
            .collect(),
        started: run.started,
        ended: run.ended,
    }
}

fn child(run: &Run) -> Child {
    let task = preview(&run.order.task, 80);
    let title = match &run.order.cause {
        Cause::Step { name, .. } => name.clone(),
        Cause::Workflow(launch) => format!("workflow {}", launch.name),
        Cause::Handed { to } => format!("@{to} {task}"),
        _ => task,
    };
    Child { id: run.id, title, outcome: run.outcome, tokens: run.tokens }
}

fn receipt(run: &Run, brief: Option<&Brief>, steps: &[Step], (usage, cost): (Usage, Option<f64>)) -> Receipt {
    let mut receipt = Receipt {
        read: brief.iter().flat_map(|brief| brief.shown.keys().cloned()).collect(),
        changed: net_changes(effects(steps))
            .iter()
            .map(|change| format!("{} {}", change.verb(), change.path))
            .collect(),
        failed: steps
            .iter()
            .filter(|step| step.failed())
            .map(|step| format!("{}: {}", step.tool, preview(&step.result, 200)))
            .collect(),
        tokens: run.tokens,
        usage,
        cost,
        ..Receipt::default()
    };
    for effect in effects(steps) {
        match effect {
            Effect::Read(reading) if !receipt.read.contains(&reading.path) => receipt.read.push(reading.path.clone()),
            Effect::Sent { text, delivered: true } => receipt.sent.push(text.clone()),
            Effect::Scheduled { name, removed } => {
                receipt.scheduled.push(format!("{} {name}", if *removed { "removed" } else { "added" }))
            }
            Effect::Reached(what) => receipt.reached.push(what.clone()),
            Effect::Tainted(source) if !receipt.read.contains(source) => receipt.read.push(source.clone()),
            _ => {}
        }
    }
    receipt
}

/// Of a tool that pictures a screen at each step, only the latest.
fn pictures(steps: &[Step]) -> Vec<Snapshot> {
    let mut all: Vec<(&str, Snapshot)> = Vec::new();
    for step in steps {
        for effect in &step.effects {
            if let Effect::Picture { content, .. } = effect {
                all.retain(|(tool, _)| *tool != step.tool || !["browser", "computer"].contains(tool));
                all.push((&step.tool, content.clone()));
            }
        }
    }
    all.into_iter().map(|(_, content)| content).collect()
}

impl Agent {
    pub(super) fn find_run(&self, id: RunId) -> Result<Run, Failure> {
        let run = self.registry().journal.read(|db| db.find_run(id))?;
        run.ok_or_else(|| Failure::wrong_call(format!("there is no run {id}; `mantisclaw runs` shows them")))
    }

    pub(super) fn run_view(&self, run: &Run) -> Result<RunView, Failure> {
        let (steps, spent) = self.registry().journal.read(|db| Ok((db.all_steps(run.id)?, db.spent_in(run.id)?)))?;
        Ok(view(run, &steps, spent.cost(), false))
    }

    fn bill(&self, run: &Run) -> journal::Result<(Usage, Option<f64>)> {
        self.registry().journal.read(|db| Ok((db.usage_in(run.id)?, db.spent_in(run.id)?.cost())))
    }

    pub(super) fn runs(&self, agenda: Option<&str>, limit: u32) -> Answer {
        let journal = &self.registry().journal;
        let id = |name: &str| -> Result<_, Failure> {
            let records = journal.read(|db| db.records())?;
            match records.iter().find(|record| record.name.to_lowercase() == name.to_lowercase()) {
                Some(record) => Ok(Some(record.id)),
                None => Ok((find_agenda(&self.present(), Some(name))?.name == CHAT).then_some(0)),
            }
        };
        let agenda = agenda.map(id).transpose()?;
        if agenda == Some(None) {
            return Ok(Response::Runs(Vec::new()));
        }
        let runs = journal.read(|db| db.list_runs(agenda.flatten(), true, limit))?;
        Ok(Response::Runs(runs.iter().map(|run| self.run_view(run)).collect::<Result<_, _>>()?))
    }

    pub(super) fn steps_and_receipt(&self, run: &Run) -> Result<(Vec<StepView>, Receipt), Failure> {
        let (steps, brief) = self.registry().journal.read(|db| Ok((db.all_steps(run.id)?, db.brief(run.id)?)))?;
        let over = steps.iter().filter(|step| step.state != StepState::Started);
        Ok((
            over.map(|step| StepView::of(step, Some(GLIMPSE))).collect(),
            receipt(run, brief.as_ref(), &steps, self.bill(run)?),
        ))
    }

    pub fn feed(&self) -> Result<Feed, Failure> {
        let (registry, mut ticks) = (self.registry(), Vec::new());
        let (last_event, progress) = (registry.events.last_id(), registry.events.progress());
        for beat in self.runtime.beats() {
            let mut runs = Vec::new();
            for run in beat.runs.iter().take(RUNS_OF_A_TICK).filter_map(|id| self.find_run(*id).ok()) {
                runs.push((preview(&run.order.task, 200), self.run_view(&run)?));
            }
            ticks.push(TickView { tick: beat.tick, at: beat.at, count: beat.count, runs, started: beat.runs.len() });
        }
        Ok(Feed { ticks, free_ticks: self.runtime.free_ticks()?, progress, last_event })
    }

    pub(super) fn why(&self, id: RunId) -> Result<Box<Why>, Failure> {
        let (run, present) = (self.find_run(id)?, self.present());
        let (steps, brief) = self.registry().journal.read(|db| Ok((db.all_steps(id)?, db.brief(id)?)))?;
        let changes = net_changes(effects(&steps));
        let diff = |change: &Change| {
            let diff = present.redactor.text(&self.diff(change)?).into_owned();
            journal::Result::Ok(Diff {
                path: change.path.clone(), diff: shorten(&diff, SHOWN, |_| "…".into()).into()
            })
        };
        let bill = self.bill(&run)?;
        Ok(Box::new(Why {
            run: view(&run, &steps, bill.1, true),
            pictures: pictures(&steps),
            workflow: if let Cause::Workflow(launch) = &run.order.cause { Some(launch.name.clone()) } else { None },
            children: self.registry().journal.read(|db| db.children(id))?.iter().map(child).collect(),
            rehearsal: run.order.rehearsal,
            cause: run.order.why(present.config.zone),
            task: present.redactor.text(&run.order.task).into(),
            receipt: receipt(&run, brief.as_ref(), &steps, bill),
            prompt: brief
                .map(|brief| brief.text)
                .filter(|text| !text.is_empty() && (run.order.plan.is_none() || run.tokens > 0)),
            diffs: changes.iter().filter(|change| change.how != How::Move).map(diff).collect::<Result<_, _>>()?,
        }))
    }

    fn diff(&self, change: &Change) -> journal::Result<String> {
        let kept =
            self.registry().journal.read(|db| Ok(db.content(&change.before)?.zip(db.content(&change.after)?)))?;
        let Some((before, after)) = kept else { return Ok("(its contents are no longer kept)\n".into()) };
        let (before, after) = (decode(&before).0, decode(&after).0);
        if before.contains('\0') || after.contains('\0') {
            return Ok("(not text)\n".into());
        }
        let diff = similar::TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&*before, &*after);
        Ok(diff.unified_diff().context_radius(2).missing_newline_hint(false).to_string())
    }
}
