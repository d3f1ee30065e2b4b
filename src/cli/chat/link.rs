//! The chat's way to its agent. Without a daemon the agent stays open here between messages, so that its model stays
//! loaded, but only until another process wants the home.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::agent::{Access, Agent};
use crate::cli::client::{self, Client, Opened, Reached};
use crate::protocol::RunId;
use crate::protocol::command::Command;
use crate::protocol::dispatcher::{Answer, Events};
use crate::protocol::view::Failure;

/// How often an idle chat that holds the home looks whether someone waits for it.
const LOOK: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Link {
    pub client: Client,
    held: Arc<Mutex<Option<Opened>>>,
}

impl Link {
    pub fn new(client: Client) -> Self {
        Self { client, held: Arc::default() }
    }

    async fn held(&self) -> Option<Arc<Agent>> {
        self.held.lock().await.as_ref().map(|opened| opened.agent.clone())
    }

    async fn open(&self, access: Access) -> Result<Arc<Agent>, Failure> {
        let keep = !matches!(access, Access::Read);
        let opened = self.client.open(access).await?;
        *self.held.lock().await = keep.then(|| opened.clone());
        Ok(opened.agent)
    }

    pub async fn send(&self, command: Command) -> Answer {
        let agent = match self.held().await {
            Some(agent) => agent,
            None => match self.client.reach(command.acts(), |address| client::through(address, &command)).await? {
                Reached::Daemon(answer) => return answer,
                Reached::Here(access) => self.open(access).await?,
            },
        };
        agent.dispatch(command).await
    }

    /// The events from now on. They end if the daemon stops.
    pub async fn listen(&self) -> Result<Events, Failure> {
        let agent = match self.held().await {
            Some(agent) => agent,
            None => match self.client.reach(true, client::listen).await? {
                Reached::Daemon(events) => return events,
                Reached::Here(access) => self.open(access).await?,
            },
        };
        Ok(Box::pin(agent.events(None)))
    }

    pub async fn is_here(&self) -> bool {
        self.held().await.is_some()
    }

    /// A daemon does this by itself.
    pub async fn resume(&self, run: RunId) -> Result<(), Failure> {
        match self.held().await {
            Some(agent) => agent.resume(run).await,
            None => Ok(()),
        }
    }

    /// Blocks on `wait`, and meanwhile gives the home to whoever wants it.
    pub fn idle<T>(&self, wait: impl FnOnce() -> T) -> T {
        let (link, over) = (self.clone(), CancellationToken::new());
        let _until = over.clone().drop_guard();
        tokio::spawn(async move {
            while link.is_here().await && over.run_until_cancelled(tokio::time::sleep(LOOK)).await.is_some() {
                let mut held = link.held.lock().await;
                if let Some(opened) = held.take_if(|_| !over.is_cancelled() && link.client.home.is_wanted()) {
                    opened.close().await;
                }
            }
        });
        tokio::task::block_in_place(wait)
    }

    pub async fn close(&self) {
        if let Some(opened) = self.held.lock().await.take() {
            opened.close().await;
        }
    }
}
