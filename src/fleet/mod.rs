//! The hub: many agents, local or far away, behind the same commands and events.

mod homes;
mod local;
mod mentions;
mod overview;
mod peers;
mod relay;
mod remote;
mod shared;
mod tasks;
mod templates;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::overview::load;

use self::local::Local;
use self::remote::Remotes;
use self::shared::Shared;
use crate::agent::Agent;
use crate::protocol::dispatcher::{Actor, Answer, Dispatcher};
use crate::protocol::event::Event;
use crate::protocol::fleet::{ALL, Card, Fleet, FleetCommand, FleetView, HUB, Life};
use crate::protocol::text::{near_miss, preview};
use crate::protocol::view::{Failure, Response};

const LONGEST_NAME: usize = 40;
/// How many homes are opened at once, which is work for the disk; and closed, which may wait for their hooks.
const OPENING: usize = 2;
const CLOSING: usize = 32;

/// An agent of the hub. While it is `Offline` or `Starting`, a task that it fails to take is given to it again.
#[async_trait]
pub trait Member: Dispatcher {
    fn name(&self) -> &str;

    fn life(&self) -> Life;

    /// Must not wait for an agent that is out of reach.
    async fn card(self: Arc<Self>) -> Card;

    /// Says what was done. After `Delete` the hub forgets the member.
    async fn control(self: Arc<Self>, control: Control) -> Result<String, Failure>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Control {
    Start,
    Stop,
    Restart,
    Delete,
}

pub struct Hub {
    agent: Arc<Agent>,
    members: Mutex<Members>,
    remotes: Remotes,
    shared: Arc<Shared>,
    jobs: Mutex<HashMap<i64, Arc<tasks::Job>>>,
    /// Held while a home is made or moved.
    moving: tokio::sync::Mutex<()>,
    closing: CancellationToken,
}

/// By their names in lower case.
#[derive(Default)]
struct Members {
    all: BTreeMap<String, Arc<dyn Member>>,
    local: HashMap<String, Arc<Local>>,
}

/// Of an agent or a template. It goes into paths, addresses and mentions as it is.
pub fn check_name(name: &str) -> Result<(), Failure> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let why = if !plain || !name.starts_with(char::is_alphanumeric) || name.len() > LONGEST_NAME {
        format!("Use up to {LONGEST_NAME} of a-z, 0-9, - and _, and start with a letter or a digit")
    } else if [HUB, ALL].iter().any(|taken| name.eq_ignore_ascii_case(taken)) {
        format!("@{name} has a meaning of its own. Choose another")
    } else {
        return Ok(());
    };
    Err(Failure::wrong_call(format!("\"{}\" cannot be a name. {why}", preview(name, 60))))
}

impl Hub {
    /// Fills the agent's slot, for as long as the hub is kept. Opens nothing.
    pub fn attach(agent: &Arc<Agent>) -> Arc<Self> {
        let (members, remotes, jobs, moving, closing) = Default::default();
        let shared = Shared::new(agent.clone());
        let hub = Arc::new(Self { agent: agent.clone(), members, remotes, shared, jobs, moving, closing });
        agent.set_fleet(Arc::<Self>::downgrade(&hub));
        agent.set_peers(hub.peers(HUB));
        hub.open_remotes();
        hub
    }

    /// For the daemon: starts the local members, and resumes unfinished tasks.
    pub fn start(self: &Arc<Self>) {
        self.discover();
        if let Err(error) = self.resume_tasks() {
            tracing::warn!("unfinished tasks of the fleet were not resumed: {error}");
        }
    }

    /// Unfinished tasks and runs resume at the next start.
    pub async fn close(&self) {
        self.closing.cancel();
        self.close_uplink().await;
        let locals: Vec<_> = self.members.lock().local.values().cloned().collect();
        stream::iter(locals).for_each_concurrent(CLOSING, |local| local.retire()).await;
    }

    pub fn remove(&self, name: &str) {
        let (key, mut members) = (name.to_lowercase(), self.members.lock());
        members.all.remove(&key);
        members.local.remove(&key);
        self.changed();
    }

    /// Tells the overview that a card, a task or a permission is no longer as shown.
    pub fn changed(&self) {
        self.agent.publish(Event::Fleet {});
    }

    pub fn member(self: &Arc<Self>, name: &str) -> Result<Arc<dyn Member>, Failure> {
        let find = || self.members.lock().all.get(&name.to_lowercase()).cloned();
        let found = find().or_else(|| {
            self.discover();
            find()
        });
        found.ok_or_else(|| {
            let members = self.members.lock();
            if members.all.is_empty() {
                return Failure::wrong_call(format!(
                    "there is no agent \"{}\": this agent works alone",
                    preview(name, 60)
                ));
            }
            let hint = near_miss(name, members.all.values().map(|member| member.name()), 2)
                .map_or("`mantisclaw fleet list` shows them".into(), |hint| format!("Did you mean \"{hint}\"?"));
            Failure::wrong_call(format!("there is no agent \"{}\". {hint}", preview(name, 60)))
        })
    }

    /// In the order of their names.
    pub fn members(self: &Arc<Self>) -> Vec<Arc<dyn Member>> {
        self.discover();
        self.members.lock().all.values().cloned().collect()
    }

    /// A member's name as it is written, or the hub's.
    fn proper_name(self: &Arc<Self>, name: &str) -> Result<String, Failure> {
        let name = name.strip_prefix('@').unwrap_or(name);
        Ok(if name.eq_ignore_ascii_case(HUB) { HUB.into() } else { self.member(name)?.name().into() })
    }

    fn check_free(self: &Arc<Self>, name: &str) -> Result<(), Failure> {
        check_name(name)?;
        match self.member(name) {
            Ok(member) => Err(Failure::new(format!("there is an agent \"{}\" already", member.name()))),
            Err(_) => Ok(()),
        }
    }

    /// In a task of its own, so that a caller who leaves does not leave it half done.
    async fn control(self: Arc<Self>, name: &str, control: Control) -> Result<String, Failure> {
        let member = self.member(name)?;
        let work = async move {
            let _moving = if control == Control::Delete { Some(self.moving.lock().await) } else { None };
            let said = member.clone().control(control).await?;
            if control == Control::Delete {
                self.remove(member.name());
                // A later agent of this name must not come into them.
                self.agent.journal().write(|db| db.drop_permissions(member.name()))?;
            }
            Ok(said)
        };
        tokio::spawn(work).await.map_err(Failure::new)?
    }
}

#[async_trait]
impl Fleet for Hub {
    async fn obey(self: Arc<Self>, actor: &Actor, command: FleetCommand) -> Answer {
        let journal = self.agent.journal();
        let done = |message| Ok(Response::Done { message });
        let view = match command {
            FleetCommand::Spawn { name, template } => return done(self.spawn(&name, template.as_deref()).await?),
            FleetCommand::Start { name } => return done(self.control(&name, Control::Start).await?),
            FleetCommand::Stop { name } => return done(self.control(&name, Control::Stop).await?),
            FleetCommand::Restart { name } => return done(self.control(&name, Control::Restart).await?),
            FleetCommand::Delete { name } => return done(self.control(&name, Control::Delete).await?),
            FleetCommand::Restore { name } => return done(self.restore(&name).await?),
            FleetCommand::Allow { from, to, may } => return done(self.allow(&from, &to, may)?),
            FleetCommand::Forbid { from, to } => return done(self.forbid(&from, &to)?),
            FleetCommand::Remote(command) => return self.remote(command).await,
            FleetCommand::Template(command) => return self.template(command).await,
            FleetCommand::List => FleetView::Cards(overview::cards(self.members(), load().as_ref()).await),
            FleetCommand::Board { find, skip } => FleetView::Board(self.board(&find, skip).await),
            FleetCommand::Deleted => FleetView::Deleted(self.deleted()),
            FleetCommand::Agendas => FleetView::Agendas(self.agendas(actor).await),
            FleetCommand::Task { text, detach } => FleetView::Dispatched(self.dispatch(actor, &text, detach).await?),
            FleetCommand::Tasks { limit, before } => FleetView::Tasks(self.tasks(limit, before)?),
            FleetCommand::Show { id } => FleetView::Task(self.task(id)?),
            FleetCommand::Cancel { id } => return done(self.cancel(id).await?),
            FleetCommand::Permissions => FleetView::Permissions(journal.read(|db| db.permissions(None))?),
            FleetCommand::Delegations { limit } => FleetView::Delegations(journal.read(|db| db.delegations(limit))?),
        };
        Ok(view.into())
    }

    fn reach(self: Arc<Self>, agent: &str) -> Result<Arc<dyn Dispatcher>, Failure> {
        Ok(if agent.eq_ignore_ascii_case(HUB) { self.agent.clone() } else { self.member(agent)? })
    }

    fn size(&self) -> usize {
        self.members.lock().all.len()
    }

    fn hook_secret(&self, agent: &str, hook: &str) -> Option<String> {
        let local = self.members.lock().local.get(&agent.to_lowercase()).cloned();
        local?.open_agent()?.hook_secret(hook)
    }
}
