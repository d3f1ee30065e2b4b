//! The memory that a fleet shares. It lives on the hub, and every member reaches it by the same commands.

mod keys;
mod knowledge;

use std::sync::{Arc, Weak};

use async_trait::async_trait;

use crate::agent::Agent;
use crate::home::Home;
use crate::journal::Journal;
use crate::memory::{Memory, Terms};
use crate::protocol::dispatcher::{Actor, Answer};
use crate::protocol::event::Event;
use crate::protocol::shared::{PAGE, SharedCommand, SharedMemory};
use crate::protocol::view::Failure;
use crate::protocol::{Env, Time};

pub struct Shared {
    hub: Arc<Agent>,
    /// The knowledge base's own. It is under `data/`, out of reach of the hub's file tools.
    home: Home,
    memory: Arc<Memory>,
}

impl Shared {
    /// Opens nothing.
    pub fn new(hub: Arc<Agent>) -> Arc<Self> {
        let home = Home::at(hub.home().data().join("knowledge"), &Env::new());
        Arc::new(Self { memory: hub.memory_of(home.clone()), home, hub })
    }

    /// The way in for one agent's tools.
    pub fn seat(self: &Arc<Self>, agent: &str) -> Arc<dyn SharedMemory> {
        Arc::new(Seat { shared: Arc::downgrade(self), agent: agent.into() })
    }

    async fn carry_out(&self, author: &str, command: SharedCommand) -> Answer {
        let acts = command.acts();
        let answer = match command {
            SharedCommand::Keys { namespace, skip } => self.keys(&namespace, skip),
            SharedCommand::Get(slot) => self.get(&slot),
            SharedCommand::Set { slot, value, expires, if_version } => {
                self.set(author, &slot, &value, &expires.unwrap_or_default(), if_version)
            }
            SharedCommand::Delete { slot, if_version } => self.delete(&slot, if_version),
            SharedCommand::Knowledge { skip } => self.knowledge(skip),
            SharedCommand::Search { text, k } => self.search(text, k).await,
            SharedCommand::Learn { text, source } => self.learn(author, &text, &source),
            SharedCommand::Forget { id } => self.forget(id),
        };
        if acts && answer.is_ok() {
            self.hub.publish(Event::Fleet {});
        }
        answer
    }

    fn journal(&self) -> &Journal {
        self.hub.journal()
    }

    fn now(&self) -> Time {
        self.hub.now()
    }

    fn terms(&self) -> Terms {
        self.hub.present().terms()
    }
}

struct Seat {
    shared: Weak<Shared>,
    agent: String,
}

#[async_trait]
impl SharedMemory for Seat {
    async fn carry_out(&self, person: Option<&Actor>, command: SharedCommand) -> Answer {
        if person.is_none() && matches!(command, SharedCommand::Forget { .. }) {
            return Err(Failure::new("entries of the knowledge base are deleted on the hub, not by its agents"));
        }
        let shared = self.shared.upgrade().ok_or_else(|| Failure::new("the hub is shutting down"))?;
        shared.carry_out(person.map_or(&self.agent, |person| &person.name), command).await
    }
}

/// Cuts `listed`, which was asked for with one to spare, to a page, and tells where the next one starts.
fn next_page<T>(listed: &mut Vec<T>, skip: u32) -> Option<u32> {
    let has_more = listed.len() > PAGE as usize;
    listed.truncate(PAGE as usize);
    has_more.then(|| skip.saturating_add(PAGE))
}
