//! A local agent: a home under `agents/`, opened in the hub's process.

use std::future::ready;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use futures_util::future::OptionFuture;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tracing::Instrument;

use super::{Control, Hub, Member};
use crate::agent::{self, Access, Agent};
use crate::channels;
use crate::home::{Home, Lock};
use crate::protocol::Time;
use crate::protocol::command::Command;
use crate::protocol::dispatcher::{Actor, Answer, Dispatcher, Events};
use crate::protocol::event::Event;
use crate::protocol::fleet::{Card, Life, Vitals};
use crate::protocol::view::Failure;

/// How long whatever still uses a home may take to let go of it.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Local {
    name: String,
    pub home: Home,
    hub: Weak<Hub>,
    state: watch::Sender<State>,
    /// Held by whoever opens or closes the home. It keeps the task of a running agent.
    turn: tokio::sync::Mutex<Option<JoinHandle<()>>>,
    seen: Mutex<Option<Time>>,
    span: tracing::Span,
}

#[derive(Clone)]
enum State {
    /// To be opened at its first use, or when the daemon comes to it.
    Shut(Life),
    Open(Arc<Agent>),
    Stopped,
    Held(String),
    /// Deleted, or the hub is closing.
    Retired,
}

impl Local {
    pub fn new(hub: &Arc<Hub>, name: String) -> Arc<Self> {
        let (home, span) = (hub.agent.home().member(&name), crate::logging::span(&name));
        let state = if marker(&home).exists() { State::Stopped } else { shut(hub) };
        let (turn, seen) = Default::default();
        Arc::new(Self { name, home, hub: Arc::downgrade(hub), state: watch::Sender::new(state), turn, seen, span })
    }

    fn hub(&self) -> Result<Arc<Hub>, Failure> {
        self.hub.upgrade().ok_or_else(|| Failure::new("the hub is closed"))
    }

    fn state(&self) -> State {
        self.state.borrow().clone()
    }

    fn set(&self, state: State) -> State {
        let before = self.state.send_replace(state);
        self.hub.upgrade().inspect(|hub| hub.changed());
        before
    }

    pub fn open_agent(&self) -> Option<Arc<Agent>> {
        if let State::Open(agent) = self.state() { Some(agent) } else { None }
    }

    /// Opens the home, unless the agent is stopped. A held one gets another try.
    pub async fn wake(self: &Arc<Self>) -> Result<Option<Arc<Agent>>, Failure> {
        if let Some(agent) = self.open_agent() {
            return Ok(Some(agent));
        }
        let (hub, mut task) = (self.hub()?, self.turn.lock().await);
        match self.state() {
            State::Open(agent) => return Ok(Some(agent)),
            State::Stopped => return Ok(None),
            State::Retired => return Err(Failure::new(format!("{} is shutting down", self.name))),
            State::Shut(_) | State::Held(_) => {}
        }
        match self.open(&hub, hub.agent.acts(), hub.agent.is_daemon()).await {
            Ok((agent, lock)) => {
                agent.set_peers(hub.peers(&self.name));
                let live = lock.map(|lock| self.clone().live(agent.clone(), lock).instrument(self.span.clone()));
                *task = live.map(tokio::spawn);
                self.set(State::Open(agent.clone()));
                Ok(Some(agent))
            }
            Err(error) => {
                let cause = format!("{error:#}");
                let told = format!("{} is on hold: {cause}", self.name);
                if !matches!(self.set(State::Held(cause.clone())), State::Held(before) if before == cause) {
                    tracing::warn!("{told}");
                }
                Err(Failure::new(told))
            }
        }
    }

    /// On a thread that may wait for the disk, where a panic too is only this agent's fault.
    async fn open(&self, hub: &Hub, acts: bool, is_daemon: bool) -> anyhow::Result<(Arc<Agent>, Option<Lock>)> {
        let (host, home, seat) = (hub.agent.clone(), self.home.clone(), hub.shared.seat(&self.name));
        let open = async move {
            ensure!(
                home.exists(),
                "{} has no identity/ folder; `mantisclaw init` there makes one",
                home.root().display()
            );
            let daemon = is_daemon.then(|| home.lock_daemon()).transpose()?;
            let lock =
                async || tokio::time::timeout(PATIENCE, agent::lock(&home)).await.context("its home is in use")?;
            let access = match (acts, is_daemon) {
                (_, true) => Access::Daemon(lock().await?),
                (true, _) => Access::Act(lock().await?),
                _ => Access::Read,
            };
            let agent = host.open_member(home, access).await?;
            agent.set_shared(Some(seat));
            Ok((agent, daemon))
        };
        let (runtime, open) = (tokio::runtime::Handle::current(), open.instrument(self.span.clone()));
        tokio::task::spawn_blocking(move || runtime.block_on(open)).await?
    }

    /// Ticks, serves its channels and passes on what changes its card, until the agent is closed.
    /// The lock turns away a daemon of the agent's own meanwhile.
    async fn live(self: Arc<Self>, agent: Arc<Agent>, _only_daemon: Lock) {
        let mut well = None;
        let relay = agent.events(None).for_each(|(_, event)| {
            let is_news = match &*event {
                Event::Tick { at, health, .. } => {
                    *self.seen.lock() = Some(*at);
                    well.replace(*health) != Some(*health)
                }
                Event::RunStarted { .. } | Event::RunWaiting { .. } | Event::RunFinished { .. } => true,
                other => matches!(other, Event::Problem { .. }),
            };
            self.hub.upgrade().filter(|_| is_news).inspect(|hub| hub.changed());
            ready(())
        });
        tokio::join!(agent.heartbeat(), channels::serve(agent.clone()), relay);
    }

    async fn close(&self, then: State) {
        let mut task = self.turn.lock().await;
        if let State::Open(agent) = self.set(then) {
            _ = tokio::spawn(async move { agent.close().await }.instrument(self.span.clone())).await;
        }
        OptionFuture::from(task.take()).await;
    }

    pub async fn retire(self: Arc<Self>) {
        self.close(State::Retired).await;
    }

    /// A stopped agent is opened for one command, as a home is while its daemon is down.
    async fn visit(&self, actor: &Actor, command: Command) -> Answer {
        if matches!(command, Command::Chat(_) | Command::Assign(_)) {
            return Err(Failure::new(format!("{0} is stopped; `mantisclaw fleet start {0}` starts it", self.name)));
        }
        let (agent, _) = self.open(&*self.hub()?, command.acts(), false).await.map_err(Failure::new)?;
        agent.set_peers(self.hub()?.peers(&self.name));
        let answer = channels::carry_out(&agent, actor, command).await;
        agent.close().await;
        answer
    }

    /// The agent, to look at without starting it.
    pub async fn read(&self) -> Result<Arc<Agent>, Failure> {
        match self.open_agent() {
            Some(agent) => Ok(agent),
            None => Ok(self.open(&*self.hub()?, false, false).await.map_err(Failure::new)?.0),
        }
    }

    async fn vitals(&self) -> Result<Vitals, Failure> {
        match self.state() {
            State::Shut(Life::Starting) | State::Retired => Ok(Vitals::default()),
            State::Held(cause) => Err(Failure::new(cause)),
            _ => self.read().await?.vitals(),
        }
    }
}

fn shut(hub: &Hub) -> State {
    State::Shut(if hub.agent.is_daemon() { Life::Starting } else { Life::Offline })
}

/// While this file is there, the agent is not started.
fn marker(home: &Home) -> PathBuf {
    home.data().join("stopped")
}

#[async_trait]
impl Dispatcher for Local {
    async fn carry_out(self: Arc<Self>, actor: &Actor, command: Command) -> Answer {
        match self.wake().await? {
            Some(agent) => channels::carry_out(&agent, actor, command).instrument(self.span.clone()).await,
            None => self.visit(actor, command).instrument(self.span.clone()).await,
        }
    }

    /// Ends when the agent starts or stops.
    fn listen(&self, after: Option<u64>) -> Events {
        let mut state = self.state.subscribe();
        if let State::Open(agent) = &*state.borrow_and_update() {
            return agent.listen(after);
        }
        stream::pending().take_until(async move { state.changed().await }).boxed()
    }
}

#[async_trait]
impl Member for Local {
    fn name(&self) -> &str {
        &self.name
    }

    fn life(&self) -> Life {
        match self.state() {
            State::Shut(life) => life,
            State::Open(_) => Life::Running,
            State::Stopped => Life::Stopped,
            State::Held(_) => Life::Held,
            State::Retired => Life::Offline,
        }
    }

    async fn card(self: Arc<Self>) -> Card {
        let (state, vitals) = match self.vitals().await {
            Ok(vitals) => (self.life(), vitals),
            Err(cause) => (Life::Held, Vitals { problem: Some(cause.error), ..Vitals::default() }),
        };
        let stopped = || Some(marker(&self.home).metadata().ok()?.modified().ok()?.into());
        let last_seen = self.seen.lock().or_else(stopped);
        Card { name: self.name.clone(), state, remote: false, last_seen, vitals, host: None }
    }

    async fn control(self: Arc<Self>, control: Control) -> Result<String, Failure> {
        let (hub, name, marker) = (self.hub()?, &self.name, marker(&self.home));
        let unwritten = |error| Failure::new(format!("cannot change {}: {error}", marker.display()));
        match control {
            Control::Stop => {
                std::fs::create_dir_all(self.home.data())
                    .and_then(|()| std::fs::write(&marker, ""))
                    .map_err(unwritten)?;
                self.close(State::Stopped).await;
                Ok(format!("{name} is stopped."))
            }
            Control::Delete => {
                hub.withdraw_from(self.clone()).await;
                self.close(State::Retired).await;
                hub.discard(name).inspect_err(|_| _ = self.set(State::Held("it could not be deleted".into())))
            }
            Control::Start if self.life() == Life::Running => Ok(format!("{name} is running already.")),
            Control::Start | Control::Restart => {
                marker.exists().then(|| std::fs::remove_file(&marker)).transpose().map_err(unwritten)?;
                self.close(shut(&hub)).await;
                self.wake().await?;
                Ok(format!("{name} {}.", hub.readiness()))
            }
        }
    }
}
