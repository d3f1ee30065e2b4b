//! Keeps one end connected to the broker, and knows why it is not.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::wire::{Account, Wire};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub struct Tether {
    pub account: Account,
    /// None until the first attempt is over.
    state: watch::Sender<Option<Result<Arc<Wire>, String>>>,
}

impl Tether {
    pub fn new(account: Account) -> Self {
        Self { account, state: watch::Sender::new(None) }
    }

    /// Runs `session` on one connection after another. That calls `ready` once it listens.
    pub async fn hold<F: Future<Output = Result<()>>>(&self, session: impl Fn(Arc<Wire>) -> F) {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let attempt = async {
                let wire = Wire::connect(&self.account).await?;
                let lost = wire.lost.clone();
                let _ends_its_senders = lost.clone().drop_guard();
                lost.run_until_cancelled(session(wire)).await.transpose()
            };
            let lost = || anyhow!("the connection to the broker at {} was lost", self.account.address);
            let cause = format!("{:#}", attempt.await.err().unwrap_or_else(lost));
            if !matches!(self.state.send_replace(Some(Err(cause.clone()))), Some(Err(before)) if before == cause) {
                tracing::warn!("{cause}; trying again");
            }
            pause = if began.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { LONGEST_PAUSE.min(2 * pause) };
            sleep(pause).await;
        }
    }

    pub fn ready(&self, wire: &Arc<Wire>) {
        tracing::info!("connected to the broker at {}", self.account.address);
        self.state.send_replace(Some(Ok(wire.clone())));
    }

    /// The connection, or why there is none.
    pub fn now(&self) -> Result<Arc<Wire>, String> {
        self.state.borrow().clone().unwrap_or_else(|| Err(format!("still connecting to {}", self.account.address)))
    }

    /// The same, once the first attempt is over.
    pub async fn tried(&self) -> Result<Arc<Wire>, String> {
        _ = self.state.subscribe().wait_for(Option::is_some).await;
        self.now()
    }

    pub async fn connected(&self) -> Arc<Wire> {
        let mut changes = self.state.subscribe();
        loop {
            match self.now() {
                Ok(wire) if !wire.lost.is_cancelled() => return wire,
                _ => _ = changes.changed().await,
            }
        }
    }
}
