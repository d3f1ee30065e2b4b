//! A call's way to child runs. What a child inherits is decided here, so that it never has more than its parent.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::RwLock;

use super::{Call, CallError, Caller, Halt};
use crate::journal::{self, Run};
use crate::protocol::RunId;
use crate::protocol::run::{Cause, Order, Parent, Wait};
use crate::protocol::team::Peers;

/// How many times work may be handed on.
pub const DEEPEST: u8 = 3;

/// The runtime, as far as tools get to see it.
#[async_trait]
pub trait Spawn: Send + Sync {
    /// Starts or resumes the run with the order's ticket, and returns it once it is over. A halt means that it waits.
    async fn child(&self, parent: &Caller, order: Order, limit: Option<Duration>) -> Result<Run, Halt>;

    /// Ends whatever is still open below a run, and no longer worked on.
    fn stop_children(&self, run: RunId, reason: &str) -> journal::Result<()>;
}

#[derive(Default)]
pub struct Team {
    pub spawn: OnceLock<Weak<dyn Spawn>>,
    /// None for a lone agent.
    pub peers: RwLock<Option<Arc<dyn Peers>>>,
}

impl Team {
    pub fn peers(&self) -> Option<Arc<dyn Peers>> {
        self.peers.read().clone()
    }
}

impl Halt {
    /// Of two children's halts, the one for their parent. The owner's answer resumes a run whatever it is parked for.
    pub fn or_sooner(self, other: Self) -> Self {
        if matches!(self, Self::Wait(Wait::Owner { .. })) && !matches!(other, Self::Wait(Wait::Owner { .. })) {
            other
        } else {
            self
        }
    }
}

impl Call<'_> {
    fn spawn(&self) -> Result<Arc<dyn Spawn>, CallError> {
        let spawn = self.registry.team.spawn.get().and_then(Weak::upgrade);
        spawn.ok_or_else(|| CallError::Failed("the agent is shutting down".into()))
    }

    /// Runs `order` as a child. `key` tells it from the run's other children, and must be the same when the run resumes.
    pub async fn child(&self, key: &str, order: Order, limit: Option<Duration>) -> Result<Run, CallError> {
        let (own, root) = (&self.caller.order, self.caller.root());
        if own.depth >= DEEPEST {
            return Err(CallError::Failed(format!("work may be handed on {DEEPEST} deep, and this would be deeper")));
        }
        let mut order = Order {
            // A workflow only holds its steps together; they are what is handed on.
            depth: own.depth + u8::from(!matches!(order.cause, Cause::Workflow(_))),
            parent: Some(Parent { run: self.caller.run, root }),
            ticket: Some(Parent::ticket(self.caller.run, key)),
            tokens: order.tokens.or(own.tokens),
            cause: order.cause,
            task: order.task,
            plan: order.plan,
            terms: order.terms,
            // Its context is fresh. All else, and so every limit on the parent, it inherits.
            changed: Vec::new(),
            backlog: false,
            carry: None,
            conversation: None,
            history: Vec::new(),
            attachments: Vec::new(),
            manner: String::new(),
            ..own.clone()
        };
        self.present.redactor.scrub(&mut order.task);
        order.plan.iter_mut().for_each(|call| self.present.redactor.json(&mut call.args));
        let run = self.spawn()?.child(self.caller, order, limit).await?;
        if !self.step.lock().is_tainted() && self.registry.is_tainted(run.id)? {
            self.taint(&format!("the answer of run {}", run.id));
        }
        Ok(run)
    }

    pub fn stop_children(&self, reason: &str) -> Result<(), CallError> {
        Ok(self.spawn()?.stop_children(self.caller.run, reason)?)
    }
}
