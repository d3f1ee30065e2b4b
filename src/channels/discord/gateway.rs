//! One connection to Discord's gateway: hello, identify or resume, heartbeats and events.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until, timeout};

use super::{Discord, read};
use crate::channels::Channel;
use crate::channels::adapter::Fault;
use crate::channels::socket::{Frame, Socket, closed, silent};
use crate::channels::wire::{PATIENCE, seconds, text};

/// Messages on servers and in private. Private ones and mentions have their text without a privileged intent.
const INTENTS: u64 = 1 << 9 | 1 << 12;
const BETWEEN_SESSIONS: Duration = Duration::from_secs(5);
/// Discord resets the token of a bot that uses up the day's sessions.
const SPARE_SESSIONS: u64 = 10;

const DISPATCH: u64 = 0;
const HEARTBEAT: u64 = 1;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;
const RECONNECT: u64 = 7;
const INVALID_SESSION: u64 = 9;
const HEARTBEAT_ACK: u64 = 11;

/// What one connection leaves for the next.
#[derive(Default)]
pub struct State {
    session: Option<Session>,
    identified: Option<Instant>,
}

struct Session {
    id: String,
    url: String,
    bot: String,
    /// Of the last event that was dealt with.
    sequence: u64,
}

impl Discord {
    pub(super) async fn connect(&self, channel: &Channel) -> Result<(), Fault> {
        // A session whose address does not answer is given up.
        let mut session = self.gateway.lock().session.take();
        let mut url = self.wire.socket_url(&match &session {
            Some(session) => session.url.clone(),
            None => self.fresh_url().await?,
        })?;
        url.set_query(Some("v=10&encoding=json"));
        let mut socket = Socket::open(url).await?;
        let interval = match timeout(PATIENCE, socket.next()).await.map_err(|_| silent())?? {
            Frame::Json(hello) => hello["d"]["heartbeat_interval"].as_f64().and_then(|millis| seconds(millis / 1000.0)),
            Frame::Closed(code) => return Err(closed(code)),
        };
        let interval = interval.ok_or_else(|| Fault::Down("its gateway did not say hello".into()))?;
        socket.send(self.opening(session.as_ref())).await?;
        let ended = self.converse(channel, socket, interval, &mut session).await;
        self.gateway.lock().session = session;
        ended
    }

    /// Waits until a new session may begin.
    async fn fresh_url(&self) -> Result<String, Fault> {
        let gateway = self.call(Method::GET, "gateway/bot", None).await?.body;
        let limit = &gateway["session_start_limit"];
        if limit["remaining"].as_u64().is_some_and(|remaining| remaining < SPARE_SESSIONS) {
            let reset = limit["reset_after"].as_f64().and_then(|millis| seconds(millis / 1000.0));
            return Err(Fault::Wait(reset.unwrap_or_default().max(BETWEEN_SESSIONS)));
        }
        let identified = self.gateway.lock().identified;
        if let Some(identified) = identified {
            sleep_until(identified + BETWEEN_SESSIONS).await;
        }
        Ok(text(&gateway["url"]))
    }

    fn opening(&self, session: Option<&Session>) -> Value {
        if let Some(Session { id, sequence, .. }) = session {
            return json!({ "op": RESUME, "d": { "token": self.token, "session_id": id, "seq": sequence } });
        }
        self.gateway.lock().identified = Some(Instant::now());
        let properties = json!({ "os": std::env::consts::OS, "browser": "mantisclaw", "device": "mantisclaw" });
        json!({ "op": IDENTIFY, "d": { "token": self.token, "intents": INTENTS, "properties": properties } })
    }

    /// The socket is dropped and never closed, since a proper close would end the session.
    async fn converse(
        &self,
        channel: &Channel,
        mut socket: Socket,
        interval: Duration,
        session: &mut Option<Session>,
    ) -> Result<(), Fault> {
        let jitter = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
        let (mut due, mut answered) = (Instant::now() + interval.mul_f64(jitter), true);
        loop {
            let beat = json!({ "op": HEARTBEAT, "d": session.as_ref().map(|session| session.sequence) });
            let frame = tokio::select! {
                biased;
                frame = socket.next() => frame?,
                () = sleep_until(due) => {
                    if !std::mem::take(&mut answered) {
                        return Err(silent());
                    }
                    due = Instant::now() + interval;
                    socket.send(beat).await?;
                    continue;
                }
            };
            let payload = match frame {
                Frame::Json(payload) => payload,
                Frame::Closed(Some(4004)) => return Err(Fault::Token("its gateway closed with code 4004".into())),
                Frame::Closed(Some(code @ 4010..=4014)) => {
                    *session = None;
                    return Err(Fault::Token(format!(
                        "its gateway does not take this bot as it is set up (code {code})"
                    )));
                }
                Frame::Closed(code) => {
                    session.take_if(|_| matches!(code, Some(4007 | 4009)));
                    return Err(closed(code));
                }
            };
            match payload["op"].as_u64() {
                Some(DISPATCH) => self.dispatch(channel, &payload, session).await?,
                Some(HEARTBEAT) => socket.send(beat).await?,
                Some(HEARTBEAT_ACK) => answered = true,
                Some(RECONNECT) => return Ok(()),
                Some(INVALID_SESSION) => {
                    session.take_if(|_| payload["d"] != true);
                    return Err(Fault::Down("its gateway ended the session".into()));
                }
                _ => {}
            }
        }
    }

    async fn dispatch(&self, channel: &Channel, payload: &Value, session: &mut Option<Session>) -> Result<(), Fault> {
        let data = &payload["d"];
        match (payload["t"].as_str(), session.as_ref()) {
            (Some("READY"), _) => {
                let bot = text(&data["user"]["id"]);
                for (address, since) in channel.gaps()? {
                    match self.catch_up(channel, &bot, &address, since).await {
                        Err(fault @ Fault::Refused(_)) => {
                            tracing::warn!("the chat with {address} was not read: Discord {fault}")
                        }
                        other => other?,
                    }
                }
                *session = Some(Session {
                    id: text(&data["session_id"]),
                    url: text(&data["resume_gateway_url"]),
                    bot,
                    sequence: 0,
                });
                channel.connected()?;
            }
            (Some("RESUMED"), _) => channel.connected()?,
            (Some("MESSAGE_CREATE"), Some(Session { bot, .. })) => {
                _ = read(bot, data).map(|one| channel.take(one)).transpose()?
            }
            (Some("INTERACTION_CREATE"), _) if data["type"] == 3 => self.press(channel, data).await?,
            _ => {}
        }
        if let Some((session, sequence)) = session.as_mut().zip(payload["s"].as_u64()) {
            session.sequence = sequence;
        }
        Ok(())
    }
}
