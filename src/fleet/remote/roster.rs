//! The hub's remote agents: invited, given new keys, and removed.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::broker::Broker;
use super::invitation::Invitation;
use super::key::Key;
use super::member::Remote;
use super::provision::{self, IDENTITY};
use super::switchboard;
use super::tether::Tether;
use super::wire::{Account, Wire};
use crate::fleet::{Hub, Member};
use crate::home::random_key;
use crate::protocol::fleet::Card;
use crate::protocol::remote::Invited;
use crate::protocol::view::Failure;

/// How long a running broker gets to take up a new key.
const RELOAD: Duration = Duration::from_secs(10);

impl Hub {
    pub(super) fn open_roster(self: &Arc<Self>) -> Result<()> {
        let Some(broker) = Broker::load(self.agent.home())? else { return Ok(()) };
        for invited in self.agent.journal().read(|db| db.remotes())? {
            self.enrol(&invited.name, broker.key.child(&invited.salt), invited.card);
        }
        self.connect(&broker);
        Ok(())
    }

    /// In the place of a remote agent of that name, if there is one.
    fn enrol(self: &Arc<Self>, name: &str, key: Key, card: Option<Card>) {
        let remote = Remote::new(self, name, key, card);
        self.remotes.members.lock().insert(name.into(), remote.clone()).inspect(|old| old.retire());
        self.members.lock().all.insert(name.to_lowercase(), remote);
        self.share_memory();
        self.changed();
    }

    fn connect(self: &Arc<Self>, broker: &Broker) {
        if self.agent.is_daemon() {
            let (tether, ending) = (Arc::new(Tether::new(broker.account())), self.closing.child_token());
            *self.remotes.switchboard.lock() = Some((tether.clone(), ending.clone().drop_guard()));
            tokio::spawn(ending.run_until_cancelled_owned(switchboard::operate(self.clone(), tether)));
        }
    }

    fn broker(&self) -> Result<Broker, Failure> {
        let missing = "there is no broker yet; `mantisclaw fleet broker ADDRESS` sets one up";
        Broker::load(self.agent.home())?.ok_or_else(|| Failure::new(missing))
    }

    /// False if no broker is running.
    fn configure(&self, broker: &Broker) -> Result<bool> {
        let invited = self.agent.journal().read(|db| db.remotes())?;
        broker.configure(&Vec::from_iter(invited.into_iter().map(|one| (one.name, broker.key.child(&one.salt)))))
    }

    pub(super) fn set_up_broker(self: &Arc<Self>, address: &str) -> Result<String, Failure> {
        let before = Broker::load(self.agent.home())?.map(|old| old.address());
        let broker = Broker::set_up(self.agent.home(), address)?;
        self.configure(&broker)?;
        let (address, start) = (broker.address(), broker.start_command());
        if before.as_ref() != Some(&address) {
            self.connect(&broker);
        }
        let next = match before.filter(|before| *before != address) {
            Some(before) => format!(
                "Stop the one at {before} first. Its agents need new invitations, by `fleet invite NAME --renew`."
            ),
            None => "Then `mantisclaw fleet invite NAME` makes an invitation for each agent.".into(),
        };
        Ok(format!("The broker is set up for {address}. Start it on this machine with\n\n  {start}\n\n{next}"))
    }

    pub(super) async fn invite(self: &Arc<Self>, name: &str, renew: bool) -> Result<Invited, Failure> {
        let broker = self.broker()?;
        let known = self.remotes.all().into_iter().find(|remote| remote.name().eq_ignore_ascii_case(name));
        let card = match known {
            Some(known) if renew => Some(known.card().await),
            Some(_) => return Err(Failure::new(format!("{name} is invited already; --renew gives it a new key"))),
            None if renew => return Err(Failure::wrong_call(format!("there is no remote agent \"{name}\" to renew"))),
            None => self.check_free(name).map(|()| None)?,
        };
        let (name, salt) = (card.as_ref().map_or(name, |card| &card.name).to_owned(), random_key()?);
        let unread = || format!("cannot read {}", broker.certificate().display());
        let (key, certificate) =
            (broker.key.child(&salt), fs::read_to_string(broker.certificate()).with_context(unread)?);
        self.draft_identity(&name)?;
        self.agent.journal().write(|db| db.invite(&name, &salt))?;
        self.enrol(&name, key.clone(), card);
        let account = Account { user: name.clone(), key: key.clone(), ..broker.account() };
        let note = match self.configure(&broker) {
            Ok(true) if is_admitted(&account).await => String::new(),
            Ok(true) => "\nThe broker has not taken up this key. Its log says why.".into(),
            Ok(false) => format!("\nThe broker is not running. Start it with: {}", broker.start_command()),
            Err(cause) => format!("\nBut {cause:#}."),
        };
        let invitation = Invitation { name: name.clone(), address: broker.address(), key, certificate }.encode();
        let message = format!(
            "It holds {name}'s key, and is not shown again. {name}'s identity is sent from config/remote/{name}/identity/.{note}"
        );
        Ok(Invited { name, invitation, message })
    }

    fn draft_identity(&self, name: &str) -> Result<()> {
        let folder = provision::folder(self.agent.home(), name).join(IDENTITY);
        if !folder.exists() {
            let base =
                format!("# Base\n\nname: {name}\n\nDo what was asked and no more, and say plainly when you cannot.\n");
            let written = fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join("base.md"), base));
            written.with_context(|| format!("cannot write in {}", folder.display()))?;
        }
        Ok(())
    }

    pub(super) async fn dismiss(&self, name: &str) -> Result<String, Failure> {
        let broker = self.broker()?;
        self.agent.journal().write(|db| db.remove_remote(name))?;
        self.remove(name);
        self.remotes.members.lock().remove(name).inspect(|remote| remote.retire());
        let note = self.configure(&broker).err().map(|cause| format!(" But {cause:#}.")).unwrap_or_default();
        if let Ok(wire) = self.remotes.wire() {
            // There is none if nothing was ever sent to it.
            _ = wire.drop_agent(name).await;
        }
        Ok(format!(
            "{name} is removed, and its key is void. Its home stays on its machine, with the provider keys that it was sent.{note}"
        ))
    }
}

async fn is_admitted(account: &Account) -> bool {
    let trying = async {
        while Wire::connect(account).await.is_err() {
            tokio::time::sleep(RELOAD / 100).await;
        }
    };
    tokio::time::timeout(RELOAD, trying).await.is_ok()
}
