//! Sees one assignment through to its end. Its key makes it safe to give again, after any restart or outage.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Hub;
use crate::protocol::command::Command;
use crate::protocol::dispatcher::Actor;
use crate::protocol::event::Event;
use crate::protocol::fleet::{Fleet, HUB, Life};
use crate::protocol::run::Outcome;
use crate::protocol::team::{Assignment, Report};
use crate::protocol::view::{Failure, Response};

/// How long an answer or an event may take before the agent is asked again.
const SILENCE: Duration = Duration::from_secs(30);
/// The same for an agent that is away, and the least time between two questions.
const AWAY: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(20);

pub struct Relay<'a> {
    pub agent: &'a str,
    pub actor: &'a Actor,
    pub assignment: &'a Assignment,
    pub cancel: &'a CancellationToken,
    /// The agent is known to have a run for it, which a stop or a broken home only interrupts.
    pub is_taken: bool,
}

/// Where an assignment stands that is not over.
pub enum Progress<'a> {
    Open(&'a Report),
    Away(String),
}

impl Hub {
    /// None if it was cancelled before the agent had it.
    pub(super) async fn relay(
        self: &Arc<Self>,
        Relay { agent, actor, assignment, cancel, mut is_taken }: Relay<'_>,
        mut note: impl FnMut(Progress<'_>) + Send,
    ) -> Result<Option<Report>, Failure> {
        loop {
            let (dispatcher, withdraws) = (self.clone().reach(agent)?, cancel.is_cancelled());
            // Listening first, so that the run's end is not missed.
            let events = dispatcher.listen(None);
            let command = if withdraws {
                Command::Withdraw { key: assignment.key.clone() }
            } else {
                Command::Assign(assignment.clone())
            };
            let answer = tokio::select! {
                answer = timeout(SILENCE, dispatcher.carry_out(actor, command)) => answer.ok(),
                () = cancel.cancelled(), if !withdraws => continue,
            };
            let life = if agent == HUB { Life::Running } else { self.member(agent)?.life() };
            let run = match answer {
                Some(Ok(Response::Assigned(report))) if !report.outcome.is_open() => return Ok(Some(*report)),
                Some(Ok(Response::Assigned(report))) => {
                    note(Progress::Open(&report));
                    is_taken = true;
                    Some(report.run)
                }
                Some(Ok(_)) => return Ok(None),
                Some(Err(failure)) if !failure.away && is_final(&failure, life, is_taken) => return Err(failure),
                _ => {
                    let state = if life == Life::Running { "silent".into() } else { life.to_string() };
                    note(Progress::Away(format!("{agent} is {state}; this goes on when it is back")));
                    None
                }
            };
            let moved = events.any(|(_, event)| {
                let moves =
                    matches!(*event, Event::RunStarted { .. } | Event::RunWaiting { .. } | Event::RunFinished { .. });
                ready(moves && event.run() == run || matches!(*event, Event::Reset {}))
            });
            tokio::select! {
                moved = timeout(if run.is_some() { SILENCE } else { AWAY }, moved) => if moved == Ok(false) { sleep(PAUSE).await },
                () = cancel.cancelled(), if !withdraws => {}
            }
        }
    }
}

fn is_final(failure: &Failure, life: Life, is_taken: bool) -> bool {
    failure.wrong_call
        || failure.forbidden
        || match life {
            Life::Running => true,
            Life::Stopped | Life::Held => !is_taken,
            Life::Starting | Life::Offline => false,
        }
}

impl Progress<'_> {
    pub fn outcome(&self) -> Outcome {
        if let Self::Open(report) = self { report.outcome } else { Outcome::Waiting }
    }
}
