//! Telegram, Discord and Slack. An adapter only speaks its platform's protocol; all else is shared.
//!
//! Both ways lead through the journal. `intake` stores a message before the platform is told that it has arrived, and
//! `answer` deals with it from there. `courier` sends what is queued, and notes each part that was accepted.

mod adapter;
mod answer;
mod courier;
mod discord;
pub mod format;
mod intake;
mod orders;
mod slack;
mod socket;
mod telegram;
mod typing;
mod wire;
mod words;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use self::adapter::Bot;
use self::adapter::{Adapter, Fault};
use self::courier::Courier;
use crate::agent::Agent;
use crate::journal::Journal;
use crate::protocol::channel::{Platform, Way};
use crate::protocol::command::Command;
use crate::protocol::dispatcher::{Actor, Answer, Dispatcher};
use crate::protocol::event::Event;
use crate::protocol::view::Failure;
use crate::protocol::{Problem, Time};
use crate::registry::Line;

/// How long a channel that is stopping may go on sending, and how long the last message may then take.
const LAST_CALL: Duration = Duration::from_millis(1500);
const GRACE: Duration = Duration::from_secs(4);
/// How long a command spends on delivering, with no daemon to do it.
const ERRAND: Duration = Duration::from_secs(60);

/// Serves the agent's channels, as its settings have them at each tick, until it is closed. With none, it only waits.
///
/// Await it after `Agent::close`, so that a message on its way is noted as sent and not sent again.
pub async fn serve(agent: Arc<Agent>) {
    let mut events = Box::pin(agent.events(None));
    let mut served = BTreeMap::<Platform, Served>::new();
    loop {
        let present = agent.present();
        for platform in Platform::ALL {
            let line = present.line(platform).ok().flatten();
            if served.get(&platform).map(|old| &old.line) != line.as_ref() {
                join_all(served.remove(&platform).map(Served::stop)).await;
                [Way::In, Way::Out].into_iter().for_each(|way| agent.note_trouble(platform, way, None));
                served.extend(line.and_then(|line| Served::start(&agent, line)).map(|new| (platform, new)));
            }
        }
        drop(present);
        loop {
            let Some((_, event)) = events.next().await else {
                join_all(served.into_values().map(Served::stop)).await;
                return;
            };
            match *event {
                Event::Tick { .. } | Event::Reset {} => break served.values().for_each(|one| one.channel.wake()),
                Event::Message(_) | Event::RunFinished { .. } => served.values().for_each(|one| one.channel.wake()),
                _ => {}
            }
        }
    }
}

/// Carries a command out. A tick with no daemon also sends what waits, as far as that works now.
pub async fn carry_out(agent: &Arc<Agent>, actor: &Actor, command: Command) -> Answer {
    let delivers = command == Command::Tick && !agent.is_daemon();
    let answer = agent.clone().carry_out(actor, command).await?;
    if delivers {
        deliver(agent).await;
    }
    Ok(answer)
}

async fn deliver(agent: &Arc<Agent>) {
    let channels = Platform::ALL.into_iter().filter_map(|platform| Channel::of(agent, platform).ok());
    join_all(channels.map(async |channel| Courier::new(&channel).flush(Instant::now() + ERRAND).await)).await;
    for platform in Platform::ALL {
        agent.channel_problems(platform).iter().for_each(|problem| tracing::warn!("{problem}"));
    }
}

/// Tries the tokens, and tells whose they are.
pub async fn introduce(line: &Line) -> Result<Bot, Failure> {
    let bot = async { adapter::open(line)?.introduce().await };
    bot.await.map_err(|fault| Failure::new(format!("{} {fault}", line.platform.title())))
}

/// Listens until the pairing code has come, with no daemon. Other messages are kept for the daemon.
pub async fn pair(agent: &Arc<Agent>, platform: Platform) -> Result<(), Failure> {
    let channel = Channel::of(agent, platform)?;
    let paired = async {
        while channel.journal().read(|db| db.pairing_code(platform, channel.now()))?.is_some() {
            channel.posted.notified().await;
        }
        Ok::<_, Failure>(())
    };
    tokio::select! {
        () = channel.listen() => {}
        paired = paired => paired?,
    }
    Courier::new(&channel).flush(Instant::now() + GRACE).await;
    Ok(())
}

/// One agent's bot on one platform.
struct Channel {
    agent: Arc<Agent>,
    platform: Platform,
    adapter: Box<dyn Adapter>,
    /// Reasons to look at the inbox, and at what is to be sent.
    heard: Notify,
    posted: Notify,
}

impl Channel {
    fn new(agent: &Arc<Agent>, line: &Line) -> Result<Self, Fault> {
        let (heard, posted) = Default::default();
        Ok(Self { agent: agent.clone(), platform: line.platform, adapter: adapter::open(line)?, heard, posted })
    }

    fn of(agent: &Arc<Agent>, platform: Platform) -> Result<Self, Failure> {
        let line = agent.present().line(platform).map_err(Failure::new)?;
        let line = line.ok_or_else(|| Failure::new(format!("{} is off", platform.title())))?;
        Self::new(agent, &line).map_err(|fault| Failure::new(problem(platform, &fault)))
    }

    fn journal(&self) -> &Journal {
        &self.agent.registry().journal
    }

    fn now(&self) -> Time {
        self.agent.registry().clock.now()
    }

    fn wake(&self) {
        self.heard.notify_one();
        self.posted.notify_one();
    }
}

fn problem(platform: Platform, fault: &Fault) -> Problem {
    let title = platform.title();
    match fault {
        Fault::Token(_) => {
            Problem::new(".env", None, format!("{title} {fault}. `mantisclaw channel add {platform}` takes a new one."))
        }
        _ => Problem::new("config/default.yaml", None, format!("{title} {fault}. It is tried again by itself.")),
    }
}

struct Served {
    line: Line,
    channel: Arc<Channel>,
    stop: CancellationToken,
    /// A set, because that ends its task when it is dropped.
    task: JoinSet<()>,
}

impl Served {
    fn start(agent: &Arc<Agent>, line: Line) -> Option<Self> {
        let report = |fault: &Fault| agent.note_trouble(line.platform, Way::In, Some(problem(line.platform, fault)));
        let channel = Arc::new(Channel::new(agent, &line).inspect_err(report).ok()?);
        let mut served = Self { line, channel: channel.clone(), stop: CancellationToken::new(), task: JoinSet::new() };
        let stop = served.stop.clone();
        let task = async move {
            let receive = stop.run_until_cancelled(async { tokio::join!(channel.listen(), channel.answer()) });
            let send = async {
                let mut courier = Courier::new(&channel);
                courier.serve(&stop).await;
                courier.flush(Instant::now() + LAST_CALL).await;
            };
            tokio::join!(receive, send);
        };
        served.task.spawn(task.in_current_span());
        Some(served)
    }

    async fn stop(mut self) {
        self.stop.cancel();
        _ = timeout(GRACE, self.task.join_next()).await;
        self.task.shutdown().await;
    }
}
