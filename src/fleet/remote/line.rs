//! One end of the line between the hub and one agent: whole notes in and out, and the calls that wait for an answer.

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::oneshot;

use super::key::Key;
use super::parts::{self, Joiner};
use super::wire::{self, Mode, Way, Wire};
use crate::protocol::team::Report;
use crate::protocol::view::{Failure, Response};

/// Plain JSON, so that an answer from another version fails its one call and not the whole note.
pub type Reply = Result<Value, Failure>;

pub fn random_id() -> Result<u64> {
    getrandom::u64().map_err(|error| anyhow!("the system gave no random numbers: {error}"))
}

pub fn typed<T: DeserializeOwned>(value: Value) -> Result<T, Failure> {
    let unknown = |error| Failure::new(format!("the hub and the agent seem to be of different versions: {error}"));
    serde_json::from_value(value).map_err(unknown)
}

/// How a task stands, if that is what the reply tells.
pub fn report_in(reply: &Reply) -> Option<Report> {
    match Response::deserialize(reply.as_ref().ok()?) {
        Ok(Response::Assigned(report)) => Some(*report),
        _ => None,
    }
}

pub struct Line {
    pub agent: String,
    key: Key,
    /// The way that this end sends.
    way: Way,
    /// Held while a note's parts go out, in each mode.
    turns: [tokio::sync::Mutex<()>; 2],
    joiner: Mutex<Joiner>,
    waiting: Mutex<HashMap<String, Vec<oneshot::Sender<Reply>>>>,
}

impl Line {
    pub fn new(agent: String, key: Key, way: Way) -> Self {
        Self { agent, key, way, turns: Default::default(), joiner: Mutex::default(), waiting: Mutex::default() }
    }

    pub async fn send(&self, wire: &Wire, mode: Mode, note: &impl Serialize) -> Result<()> {
        let (bytes, subject) = (serde_json::to_vec(note)?, wire::subject(mode, self.way, &self.agent));
        let _turn = self.turns[mode as usize].lock().await;
        for part in parts::cut(random_id()?, &bytes)? {
            wire.send(mode, self.way, &self.agent, self.key.seal(&subject, part)?).await?;
        }
        Ok(())
    }

    /// The note that this part completes.
    pub fn hear<T: DeserializeOwned>(&self, subject: &str, sealed: &[u8]) -> Option<T> {
        let dropped = |why: &str| tracing::warn!("a message on {subject} was dropped: {why}");
        let Some(part) = self.key.open(subject, sealed) else {
            dropped("it was not sealed with that agent's present key");
            return None;
        };
        let whole = self.joiner.lock().add(part)?;
        serde_json::from_slice(&whole).inspect_err(|_| dropped("it seems to be from another version")).ok()
    }

    /// Call it before the call goes out.
    pub fn expect(&self, id: &str) -> oneshot::Receiver<Reply> {
        let ((sender, receiver), mut waiting) = (oneshot::channel(), self.waiting.lock());
        waiting.retain(|_, callers| {
            callers.retain(|caller| !caller.is_closed());
            !callers.is_empty()
        });
        waiting.entry(id.into()).or_default().push(sender);
        receiver
    }

    pub fn hang_up(&self) {
        self.waiting.lock().clear();
    }

    /// False if no one waits for it.
    pub fn answer(&self, id: &str, reply: &Reply) -> bool {
        let callers = self.waiting.lock().remove(id).unwrap_or_default();
        callers.into_iter().filter_map(|caller| caller.send(reply.clone()).ok()).count() > 0
    }
}
