//! The loop. It reaches files, the body and memory only through the registry.

mod alarm;
mod brief;
mod child;
mod clock;
mod closing;
mod conclude;
mod conversation;
mod feed;
mod gate;
mod guest;
mod heartbeat;
mod hints;
mod host;
mod observer;
mod offer;
mod outbox;
mod pace;
mod planner;
mod polls;
mod records;
mod reflect;
mod run;
mod runs;
mod session;
mod skill;
pub mod slack;
mod supervise;
mod tell;
mod tick;
mod turn;
mod wrap_up;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use gate::works_tasks;
pub use host::Host;
pub use tick::{Sight, Survey};

use crate::home::Config;
use crate::protocol::channel::{Platform, Way};
use crate::protocol::view::Health;
use crate::protocol::{Problem, RunId};
use crate::registry::trace::Lookout;
use crate::registry::{Kept, Registry};

pub struct Runtime {
    pub registry: Registry,
    /// Held by whoever decides what starts, so that nothing starts twice.
    desk: Mutex<Desk>,
    vitals: Mutex<Vitals>,
    feed: Mutex<feed::Feed>,
    polls: polls::Polls,
    /// Background runs take turns at the model.
    lane: Arc<Semaphore>,
    session: tokio::sync::Mutex<()>,
    /// A reason to look now.
    poke: Arc<Notify>,
    /// A run has ended or parked.
    settled: Notify,
    stop: CancellationToken,
}

#[derive(Default)]
struct Desk {
    lookout: Lookout,
    /// What the log has already said.
    reported: HashSet<Problem>,
}

#[derive(Default)]
struct Vitals {
    /// The runs that are at work in this process, each with the way to cancel it.
    active: HashMap<RunId, Option<oneshot::Sender<String>>>,
    /// What runs that wait for the owner have kept, such as their shell, and until when.
    parked: HashMap<RunId, (Kept, Instant)>,
    /// By the model that an agenda names, so that one model being down holds up no other.
    outages: HashMap<Option<String>, Outage>,
    /// After a full disk, nothing is tried again before this.
    disk_retry: Option<Instant>,
    ticks: u64,
    last_tick: Option<Instant>,
    /// Why the last tick did not finish, if it did not.
    tick_fault: Option<String>,
    problems: bool,
    troubles: HashMap<(Platform, Way), Problem>,
}

struct Outage {
    cause: String,
    retry: Instant,
    tries: u32,
    /// New settings are worth a try at once.
    config: Arc<Config>,
}

impl Runtime {
    pub fn new(registry: Registry) -> Arc<Self> {
        let (desk, vitals, feed, polls, session, poke, settled, stop) = Default::default();
        let lane = Arc::new(Semaphore::new(1));
        Arc::new_cyclic(|own: &Weak<Self>| {
            registry.team.spawn.get_or_init(|| own.clone());
            Self { registry, desk, vitals, feed, polls, lane, session, poke, settled, stop }
        })
    }

    pub fn poke(&self) {
        self.poke.notify_one();
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub fn ticks(&self) -> u64 {
        self.vitals.lock().ticks
    }

    /// Follows the last finished tick, so a loop that has died cannot look healthy.
    pub fn health(&self) -> Health {
        let overdue = self.registry.live.last().config.settings.runtime.heartbeat_interval * 3
            + std::time::Duration::from_secs(60);
        let vitals = self.vitals.lock();
        if vitals.tick_fault.is_some()
            || vitals.disk_retry.is_some()
            || self.registry.journal.trouble().is_some()
            || vitals.last_tick.is_some_and(|last| last.elapsed() > overdue)
        {
            Health::Failing
        } else if !vitals.outages.is_empty() || vitals.problems {
            Health::Degraded
        } else {
            Health::Healthy
        }
    }
}
