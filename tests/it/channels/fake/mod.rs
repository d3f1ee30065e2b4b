//! A loopback stand-in for each platform. It refuses what the platform's documentation says that it refuses, and
//! notes each breach of its protocol.

mod discord;
mod slack;
mod telegram;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use futures_util::SinkExt;
use mantisclaw::protocol::channel::Platform;
use mantisclaw::protocol::{Clock, Time};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

pub const TOKEN: &str = "42:sesame-of-the-bot";
pub const APP_TOKEN: &str = "xapp-sesame-of-the-app";
/// It begins as a recording does.
pub const FILE: &str = "OggS, and the rest";
const GLANCE: Duration = Duration::from_millis(10);

/// Something that a person does.
#[derive(Clone, Default)]
pub struct Said {
    pub from: u32,
    pub text: String,
    pub in_group: bool,
    pub mentions: bool,
    pub forwarded: bool,
    /// The bot's message that it replies to.
    pub quotes: Option<String>,
    /// The text is a button's.
    pub press: bool,
    pub file: Option<File>,
    pub at: Time,
}

#[derive(Clone, Default)]
pub struct File {
    pub name: &'static str,
    pub size: u64,
    pub voice: bool,
}

#[derive(Clone, Debug)]
pub struct Sent {
    /// The person, or none for the group.
    pub to: Option<u32>,
    pub text: String,
    pub buttons: Vec<String>,
}

/// What the platform does to the connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    Drop,
    /// It asks for a new connection.
    Refresh,
    /// Discord: it stops answering heartbeats.
    Mute,
    /// Discord: the session cannot be resumed.
    Expire,
}

#[derive(Default)]
pub struct World {
    pub said: Vec<Said>,
    pub sent: Vec<Sent>,
    pub breaches: Vec<String>,
    pub marks: usize,
    pub buttons_removed: usize,
    pub connections: usize,
    pub sessions: usize,
    /// The attempts to send that were turned away.
    pub turned_away: usize,
    pub down: bool,
    /// The next attempt to send is told to wait a second.
    pub busy: bool,
    pub blocked_by: Option<u32>,
    pub mishap: Option<Mishap>,
    /// A message is accepted, and the answer to that then waits for a permit.
    pub slow: Option<Arc<Semaphore>>,
    /// How much of `said` the bot has confirmed, where the platform has that.
    pub confirmed: usize,
    nonces: Vec<String>,
    closed_until: Option<Instant>,
    last_sent: HashMap<Option<u32>, Instant>,
}

enum Refusal {
    Down,
    Wait,
    Blocked,
}

#[derive(Clone)]
pub struct Fake {
    pub platform: Platform,
    pub url: String,
    socket_url: String,
    pub world: Arc<Mutex<World>>,
    clock: Arc<dyn Clock>,
}

type Socket = WebSocketStream<TcpStream>;

impl Fake {
    pub async fn start(platform: Platform, clock: Arc<dyn Clock>) -> Self {
        let (http, sockets) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let (url, socket_url) =
            (format!("http://{}", http.local_addr().unwrap()), format!("ws://{}", sockets.local_addr().unwrap()));
        let fake = Self { platform, url, socket_url, world: Arc::default(), clock };
        let router = axum::Router::new().fallback(answer).with_state(fake.clone());
        tokio::spawn(async { axum::serve(http, router).await });
        let server = fake.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = sockets.accept().await {
                let fake = server.clone();
                tokio::spawn(async move {
                    match platform {
                        Platform::Discord => discord::gateway(&fake, stream).await,
                        _ => slack::socket(&fake, stream).await,
                    }
                });
            }
        });
        fake
    }

    pub fn address(&self, person: u32) -> String {
        if self.platform == Platform::Slack { format!("U{person}") } else { person.to_string() }
    }

    pub fn act(&self, said: Said) {
        self.world.lock().said.push(Said { at: self.clock.now(), ..said });
    }

    pub fn write(&self, from: u32, text: &str) {
        self.act(Said { from, text: text.into(), ..Said::default() });
    }

    pub fn sent(&self) -> Vec<Sent> {
        self.world.lock().sent.clone()
    }

    /// How many of the bot's messages hold these words.
    pub fn count(&self, words: &str) -> usize {
        self.sent().iter().filter(|sent| sent.text.contains(words)).count()
    }

    fn breach(&self, what: impl Into<String>) {
        self.world.lock().breaches.push(what.into());
    }

    /// Each chat takes one message a second.
    async fn accept(&self, sent: Sent) -> Result<(), Refusal> {
        let slow = {
            let (mut world, now, second) = (self.world.lock(), Instant::now(), Duration::from_secs(1));
            if world.closed_until.is_some_and(|until| now < until) {
                world.breaches.push("it sent during the pause that it was told to keep".into());
            }
            let early = world.last_sent.get(&sent.to).is_some_and(|last| now < *last + second);
            let refusal = if world.down {
                Some(Refusal::Down)
            } else if world.blocked_by.is_some() && world.blocked_by == sent.to {
                Some(Refusal::Blocked)
            } else if std::mem::take(&mut world.busy) || early {
                world.closed_until = Some(now + second);
                Some(Refusal::Wait)
            } else {
                None
            };
            if let Some(refusal) = refusal {
                world.turned_away += 1;
                return Err(refusal);
            }
            world.last_sent.insert(sent.to, now);
            world.sent.push(sent);
            world.slow.clone()
        };
        if let Some(slow) = slow {
            drop(slow.acquire().await);
        }
        Ok(())
    }
}

async fn answer(State(fake): State<Fake>, request: Parts, body: String) -> Response {
    match fake.platform {
        Platform::Telegram => telegram::answer(&fake, &request, &body).await,
        Platform::Discord => discord::answer(&fake, &request, &body).await,
        Platform::Slack => slack::answer(&fake, &request, &body).await,
    }
}

fn reply(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), axum::Json(body)).into_response()
}

fn header<'a>(request: &'a Parts, name: &str) -> &'a str {
    request.headers.get(name).map_or("", |value| value.to_str().unwrap())
}

fn units(text: &str) -> usize {
    text.encode_utf16().count()
}

fn strings<'a>(list: &'a Value, key: &'a str) -> impl Iterator<Item = String> + 'a {
    list.as_array().into_iter().flatten().map(move |item| item[key].as_str().unwrap().to_owned())
}

async fn push(socket: &mut Socket, value: Value) -> Option<()> {
    socket.send(Message::text(value.to_string())).await.ok()
}

pub use telegram::visible;
