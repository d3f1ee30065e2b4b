//! How a workflow's run stands. Nothing is stored for this: its course is gone through again with its children.

use std::collections::HashMap;

use super::course::Course;
use super::library::pinned;
use super::workflow::{Work, Workflow};
use crate::journal::{Run, Spent};
use crate::protocol::run::{Outcome, Parent};
use crate::protocol::view::Failure;
use crate::protocol::workflow::{Flow, Node, Status, plain};
use crate::registry::Registry;

/// The steps before any has run.
pub fn outline(workflow: &Workflow) -> Vec<Node> {
    let nodes = workflow.steps.iter().map(|step| Node {
        name: step.name.clone(),
        by: if let Work::Call { tool, .. } = &step.work { Some(tool.clone()) } else { step.agent.clone() },
        after: step.links.sources.iter().map(|&source| workflow.steps[source].name.clone()).collect(),
        back: step.back.as_ref().map(|back| back.to.clone()),
        ..Node::default()
    });
    nodes.collect()
}

pub fn flow(registry: &Registry, run: &Run) -> Result<Flow, Failure> {
    let refuse = |cause| Failure::wrong_call(format!("{cause}; `mantisclaw why {}` tells what it did", run.id));
    let (launch, workflow) = pinned(registry, &run.order).map_err(refuse)?;
    let read = registry.journal.read(|db| {
        let with_bill = |child: Run| Ok((child.order.ticket.clone(), (db.spent_in(child.id)?, child)));
        let children: crate::journal::Result<HashMap<_, _>> = db.children(run.id)?.into_iter().map(with_bill).collect();
        Ok((children?, db.spent_in(run.id)?))
    });
    let (children, whole) = read.map_err(Failure::new)?;
    let (mut course, mut steps) = (Course::new(&workflow, launch, &run.order.task, run.id), outline(&workflow));
    let mut bills = vec![Spent::default(); steps.len()];
    while let Some(job) = course.next_job() {
        let Some((spent, child)) = children.get(&Some(Parent::ticket(run.id, &job.key))) else { continue };
        let node = &mut steps[job.step];
        node.input = child
            .order
            .plan
            .as_ref()
            .filter(|_| !job.input.is_string())
            .map_or_else(|| child.order.task.clone(), |call| plain(&call.args));
        node.runs.push(child.id);
        bills[job.step] = [bills[job.step], *spent].into_iter().sum();
        match child.outcome {
            Outcome::Running => node.status = Status::Running,
            Outcome::Waiting => (node.status, node.note) = (Status::Waiting, Some(child.summary.clone())),
            _ => course.ended(job.step, child),
        }
    }
    let output = course.output().to_owned();
    for ((node, state), bill) in steps.iter_mut().zip(course.states).zip(bills) {
        (node.output, node.verdict, node.tokens, node.cost) = (state.output, state.verdict, bill.tokens, bill.cost());
        match (node.status, state.status) {
            (Status::Pending, Status::Pending) if !run.outcome.is_open() => {
                (node.status, node.note) = (Status::Skipped, Some(format!("the workflow ended {} first", run.outcome)));
            }
            (Status::Pending, status) => (node.status, node.note) = (status, state.note),
            _ => {}
        }
    }
    Ok(Flow {
        run: run.id,
        root: run.order.parent.map_or(run.id, |parent| parent.root),
        workflow: launch.name.clone(),
        outcome: run.outcome,
        output,
        reason: Some(run.summary.clone()).filter(|reason| run.outcome != Outcome::Done && !reason.is_empty()),
        input: run.order.task.clone(),
        rehearsal: run.order.rehearsal,
        tokens: whole.tokens,
        cost: whole.cost(),
        steps,
    })
}
