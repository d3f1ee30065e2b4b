//! This home as a remote agent: joining a hub, and leaving it.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::asks::Asks;
use super::invitation::Invitation;
use super::line::typed;
use super::notes::Request;
use super::read_json;
use super::received::Received;
use super::uplink::Uplink;
use super::wire::Account;
use crate::fleet::{Hub, check_name};
use crate::home::{files, random_key};
use crate::protocol::fleet::HUB;
use crate::protocol::view::Failure;

const INVITATION: &str = "invitation.json";
const CERTIFICATE: &str = "broker.pem";

impl Hub {
    fn kept(&self, file: &str) -> PathBuf {
        self.agent.home().hub_data().join(file)
    }

    fn uplink(&self, invitation: &Invitation) -> Arc<Uplink> {
        let Invitation { name: user, address, key, .. } = invitation.clone();
        Uplink::new(self.agent.clone(), Account { address, certificate: self.kept(CERTIFICATE), user, key })
    }

    pub(super) fn open_uplink(self: &Arc<Self>) -> Result<()> {
        let Some(invitation) = read_json(&self.kept(INVITATION))? else { return Ok(()) };
        let (uplink, asks) = (self.uplink(&invitation), Arc::new(Asks(Arc::downgrade(self))));
        self.agent.set_peers(asks.clone());
        self.agent.set_shared(Some(asks));
        if self.agent.is_daemon() {
            uplink.serve();
        }
        *self.remotes.uplink.lock() = Some(uplink);
        Ok(())
    }

    pub(super) async fn join(self: &Arc<Self>, text: &str) -> Result<String, Failure> {
        let (invitation, home) = (Invitation::decode(text)?, self.agent.home());
        let Invitation { name, address, certificate, .. } = &invitation;
        check_name(name)?;
        if let Ok(Some(old)) = read_json::<Invitation>(&self.kept(INVITATION))
            && (&old.name, &old.certificate) != (name, certificate)
        {
            let Invitation { name, address, .. } = old;
            return Err(Failure::new(format!(
                "this home is {name} at {address}; `mantisclaw fleet leave` ends that first"
            )));
        }
        if super::broker::Broker::load(home)?
            .is_some_and(|own| fs::read_to_string(own.certificate()).is_ok_and(|own| own == *certificate))
        {
            return Err(Failure::wrong_call(
                "this is the hub itself. Join from the agent's home, on its machine or with --home",
            ));
        }
        fs::create_dir_all(home.hub_data()).with_context(|| format!("cannot create {}", home.hub_data().display()))?;
        files::replace_private(&self.kept(CERTIFICATE), certificate)?;
        let (id, trial) = (self.home_id()?, self.uplink(&invitation));
        let ends_the_trial = trial.ending.clone().drop_guard();
        let provision = typed(trial.request(Request::Join { home: id }).await?)?;
        drop(ends_the_trial);

        self.close_uplink().await;
        let mut received = Received::load(home);
        received.take(home, provision)?;
        files::replace_private(&self.kept(INVITATION), &serde_json::json!(invitation).to_string())?;
        self.open_uplink()?;
        let own = received.own_files(home).join(", ");
        let own = if own.is_empty() { own } else { format!(" It keeps its own {own}.") };
        let next = if self.agent.is_daemon() { "" } else { " `mantisclaw run` brings it online." };
        Ok(format!("This home is now {name}, of the hub at {address}.{own}{next}"))
    }

    /// Tells this home from another that was given the same invitation.
    fn home_id(&self) -> Result<String> {
        let path = self.agent.home().data().join("home-id.json");
        let id = read_json(&path)?.map_or_else(random_key, Ok)?;
        files::replace_private(&path, &serde_json::to_string(&id)?).map(|()| id)
    }

    pub(super) async fn leave(self: &Arc<Self>) -> Result<String, Failure> {
        if !self.kept(INVITATION).exists() {
            return Err(Failure::new("this home has joined no hub"));
        }
        self.close_uplink().await;
        let folder = self.agent.home().hub_data();
        fs::remove_dir_all(&folder).with_context(|| format!("cannot remove {}", folder.display()))?;
        self.remotes.uplink.lock().take();
        self.agent.set_peers(self.peers(HUB));
        self.share_memory();
        Ok("It has left the hub, and keeps its identity and skills. `mantisclaw fleet delete NAME` there voids its key.".into())
    }

    pub(in crate::fleet) async fn close_uplink(&self) {
        if let Some(uplink) = self.remotes.uplink() {
            uplink.close().await;
        }
    }
}
