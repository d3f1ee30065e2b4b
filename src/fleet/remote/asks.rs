//! What a remote agent's runs ask of its hub: shared memory, and the work of other agents.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::sleep;

use super::line::typed;
use super::notes::{Request, Up};
use super::uplink::Uplink;
use super::wire::Mode;
use crate::fleet::Hub;
use crate::protocol::dispatcher::{Actor, Answer};
use crate::protocol::shared::{SharedCommand, SharedMemory};
use crate::protocol::team::{Assignment, Peers, Report};
use crate::protocol::view::Failure;

const PAUSE: Duration = Duration::from_secs(2);

/// Finds the uplink anew each time, since a new key brings a new one.
pub struct Asks(pub Weak<Hub>);

impl Asks {
    fn uplink(&self) -> Result<Arc<Uplink>, String> {
        self.0.upgrade().and_then(|own| own.remotes.uplink()).ok_or_else(|| "this agent has left its hub".into())
    }
}

#[async_trait]
impl SharedMemory for Asks {
    /// The hub knows no one at this end but the agent.
    async fn carry_out(&self, _: Option<&Actor>, command: SharedCommand) -> Answer {
        typed(self.uplink().map_err(Failure::new)?.request(Request::Shared(command)).await?)
    }
}

#[async_trait]
impl Peers for Asks {
    fn names(&self) -> Vec<String> {
        self.uplink().map(|uplink| uplink.received.lock().peers.clone()).unwrap_or_default()
    }

    /// The names here may be a beat behind, so it is left to the hub to refuse, when it gets the assignment.
    fn check(&self, _: &str) -> Result<(), String> {
        self.uplink().map(drop)
    }

    /// Its key makes it safe to ask until there is an answer.
    async fn assign(&self, agent: &str, assignment: Assignment) -> Result<Report, String> {
        let request = Request::Assign { agent: agent.into(), assignment };
        loop {
            match self.uplink()?.ask(request.clone()).await {
                Ok(reply) => return reply.and_then(typed).map_err(|failure| failure.error),
                Err(_) => sleep(PAUSE).await,
            }
        }
    }

    fn cancel(&self, agent: &str, key: &str) {
        let (Ok(uplink), note) = (self.uplink(), Up::Withdraw { agent: agent.into(), key: key.into() }) else { return };
        uplink.clone().spawn(async move {
            while uplink.line.send(&*uplink.tether.connected().await, Mode::Kept, &note).await.is_err() {
                sleep(PAUSE).await;
            }
        });
    }
}
