//! Agents on other machines, which connect outward to a NATS broker beside their hub.
//!
//! The two journals are the truth and the broker is a buffer: the hub keeps an order until it is answered, and the
//! agent remembers which it has begun. So any of the three may die at any moment, and nothing is lost or done twice.

mod asks;
mod broker;
mod face;
mod invitation;
mod join;
mod key;
mod line;
mod member;
mod notes;
mod parts;
mod post;
mod provision;
mod received;
mod roster;
mod switchboard;
mod tether;
mod uplink;
mod wire;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio_util::sync::DropGuard;

use self::member::Remote;
use self::tether::Tether;
use self::uplink::Uplink;
use self::wire::Wire;
use super::Hub;
use crate::home::files;
use crate::protocol::dispatcher::Answer;
use crate::protocol::fleet::{FleetView, HUB};
use crate::protocol::remote::{Link, RemoteCommand};
use crate::protocol::view::{Failure, Response};

/// A home's two possible ends. Both are empty for one that is neither a hub of remote agents nor such an agent.
#[derive(Default)]
pub struct Remotes {
    members: Mutex<BTreeMap<String, Arc<Remote>>>,
    /// Dropping it ends the switchboard.
    switchboard: Mutex<Option<(Arc<Tether>, DropGuard)>>,
    uplink: Mutex<Option<Arc<Uplink>>>,
}

impl Remotes {
    fn all(&self) -> Vec<Arc<Remote>> {
        self.members.lock().values().cloned().collect()
    }

    fn find(&self, agent: &str) -> Option<Arc<Remote>> {
        self.members.lock().get(agent).cloned()
    }

    fn tether(&self) -> Option<Arc<Tether>> {
        self.switchboard.lock().as_ref().map(|(tether, _)| tether.clone())
    }

    fn uplink(&self) -> Option<Arc<Uplink>> {
        self.uplink.lock().clone()
    }

    /// The hub's connection, or why it has none.
    fn wire(&self) -> Result<Arc<Wire>, String> {
        self.tether().ok_or("the hub's daemon is not running")?.now()
    }
}

impl Hub {
    /// Reads what an earlier start left. Only a daemon connects before it must.
    pub(super) fn open_remotes(self: &Arc<Self>) {
        for cause in [self.open_roster(), self.open_uplink()].into_iter().filter_map(Result::err) {
            tracing::warn!("{cause:#}");
        }
        self.share_memory();
    }

    /// Gives the hub's own agent the shared memory, once there is anyone to share it with.
    pub(super) fn share_memory(&self) {
        let is_hub = self.agent.home().members().is_dir() || !self.remotes.members.lock().is_empty();
        if self.remotes.uplink().is_none() {
            self.agent.set_shared(is_hub.then(|| self.shared.seat(HUB)));
        }
    }

    pub(super) async fn remote(self: &Arc<Self>, command: RemoteCommand) -> Answer {
        let _sole = if command == RemoteCommand::Link { None } else { Some(self.moving.lock().await) };
        let message = match command {
            RemoteCommand::Broker { address } => self.set_up_broker(&address)?,
            RemoteCommand::Invite { name, renew } => {
                return Ok(FleetView::Invited(self.invite(&name, renew).await?).into());
            }
            RemoteCommand::Join { invitation } => self.join(&invitation).await?,
            RemoteCommand::Leave => self.leave().await?,
            RemoteCommand::Link => return Ok(FleetView::Links(self.links().await?).into()),
        };
        Ok(Response::Done { message })
    }

    async fn links(&self) -> Result<Vec<Link>, Failure> {
        let (home, mut links) = (self.agent.home(), Vec::new());
        if let Some(broker) = broker::Broker::load(home)? {
            let (name, problem) = (HUB.into(), self.remotes.wire().err());
            links.push(Link { name, broker: broker.address(), problem, own_files: Vec::new() });
        }
        if let Some(uplink) = self.remotes.uplink() {
            let idle = (!self.agent.is_daemon()).then(|| "its daemon is not running".into());
            let problem = uplink.wire().await.err().or(idle);
            let (account, own_files) = (&uplink.tether.account, uplink.received.lock().own_files(home));
            links.push(Link { name: account.user.clone(), broker: account.address.clone(), problem, own_files });
        }
        Ok(links)
    }
}

/// None if there is no such file.
fn read_json<T: DeserializeOwned>(path: &Path) -> anyhow::Result<Option<T>> {
    let text = files::read_text(path).map_err(|(_, cause)| anyhow!("{}: {cause}", path.display()))?;
    text.map(|text| serde_json::from_str(&text)).transpose().with_context(|| format!("{} is damaged", path.display()))
}
