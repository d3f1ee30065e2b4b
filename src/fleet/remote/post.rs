//! Keeps an agent's queue at the broker in step with the hub's journal, which is the truth about what is still to do.

use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::member::Remote;
use super::notes::Down;
use super::provision::Stock;
use super::wire::{KEPT, Mode};
use crate::fleet::{Hub, Member};

/// What has gone into the queue since it was last emptied.
#[derive(Default)]
pub struct Posted {
    provision: String,
    last_order: i64,
}

impl Remote {
    /// In the background. What fails is made up for at the agent's next sign of life.
    pub(super) fn post(self: &Arc<Self>, anew: bool) {
        let (Ok(hub), remote) = (self.hub(), self.clone()) else { return };
        tokio::spawn(hub.closing.clone().run_until_cancelled_owned(async move {
            if let Err(cause) = remote.catch_up(&hub, anew).await {
                tracing::debug!("nothing was posted to {}: {cause:#}", remote.name());
            }
        }));
    }

    /// The provision goes first, so that no task meets an agent that lacks its model or its key.
    async fn catch_up(&self, hub: &Arc<Hub>, anew: bool) -> Result<()> {
        let (agent, journal, mut slot) = (self.name(), hub.agent.journal(), self.posted.lock().await);
        let (known, wire) = (slot.take().filter(|_| !anew), hub.remotes.wire().map_err(|cause| anyhow!(cause))?);
        let mut posted = match known {
            Some(posted) => posted,
            None => {
                wire.prepare_agent(agent).await?;
                journal.write(|db| db.drop_old_orders(agent, hub.agent.now() - KEPT))?;
                Posted::default()
            }
        };
        let stock = Stock::take(hub, agent);
        if ![&posted.provision, &self.provision()].contains(&&stock.version) {
            posted.provision = stock.version.clone();
            self.line.send(&wire, Mode::Kept, &Down::Provision(stock.pack())).await?;
        }
        while let Some((number, call)) = journal.read(|db| db.next_order(agent, posted.last_order))? {
            self.line.send(&wire, Mode::Kept, &Down::Order(call)).await?;
            self.line.send(&wire, Mode::Live, &Down::Ping).await?;
            posted.last_order = number;
        }
        *slot = Some(posted);
        Ok(())
    }
}
