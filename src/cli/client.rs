//! How a command reaches its home: through the daemon if one is up, and in this process if not.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::{StreamExt, future};
use serde_json::{Value, json};
use sse_stream::{Sse, SseStream};

use super::daemon;
use crate::agent::{self, Access, Agent, Setup};
use crate::fleet::{self, Hub};
use crate::home::Home;
use crate::logging::Logs;
use crate::protocol::command::Command;
use crate::protocol::dispatcher::{Actor, Answer, Events};
use crate::protocol::event::Event;
use crate::protocol::view::{Failure, Response};
use crate::protocol::{Clock, Env, SystemClock};
use crate::world::net;

#[derive(Clone)]
pub struct Client {
    pub home: Home,
    pub env: Env,
    pub logs: Logs,
}

pub enum Reached<T> {
    Daemon(T),
    Here(Access),
}

/// An agent that is open in this process, with the agents that it is the hub of.
#[derive(Clone)]
pub struct Opened {
    pub agent: Arc<Agent>,
    hub: Arc<Hub>,
}

/// Where a daemon answers for this home: at its root, or below that for one of its agents.
pub struct Address {
    base: String,
    key: String,
}

impl Opened {
    pub async fn close(self) {
        self.hub.close().await;
        self.agent.close().await;
    }
}

impl Client {
    pub fn setup(&self, flags: Value) -> anyhow::Result<Setup> {
        let program = std::env::current_exe().context("cannot find this program's own file")?;
        Ok(Setup {
            home: self.home.clone(),
            env: self.env.clone(),
            flags,
            clock: Arc::new(SystemClock),
            tools: crate::tools::builtin(),
            program,
            logs: Some(self.logs.clone()),
        })
    }

    pub fn expect_home(&self) -> Result<(), Failure> {
        let missing = || format!("{} is not a home yet; `mantisclaw init` makes one", self.home.root().display());
        if self.home.exists() || self.address().is_some() { Ok(()) } else { Err(Failure::new(missing())) }
    }

    /// The hub that this home is reached through, and its name there. None for one with a daemon of its own.
    pub fn hub(&self) -> Option<(Self, &str)> {
        let (home, name) = self.home.hub().filter(|_| self.home.door().is_none())?;
        Some((Self { home, ..self.clone() }, name))
    }

    /// None unless this home's daemon, or its hub's, is up.
    pub fn address(&self) -> Option<Address> {
        let (door, below) = match self.hub() {
            Some((hub, name)) => (hub.home.door()?, format!("/agents/{name}")),
            None => (self.home.door()?, String::new()),
        };
        Some(Address { base: format!("http://{}{below}", door.address), key: door.key })
    }

    /// What the daemon gives to a `knock`, or without a daemon the access to do it here.
    pub async fn reach<T, F>(&self, acts: bool, knock: impl Fn(Address) -> F) -> anyhow::Result<Reached<T>>
    where
        F: Future<Output = Option<T>>,
    {
        let mut waiting = None;
        loop {
            if let Some(address) = self.address()
                && let Some(given) = knock(address).await
            {
                return Ok(Reached::Daemon(given));
            }
            self.expect_home()?;
            if !acts {
                return Ok(Reached::Here(Access::Read));
            }
            if let Some(lock) = self.home.try_lock()? {
                return Ok(Reached::Here(Access::Act(lock)));
            }
            // Another command is at work, or a daemon is starting or stopping.
            waiting.replace(self.home.want()?);
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    pub async fn open(&self, access: Access) -> anyhow::Result<Opened> {
        let agent = Agent::open(self.setup(json!({}))?, access).await?;
        Ok(Opened { hub: Hub::attach(&agent), agent })
    }

    pub fn repair(&self) -> Answer {
        self.expect_home()?;
        let busy = || Failure::new("the daemon or a command is using the journal; stop it first");
        Ok(agent::repair(&self.home, &self.home.try_lock()?.ok_or_else(busy)?, SystemClock.now())?)
    }

    pub async fn send(&self, command: Command) -> Answer {
        if let Some((hub, name)) = self.hub().filter(|_| !command.downloads()) {
            return Box::pin(hub.send(command.to(name))).await;
        }
        self.expect_home()?;
        let access = match command.downloads() {
            true => Access::Read,
            false => match self.reach(command.acts(), |address| through(address, &command)).await? {
                Reached::Daemon(answer) => return answer,
                Reached::Here(access) => access,
            },
        };
        let interrupted = daemon::signals()?;
        let opened = match self.open(access).await {
            Err(error) if matches!(command, Command::Check { .. }) => {
                let problems = vec![agent::journal_problem(&self.home).ok_or(error)?];
                return Ok(Response::Checked { problems, notes: Vec::new() });
            }
            opened => opened?,
        };
        let owner = Actor::owner();
        let answer = tokio::select! {
            answer = crate::channels::carry_out(&opened.agent, &owner, command) => answer,
            () = interrupted => Err(Failure::new("interrupted")),
        };
        opened.close().await;
        answer
    }
}

/// A remote agent has no folder there, and is reached through the hub all the same.
pub fn member_of(hub: &Home, name: &str) -> Result<Home, Failure> {
    fleet::check_name(name)?;
    let missing = || Failure::new(format!("{} is not a home yet; `mantisclaw init` makes one", hub.root().display()));
    hub.exists().then(|| hub.member(name)).ok_or_else(missing)
}

/// None if the daemon no longer listens.
pub async fn through(Address { base, key }: Address, command: &Command) -> Option<Answer> {
    let url = url::Url::parse(&format!("{base}/api/command")).ok()?;
    let answer = async {
        let client = net::builder(&url).build()?;
        let reply = client.post(url).bearer_auth(key).json(command).send().await?;
        reqwest::Result::Ok(if reply.status().is_success() {
            Ok(reply.json().await?)
        } else {
            Err(reply.json().await?)
        })
    };
    heard(answer.await)
}

/// The daemon's events from now on, until it stops. None if it no longer listens.
pub async fn listen(Address { base, key }: Address) -> Option<Result<Events, Failure>> {
    let url = url::Url::parse(&format!("{base}/api/events")).ok()?;
    let reply = async { net::builder(&url).build()?.get(url).bearer_auth(key).send().await?.error_for_status() };
    let event = |Sse { id, event, data, .. }| {
        Some((id?.parse().ok()?, Arc::new(Event::parse(&event?, &serde_json::from_str(&data?).ok()?)?)))
    };
    heard(reply.await.map(|reply| {
        let frames =
            SseStream::from_bytes_stream(reply.bytes_stream()).take_while(|frame| future::ready(frame.is_ok()));
        Ok(frames.filter_map(move |frame| future::ready(frame.ok().and_then(event))).boxed())
    }))
}

pub fn unexpected() -> Failure {
    Failure::new("the command gave another kind of answer. If the daemon is an older version, restart it")
}

fn heard<T>(answer: reqwest::Result<Result<T, Failure>>) -> Option<Result<T, Failure>> {
    match answer {
        Err(error) if error.is_connect() => None,
        Err(error) => Some(Err(Failure::new(format!("the daemon gave no answer: {}", net::describe(error))))),
        Ok(answer) => Some(answer),
    }
}
