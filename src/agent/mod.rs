//! One agent: a home, opened and wired together, behind the one dispatcher.

mod agendas;
mod channels;
mod chat;
mod desk;
mod dispatch;
mod member;
mod memory;
mod model;
mod models;
mod people;
mod plugins;
mod record;
mod repair;
mod skills;
mod voice;
mod webhook;
mod workflows;

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Context;
use futures_util::Stream;
use parking_lot::Mutex;

pub use self::people::{STRANGER, user_name};
pub use self::repair::{journal_problem, repair};
use crate::home::{ConfigStore, Home, Lock};
use crate::journal::{self, Journal};
use crate::llm::embedded::Engine;
use crate::llm::embeddings;
use crate::logging::Logs;
use crate::memory::Memory;
use crate::protocol::event::{Bus, Event};
use crate::protocol::fleet::Fleet;
use crate::protocol::view::Health;
use crate::protocol::{Clock, Env};
use crate::registry::{Kept, Live, Present, Registry, Team, Toolbox};
use crate::runtime::{Host, Runtime};
use crate::voice::Speech;
use crate::world::child::Supervisor;

pub struct Setup {
    pub home: Home,
    pub env: Env,
    /// Settings from the command line.
    pub flags: serde_json::Value,
    pub clock: Arc<dyn Clock>,
    pub tools: Toolbox,
    /// This binary, which also serves the embedded model.
    pub program: PathBuf,
    pub logs: Option<Logs>,
}

pub enum Access {
    /// Only commands that do not act.
    Read,
    Act(Lock),
    Daemon(Lock),
}

pub struct Agent {
    runtime: Arc<Runtime>,
    access: Access,
    speech: Speech,
    commons: Arc<Commons>,
    /// It was opened by a hub, whose process this is.
    is_guest: bool,
    fleet: Mutex<Option<Weak<dyn Fleet>>>,
}

/// What the agents of one process share. None of it is started before its first use.
struct Commons {
    env: Env,
    host: Host,
    engine: Arc<Engine>,
    embedder: Arc<Supervisor>,
    speaker: Arc<Engine>,
}

/// Makes what the home lacks, and returns what it made.
pub fn init(home: &Home) -> anyhow::Result<Vec<String>> {
    home.init(&[&crate::skills::SHIPPED[..], &[crate::team::SHIPPED]].concat())
}

/// Waits for whoever acts in this home to finish.
pub async fn lock(home: &Home) -> anyhow::Result<Lock> {
    let mut waiting = None;
    loop {
        if let Some(lock) = home.try_lock()? {
            return Ok(lock);
        }
        waiting.replace(home.want()?);
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

impl Agent {
    pub async fn open(setup: Setup, access: Access) -> anyhow::Result<Arc<Self>> {
        Self::open_among(setup, access, None).await
    }

    async fn open_among(setup: Setup, access: Access, commons: Option<Arc<Commons>>) -> anyhow::Result<Arc<Self>> {
        let (Setup { home, env, flags, clock, tools, program, logs }, is_guest) = (setup, commons.is_some());
        let commons = commons.unwrap_or_else(|| {
            let (engine, embedder) = (Engine::new(&program, &env), embeddings::child(&program, &env));
            Arc::new(Commons {
                env: env.clone(),
                host: Host::default(),
                engine,
                embedder,
                speaker: Engine::new(&program, &env),
            })
        });
        let acts = !matches!(access, Access::Read);
        std::fs::create_dir_all(home.data()).with_context(|| format!("cannot make {}", home.data().display()))?;
        let journal = Arc::new(Journal::open(&home.root().join(journal::FILE))?);
        let config = ConfigStore::new(home.clone(), env, flags, acts);
        let events = Arc::new(Bus::new(clock.now()));
        let memory = Memory::new(crate::memory::Setup {
            home: home.clone(),
            journal: journal.clone(),
            clock: clock.clone(),
            embedder: commons.embedder.clone(),
            is_resident: matches!(access, Access::Daemon(_)),
        });
        let speech = Speech::new(home.clone(), commons.speaker.clone(), events.clone());
        let make_model = model::factory(&home, journal.clone(), clock.clone(), events.clone(), commons.engine.clone());
        // A guest has its host's tools.
        let tools = if is_guest { tools } else { crate::team::equip(tools) };
        let live = Live::new(home, config, tools.names(), make_model, logs);
        let runtime = Runtime::new(Registry {
            tools,
            live,
            journal,
            memory,
            clock,
            events,
            program,
            kept: Kept::default(),
            team: Team::default(),
            shared: Mutex::default(),
        });
        if acts {
            runtime.close_session().await;
        }
        Ok(Arc::new(Self { runtime, access, speech, commons, is_guest, fleet: Mutex::default() }))
    }

    pub fn registry(&self) -> &Registry {
        &self.runtime.registry
    }

    pub fn present(&self) -> Arc<Present> {
        self.registry().live.present()
    }

    pub fn health(&self) -> Health {
        self.runtime.health()
    }

    pub fn ticks(&self) -> u64 {
        self.runtime.ticks()
    }

    /// The events after this id, or from now on, until `close`.
    pub fn events(&self, after: Option<u64>) -> impl Stream<Item = (u64, Arc<Event>)> + use<> {
        self.registry().events.listen(after)
    }

    /// Ticks until `close`.
    pub async fn heartbeat(&self) {
        self.runtime.heartbeat(&self.commons.host, self.is_guest).await;
    }

    pub async fn close(&self) {
        if !matches!(self.access, Access::Read) {
            self.runtime.shut_down().await;
        }
    }
}
