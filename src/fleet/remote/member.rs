//! A remote agent, as its hub sees it: a dispatcher whose commands cross the broker.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::key::Key;
use super::line::{Line, Reply, random_id, report_in, typed};
use super::notes::{BEAT, Call, Down, Presence};
use super::post::Posted;
use super::wire::{Mode, Way};
use crate::fleet::{Control, Hub, Member};
use crate::protocol::command::Command;
use crate::protocol::desk::DeskView;
use crate::protocol::dispatcher::{Actor, Answer, Dispatcher, Events};
use crate::protocol::effect::hash;
use crate::protocol::event::{Bus, Event};
use crate::protocol::fleet::{Card, Life};
use crate::protocol::view::{Failure, Response};

/// How long the giver of a command waits for an agent that went away in the middle of it.
const GRACE: Duration = Duration::from_secs(30);
const LONGEST_QUERY: Duration = Duration::from_secs(600);
const MOST_ORDERS: u64 = 1000;

pub struct Remote {
    hub: Weak<Hub>,
    pub(super) line: Line,
    events: Bus,
    /// None while it is offline.
    session: watch::Sender<Option<u64>>,
    known: Mutex<Known>,
    /// None unless its queue at the broker is known to follow the journal.
    pub(super) posted: tokio::sync::Mutex<Option<Posted>>,
}

struct Known {
    card: Card,
    heard: Instant,
    provision: String,
    last_batch: u64,
}

impl Remote {
    pub fn new(hub: &Arc<Hub>, name: &str, key: Key, card: Option<Card>) -> Arc<Self> {
        let card = Card { name: name.into(), remote: true, ..card.unwrap_or_default() };
        Arc::new(Self {
            hub: Arc::downgrade(hub),
            line: Line::new(name.into(), key, Way::Down),
            events: Bus::new(hub.agent.now()),
            session: watch::Sender::new(None),
            known: Mutex::new(Known { card, heard: Instant::now(), provision: String::new(), last_batch: 0 }),
            posted: tokio::sync::Mutex::default(),
        })
    }

    pub(super) fn hub(&self) -> Result<Arc<Hub>, Failure> {
        self.hub.upgrade().ok_or_else(|| Failure::new("the hub is closed"))
    }

    pub(super) fn provision(&self) -> String {
        self.known.lock().provision.clone()
    }

    pub(super) fn present(self: &Arc<Self>, hub: &Hub, presence: Presence) {
        let Presence { session, provision, vitals, host } = presence;
        let is_new = self.session.send_if_modified(|known| known.replace(session) != Some(session));
        let mut known = self.known.lock();
        let is_news = is_new || known.card.vitals != vitals;
        (known.heard, known.provision) = (Instant::now(), provision);
        (known.card.last_seen, known.card.vitals, known.card.host) = (Some(hub.agent.now()), vitals, host);
        if is_new {
            _ = hub.agent.journal().write(|db| db.keep_card(&known.card));
            self.events.publish(Event::Reset {});
        }
        if is_news {
            hub.changed();
        }
        self.post(is_new);
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.known.lock().heard.elapsed() > 3 * BEAT
    }

    pub(super) fn absent(&self, hub: &Hub) {
        if self.session.send_if_modified(|session| session.take().is_some()) {
            _ = hub.agent.journal().write(|db| db.keep_card(&self.known.lock().card));
            hub.changed();
        }
    }

    /// It is no member any more, or another takes its place.
    pub(super) fn retire(&self) {
        self.session.send_replace(None);
        self.line.hang_up();
        self.events.close();
    }

    pub(super) fn relay(&self, first: u64, events: Vec<Arc<Event>>) {
        if std::mem::replace(&mut self.known.lock().last_batch, first) != first {
            events.into_iter().for_each(|event| self.events.publish(Arc::unwrap_or_clone(event)));
        }
    }

    /// The journal has it before any caller does.
    pub(super) fn answered(&self, hub: &Hub, id: &str, reply: &Reply) {
        let (agent, journal) = (self.name(), hub.agent.journal());
        let was_open = journal.write(|db| match reply {
            Ok(end) if report_in(reply).is_some_and(|report| !report.outcome.is_open()) => {
                db.keep_answer(agent, id, end, hub.agent.now()).map(|()| false)
            }
            _ => db.close_order(agent, id),
        });
        if let (false, Ok(true), Err(failure)) = (self.line.answer(id, reply), was_open, reply) {
            tracing::warn!("a command that waited for {agent} failed there: {failure}");
        }
    }

    fn away(&self, hub: &Hub) -> String {
        match (hub.remotes.wire(), self.known.lock().card.last_seen) {
            (Err(cause), _) => format!("{} is out of reach: {cause}", self.name()),
            (_, Some(seen)) => format!("{} is offline, last seen {}", self.name(), seen.format("%F %T UTC")),
            (_, None) => format!("{} has not connected yet", self.name()),
        }
    }

    async fn query(&self, hub: &Hub, call: Call) -> Reply {
        let (mut session, answer) = (self.session.subscribe(), self.line.expect(&call.id));
        let wire = hub.remotes.wire().ok().filter(|_| session.borrow().is_some());
        let wire = wire.ok_or_else(|| Failure::new(self.away(hub)))?;
        self.line.send(&wire, Mode::Live, &Down::Query(call)).await.map_err(Failure::new)?;
        tokio::select! {
            Ok(Ok(reply)) = timeout(LONGEST_QUERY, answer) => reply,
            _ = timeout(LONGEST_QUERY, session.changed()) => Err(Failure::new(match self.life() {
                Life::Offline => self.away(hub),
                _ => format!("{} gave no answer; try again", self.name()),
            })),
        }
    }

    /// `anew` if the queue at the broker holds something that must not be carried out any more.
    async fn order(self: &Arc<Self>, hub: &Hub, call: Call, anew: bool) -> Reply {
        let (agent, journal, answer) = (self.name(), hub.agent.journal(), self.line.expect(&call.id));
        match journal.read(|db| db.find_order(agent, &call.id))? {
            Some(Some(answer)) => return Ok(answer),
            Some(None) => {}
            None if !call.keyed && journal.read(|db| db.count_open_orders(agent))? >= MOST_ORDERS => {
                return Err(Failure::new(format!("{MOST_ORDERS} commands wait for {agent} already")));
            }
            None => {
                journal.write_ahead(|db| db.give_order(agent, &call.id, &call, call.keyed, hub.agent.now()))?;
                self.post(anew);
            }
        }
        let queued =
            || Failure::away(format!("{}. The command is kept, and carried out once it is back", self.away(hub)));
        if self.life() == Life::Offline {
            return Err(queued());
        }
        tokio::select! {
            reply = answer => reply.unwrap_or_else(|_| Err(Failure::away(format!("{agent} was removed or given a new key")))),
            // Whoever gives a keyed command asks again by itself.
            () = self.stays_away(if call.keyed { Duration::ZERO } else { GRACE }) => Err(queued()),
        }
    }

    async fn stays_away(&self, grace: Duration) {
        let mut session = self.session.subscribe();
        loop {
            _ = session.wait_for(Option::is_none).await;
            if timeout(grace, session.wait_for(Option::is_some)).await.is_err() {
                return;
            }
        }
    }
}

#[async_trait]
impl Dispatcher for Remote {
    async fn carry_out(self: Arc<Self>, actor: &Actor, command: Command) -> Answer {
        actor.permit(&command)?;
        let (hub, last_event) = (self.hub()?, self.events.last_id());
        let task_id = |key: &str| hash(format!("assign {key}"));
        let (keyed, anew) = match &command {
            Command::Assign(assignment) => (Some(task_id(&assignment.key)), false),
            // A task that is cancelled while its agent is away must not start when that comes back.
            Command::Withdraw { key } if self.life() == Life::Offline => {
                let (journal, id) = (hub.agent.journal(), task_id(key));
                (Some(hash(key)), journal.write(|db| db.close_order(self.name(), &id))?)
            }
            Command::Withdraw { key } => (Some(hash(key)), false),
            _ => (None, false),
        };
        let id = keyed.clone().unwrap_or(random_id().map_err(Failure::new)?.to_string());
        let call = Call { id, actor: actor.clone(), command: json!(command), keyed: keyed.is_some() };
        let reply = if command.acts() { self.order(&hub, call, anew).await } else { self.query(&hub, call).await };
        let mut response = typed(reply?)?;
        // Its events get new ids here.
        if let Response::Desk(view) = &mut response
            && let DeskView::Feed(feed) = &mut **view
        {
            feed.last_event = last_event;
        }
        Ok(response)
    }

    fn listen(&self, after: Option<u64>) -> Events {
        Box::pin(self.events.listen(after))
    }
}

#[async_trait]
impl Member for Remote {
    fn name(&self) -> &str {
        &self.line.agent
    }

    fn life(&self) -> Life {
        if self.session.borrow().is_some() { Life::Running } else { Life::Offline }
    }

    async fn card(self: Arc<Self>) -> Card {
        let mut card = Card { state: self.life(), ..self.known.lock().card.clone() };
        if let (Life::Offline, Ok(hub)) = (card.state, self.hub()) {
            (card.vitals.problem, card.vitals.health, card.vitals.busy) = (Some(self.away(&hub)), None, 0);
        }
        card
    }

    async fn control(self: Arc<Self>, control: Control) -> Result<String, Failure> {
        let name = self.name();
        match control {
            Control::Delete => self.hub()?.dismiss(name).await,
            Control::Start | Control::Stop | Control::Restart => Err(Failure::new(format!(
                "{name} runs on another machine, and is started and stopped there. Its agendas can be paused from here"
            ))),
        }
    }
}
