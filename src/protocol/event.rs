//! What the agent tells whoever is listening, as it happens.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::{Stream, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::run::Outcome;
use super::view::{Approval, Health, Letter, StepView};
use super::{ConversationId, Problem, RunId, Time};

/// How many events a listener may fall behind before it is told to start afresh.
const KEPT: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[schemars(untagged)]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    Tick {
        tick: u64,
        at: Time,
        started: Vec<RunId>,
        open: usize,
        health: Health,
    },
    /// Also when it resumes.
    RunStarted {
        run: RunId,
        agenda: String,
        cause: String,
        conversation: Option<ConversationId>,
    },
    Step {
        run: RunId,
        step: Box<StepView>,
    },
    /// A preview of the answer to the owner. Each `request` starts the text anew, and `run_finished` has the last word.
    Token {
        run: RunId,
        request: u32,
        text: String,
    },
    RunWaiting {
        run: RunId,
        reason: String,
    },
    RunFinished {
        run: RunId,
        agenda: String,
        outcome: Outcome,
        summary: String,
        tokens: u64,
        conversation: Option<ConversationId>,
    },
    Approval(Box<Approval>),
    Message(Box<Letter>),
    /// All that there are now.
    Problem {
        problems: Vec<Problem>,
    },
    /// None when it is over.
    Progress {
        progress: Option<Progress>,
    },
    /// One of the hub's agents, tasks, permissions or templates has changed.
    Fleet {},
    /// Events were lost, so the listener should read the present state again.
    Reset {},
}

/// A long step, such as a model's download.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Progress {
    pub what: String,
    pub done: u64,
    pub total: u64,
}

impl Event {
    pub fn name(&self) -> &'static str {
        self.into()
    }

    /// What it holds, without its name.
    pub fn data(&self) -> Value {
        json!(self)[self.name()].take()
    }

    /// The reverse of `name` and `data`.
    pub fn parse(name: &str, data: &Value) -> Option<Self> {
        serde_json::from_value(json!({ name: data })).ok()
    }

    pub fn run(&self) -> Option<RunId> {
        match self {
            Self::RunStarted { run, .. }
            | Self::Step { run, .. }
            | Self::Token { run, .. }
            | Self::RunWaiting { run, .. }
            | Self::RunFinished { run, .. } => Some(*run),
            Self::Approval(approval) => Some(approval.run),
            Self::Message(letter) => Some(letter.run),
            Self::Tick { .. } | Self::Problem { .. } | Self::Progress { .. } | Self::Fleet {} | Self::Reset {} => None,
        }
    }
}

/// Publishing never waits for a listener.
pub struct Bus(watch::Sender<Ring>);

struct Ring {
    events: VecDeque<Arc<Event>>,
    /// The id of the newest.
    last: u64,
    progress: Option<Progress>,
    closed: bool,
}

impl Bus {
    /// Ids start from the time, so that one from before a restart is never taken for a recent one.
    pub fn new(now: Time) -> Self {
        let last = now.timestamp_micros().unsigned_abs();
        Self(watch::Sender::new(Ring { events: VecDeque::new(), last, progress: None, closed: false }))
    }

    pub fn publish(&self, event: Event) {
        self.0.send_modify(|ring| {
            if let Event::Progress { progress } = &event {
                ring.progress.clone_from(progress);
            }
            if ring.events.len() == KEPT {
                ring.events.pop_front();
            }
            ring.events.push_back(Arc::new(event));
            ring.last += 1;
        });
    }

    /// Forgets all but the latest events, for an agent at rest in a process that holds many.
    pub fn shrink(&self, kept: usize) {
        self.0.send_if_modified(|ring| {
            ring.events.drain(..ring.events.len().saturating_sub(kept));
            ring.events.shrink_to(2 * kept);
            false
        });
    }

    pub fn last_id(&self) -> u64 {
        self.0.borrow().last
    }

    /// The long step that is under way, for a listener that comes in the middle of it.
    pub fn progress(&self) -> Option<Progress> {
        self.0.borrow().progress.clone()
    }

    /// Ends every stream, once it has caught up.
    pub fn close(&self) {
        self.0.send_modify(|ring| ring.closed = true);
    }

    /// The events after this id, or from now on.
    pub fn listen(&self, after: Option<u64>) -> impl Stream<Item = (u64, Arc<Event>)> + use<> {
        stream::unfold((self.0.subscribe(), after.unwrap_or_else(|| self.last_id())), async |(mut ring, seen)| {
            let next = {
                let ring = ring.wait_for(|ring| ring.last != seen || ring.closed).await.ok()?;
                let behind = ring.last.checked_sub(seen).and_then(|behind| usize::try_from(behind).ok());
                match behind.and_then(|behind| ring.events.len().checked_sub(behind)) {
                    Some(position) => (seen + 1, ring.events.get(position)?.clone()),
                    None => (ring.last, Arc::new(Event::Reset {})),
                }
            };
            Some((next.clone(), (ring, next.0)))
        })
    }
}

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;

    use super::*;

    #[tokio::test]
    async fn a_listener_resumes_without_a_gap_or_is_told_of_one() {
        let bus = Bus::new(Time::default());
        (0..KEPT + 10).for_each(|_| bus.publish(Event::Problem { problems: Vec::new() }));
        bus.close();
        let heard =
            async |after| bus.listen(Some(after)).map(|(id, event)| (id, event.name())).collect::<Vec<_>>().await;
        let last = bus.last_id();
        assert_eq!(heard(last - 2).await, [(last - 1, "problem"), (last, "problem")]);
        assert_eq!(heard(10).await.len(), KEPT);
        assert_eq!((heard(9).await, heard(last + 1).await), (vec![(last, "reset")], vec![(last, "reset")]));
    }
}
