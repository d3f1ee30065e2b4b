//! A remote agent's connection to its hub.

use std::collections::HashSet;
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::line::{Line, Reply, random_id};
use super::notes::{Down, Request, Up};
use super::received::Received;
use super::tether::Tether;
use super::wire::{Account, Heard, Mode, Way, Wire};
use crate::agent::Agent;
use crate::protocol::dispatcher::Dispatcher;
use crate::protocol::view::Failure;

const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_secs(1);

pub struct Uplink {
    pub(super) agent: Arc<Agent>,
    pub(super) line: Line,
    pub(super) tether: Tether,
    pub(super) received: Mutex<Received>,
    /// The ids of the orders that are being carried out.
    pub(super) working: Mutex<HashSet<String>>,
    pub(super) session: watch::Sender<u64>,
    pub(super) news: Notify,
    pub(super) ending: CancellationToken,
    /// Rung when the broker finds that the hub does not listen.
    no_hub: Notify,
    started: Once,
}

impl Uplink {
    /// Connects at its first use, or at `serve`.
    pub fn new(agent: Arc<Agent>, account: Account) -> Arc<Self> {
        Arc::new(Self {
            line: Line::new(account.user.clone(), account.key.clone(), Way::Up),
            tether: Tether::new(account),
            received: Mutex::new(Received::load(agent.home())),
            agent,
            working: Mutex::default(),
            session: watch::Sender::new(0),
            news: Notify::new(),
            ending: CancellationToken::new(),
            no_hub: Notify::new(),
            started: Once::new(),
        })
    }

    /// For the daemon: from now on it takes the hub's commands.
    pub fn serve(self: &Arc<Self>) {
        let (uplink, events) = (self.clone(), self.agent.listen(None));
        self.spawn(async move { uplink.report(events).await });
        self.start(true);
    }

    /// Orders that are under way are cut short. The hub gives them again.
    pub async fn close(&self) {
        if let Ok(wire) = self.tether.now()
            && *self.session.borrow() != 0
        {
            let farewell = async { self.line.send(&wire, Mode::Live, &Up::Leaving).await.and(wire.flush().await) };
            _ = timeout(PAUSE, farewell).await;
        }
        self.ending.cancel();
    }

    pub(super) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.ending.clone().run_until_cancelled_owned(work));
    }

    fn start(self: &Arc<Self>, serves: bool) {
        let uplink = self.clone();
        let hold = async move { uplink.tether.hold(|wire| uplink.attend(wire, serves)).await };
        self.started.call_once(|| self.spawn(hold));
    }

    pub async fn wire(self: &Arc<Self>) -> Result<Arc<Wire>, String> {
        self.start(false);
        self.tether.tried().await
    }

    pub(super) fn begin_session(&self) {
        self.session.send_modify(|session| *session = random_id().unwrap_or(session.wrapping_add(1)));
        self.news.notify_one();
    }

    async fn attend(self: &Arc<Self>, wire: Arc<Wire>, serves: bool) -> Result<()> {
        let live = wire.live(Way::Down, &self.line.agent).await?;
        if serves {
            self.begin_session();
        }
        self.tether.ready(&wire);
        let kept = async {
            loop {
                // The queue is missing until the hub has heard from this agent.
                let taken = async { self.hear(wire.kept().await?, serves).await };
                _ = taken.await.inspect_err(|cause| tracing::debug!("the hub's queue: {cause:#}"));
                sleep(PAUSE).await;
            }
        };
        tokio::select! {
            ended = self.hear(live, serves) => ended,
            ended = self.announce(&wire), if serves => ended,
            ended = kept, if serves => ended,
        }
    }

    async fn hear(self: &Arc<Self>, mut stream: BoxStream<'static, Result<Heard>>, serves: bool) -> Result<()> {
        while let Some(heard) = stream.next().await {
            let Heard::Part { subject, sealed, receipt } = heard? else {
                self.no_hub.notify_waiters();
                continue;
            };
            match self.line.hear(&subject, &sealed) {
                Some(Down::Reply { id, reply }) => _ = self.line.answer(&id, &reply),
                Some(Down::RollCall) if serves => self.begin_session(),
                Some(Down::Order(call)) if serves => self.obey(call),
                Some(Down::Query(call)) if serves => self.tell(call),
                Some(Down::Provision(provision)) if serves => {
                    if let Err(cause) = self.received.lock().take(self.agent.home(), provision) {
                        tracing::warn!("what the hub sent is not in force: {cause:#}");
                    }
                    self.news.notify_one();
                }
                _ => {}
            }
            if let Some(receipt) = receipt {
                _ = receipt.ack().await;
            }
        }
        bail!("the broker closed this agent's subscription")
    }

    /// Sends it once. The outer error says why no reply came.
    pub async fn ask(self: &Arc<Self>, request: Request) -> Result<Reply, String> {
        let (wire, id) = (self.wire().await?, random_id().map_err(|error| error.to_string())?.to_string());
        let (reply, no_hub, mut session) = (self.line.expect(&id), self.no_hub.notified(), self.session.subscribe());
        self.line.send(&wire, Mode::Live, &Up::Request { id, request }).await.map_err(|cause| format!("{cause:#}"))?;
        let unsure = "the connection to the hub broke, so this may or may not have been done";
        tokio::select! {
            biased;
            Ok(reply) = reply => Ok(reply),
            () = no_hub => Err("the hub is not connected to its broker; `mantisclaw run` starts it there".into()),
            () = wire.lost.cancelled() => Err(unsure.into()),
            _ = session.changed() => Err(unsure.into()),
        }
    }

    pub async fn request(self: &Arc<Self>, request: Request) -> Reply {
        let silent = "the hub gave no answer, so this may or may not have been done";
        timeout(PATIENCE, self.ask(request)).await.unwrap_or(Err(silent.into())).map_err(Failure::new)?
    }
}
