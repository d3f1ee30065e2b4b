//! Slack's Web API, with events by Socket Mode.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Channel;
use super::adapter::{Adapter, Bot, Fault, Outgoing};
use super::socket::{Frame, Socket, closed, silent};
use super::wire::{PATIENCE, Wire, items, present, text};
use crate::protocol::Time;
use crate::protocol::channel::{Enclosure, Incoming, Place};
use crate::registry::Line;

const FILE_HOSTS: [&str; 1] = ["files.slack.com"];
const PACE: Duration = Duration::from_secs(1);
/// A bot cannot be shown typing, so it reacts with this while it works.
const REACTION: &str = "eyes";

pub struct Slack {
    wire: Wire,
    bot_token: String,
    app_token: String,
    /// The id of the private channel with each address.
    rooms: Mutex<HashMap<String, String>>,
}

impl Slack {
    pub fn new(line: &Line) -> Result<Self, Fault> {
        let (bot_token, app_token) = (line.tokens[0].clone(), line.tokens[1].clone());
        Ok(Self { wire: Wire::new(line)?, bot_token, app_token, rooms: Mutex::default() })
    }

    async fn call(&self, method: &str, args: Value) -> Result<Value, Fault> {
        self.call_with(&self.bot_token, method, args).await
    }

    /// As a form, which every method takes; not all take JSON.
    async fn call_with(&self, token: &str, method: &str, args: Value) -> Result<Value, Fault> {
        let args = present(args);
        let pairs = args.as_object().into_iter().flatten();
        let pairs = pairs.map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), Into::into)));
        let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        let request = self.wire.request(Method::POST, method).bearer_auth(token);
        let body =
            self.wire.call(request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)).await?.body;
        let error = self.wire.shown(&text(&body["error"]));
        match error.as_str() {
            _ if body["ok"] == true => Ok(body),
            "invalid_auth"
            | "not_authed"
            | "account_inactive"
            | "token_revoked"
            | "token_expired"
            | "not_allowed_token_type" => Err(Fault::Token(format!("{error} at {method}"))),
            "internal_error" | "fatal_error" | "service_unavailable" | "request_timeout" | "ratelimited" => {
                Err(Fault::Down(error))
            }
            "missing_scope" => {
                Err(Fault::Refused(format!("the app lacks the scope {}", self.wire.shown(&text(&body["needed"])))))
            }
            _ => Err(Fault::Refused(error)),
        }
    }

    async fn socket_url(&self) -> Result<url::Url, Fault> {
        self.wire.socket_url(&text(&self.call_with(&self.app_token, "apps.connections.open", json!({})).await?["url"]))
    }

    async fn bot(&self) -> Result<Bot, Fault> {
        let me = self.call("auth.test", json!({})).await?;
        Ok(Bot { id: text(&me["user_id"]), name: text(&me["user"]) })
    }

    async fn room(&self, place: &Place) -> Result<String, Fault> {
        let known = if place.group { Some(place.chat.clone()) } else { self.rooms.lock().get(&place.chat).cloned() };
        if let Some(room) = known {
            return Ok(room);
        }
        let opened = self.call("conversations.open", json!({ "users": place.chat })).await?;
        Ok(self.rooms.lock().entry(place.chat.clone()).or_insert(text(&opened["channel"]["id"])).clone())
    }

    /// Takes what a person wrote in private after this time.
    async fn catch_up(&self, channel: &Channel, bot: &str, address: &str, since: Time) -> Result<(), Fault> {
        let room = self.room(&Place::private(address)).await?;
        let (oldest, mut cursor, mut missed) = (since.format("%s%.6f").to_string(), None, Vec::new());
        loop {
            let page = self
                .call("conversations.history", json!({ "channel": room, "oldest": oldest, "cursor": cursor }))
                .await?;
            missed.extend(items(&page["messages"]).iter().filter_map(|message| read(bot, &room, false, message)));
            cursor = Some(text(&page["response_metadata"]["next_cursor"])).filter(|next| !next.is_empty());
            if cursor.is_none() {
                missed.sort_by_key(|message| message.at);
                return missed.into_iter().try_for_each(|message| channel.take(message).map(drop));
            }
        }
    }

    /// Stores what the envelope holds, and only then acknowledges it.
    async fn open(&self, channel: &Channel, bot: &str, socket: &mut Socket, envelope: &Value) -> Result<(), Fault> {
        let (payload, event) = (&envelope["payload"], &envelope["payload"]["event"]);
        let message = match event["type"].as_str() {
            Some("message") if event["channel_type"] == "im" => read(bot, &text(&event["channel"]), false, event),
            Some("app_mention") => read(bot, &text(&event["channel"]), true, event),
            _ => None,
        };
        message.map(|message| channel.take(message)).transpose()?;
        let pressed = press(payload).map(|press| channel.take(press)).transpose()?;
        socket.send(json!({ "envelope_id": envelope["envelope_id"] })).await?;
        if pressed == Some(true) {
            let (room, message) = (&payload["channel"]["id"], &payload["message"]);
            let plain = json!({ "channel": room, "ts": message["ts"], "text": message["text"], "blocks": [] });
            _ = self.call("chat.update", plain).await;
        }
        Ok(())
    }

    async fn react(&self, method: &str, message: &Incoming) -> Result<(), Fault> {
        // A pressed button is no message to react to.
        let Some((room, stamp)) = message.key.split_once('/') else { return Ok(()) };
        self.call(method, json!({ "channel": room, "timestamp": stamp, "name": REACTION })).await.map(drop)
    }
}

#[async_trait]
impl Adapter for Slack {
    async fn introduce(&self) -> Result<Bot, Fault> {
        let bot = self.bot().await?;
        self.socket_url().await.map(|_| bot)
    }

    async fn listen(&self, channel: &Channel) -> Result<(), Fault> {
        let bot = self.bot().await?.id;
        let (mut socket, mut pinged) = (Socket::open(self.socket_url().await?).await?, false);
        loop {
            let envelope = match timeout(PATIENCE, socket.next()).await.ok().transpose()? {
                Some(Frame::Json(envelope)) => envelope,
                Some(Frame::Closed(code)) => return Err(closed(code)),
                None if std::mem::replace(&mut pinged, true) => return Err(silent()),
                None => {
                    socket.ping().await?;
                    continue;
                }
            };
            pinged = false;
            match envelope["type"].as_str() {
                Some("hello") => {
                    for (address, since) in channel.gaps()? {
                        match self.catch_up(channel, &bot, &address, since).await {
                            Err(fault @ Fault::Refused(_)) => {
                                tracing::warn!("the chat with {address} was not read: Slack {fault}")
                            }
                            other => other?,
                        }
                    }
                    channel.connected()?;
                }
                Some("disconnect") if envelope["reason"] == "link_disabled" => {
                    return Err(Fault::Refused("Socket Mode is off in the app's settings".into()));
                }
                Some("disconnect") => return Ok(()),
                _ if envelope["envelope_id"].is_string() => self.open(channel, &bot, &mut socket, &envelope).await?,
                _ => {}
            }
        }
    }

    async fn send(&self, to: &Place, message: &Outgoing<'_>) -> Result<Duration, Fault> {
        let buttons = message.buttons.iter().map(|one| {
            let label = json!({ "type": "plain_text", "text": one.label });
            json!({ "type": "button", "text": label, "action_id": one.order, "value": one.order })
        });
        let section =
            json!({ "type": "section", "text": { "type": "mrkdwn", "text": message.part.marked, "verbatim": true } });
        let blocks = json!([section, { "type": "actions", "elements": Value::from_iter(buttons) }]);
        let args = json!({
            "channel": self.room(to).await?,
            "thread_ts": to.thread,
            "text": message.part.marked,
            "blocks": (!message.buttons.is_empty()).then_some(blocks),
            "unfurl_links": false,
            "unfurl_media": false,
        });
        self.call("chat.postMessage", args).await.map(|_| PACE)
    }

    async fn mark(&self, message: &Incoming) -> Result<Option<Duration>, Fault> {
        self.react("reactions.add", message).await.map(|()| None)
    }

    async fn unmark(&self, message: &Incoming) -> Result<(), Fault> {
        self.react("reactions.remove", message).await
    }

    async fn fetch(&self, file: &Enclosure) -> Result<Vec<u8>, Fault> {
        self.wire.download(&file.source, &FILE_HOSTS, Some(&self.bot_token)).await
    }
}

fn time(stamp: &str) -> Option<Time> {
    let (seconds, micros) = stamp.split_once('.')?;
    Time::from_timestamp(seconds.parse().ok()?, micros.parse::<u32>().ok()?.checked_mul(1000)?)
}

/// None for a bot's message, an edit and the like. In a channel, the answer goes into a thread.
fn read(bot: &str, room: &str, group: bool, message: &Value) -> Option<Incoming> {
    let (sender, stamp) = (message["user"].as_str()?, message["ts"].as_str()?);
    let is_talk = matches!(message["subtype"].as_str(), None | Some("file_share" | "thread_broadcast"));
    if !is_talk || sender == bot || !message["bot_id"].is_null() {
        return None;
    }
    let thread = message["thread_ts"].as_str().or(group.then_some(stamp)).map(Into::into);
    let shared: Vec<_> = items(&message["attachments"]).iter().filter(|one| one["is_share"] == true).collect();
    let said = [message].into_iter().chain(shared.iter().copied()).map(|one| unescape(bot, &text(&one["text"])));
    let enclosure = |file: &Value| Enclosure {
        name: text(&file["name"]),
        source: text(&file["url_private_download"]),
        size: file["size"].as_u64().unwrap_or(0),
        voice: file["subtype"] == "slack_audio",
    };
    Some(Incoming {
        key: format!("{room}/{stamp}"),
        place: Place { chat: if group { room } else { sender }.into(), group, thread },
        sender: sender.into(),
        at: time(stamp)?,
        text: Vec::from_iter(said).join("\n"),
        quoted: None,
        forwarded: !shared.is_empty(),
        files: items(&message["files"]).iter().map(enclosure).collect(),
    })
}

fn press(payload: &Value) -> Option<Incoming> {
    let action = items(&payload["actions"]).first().filter(|_| payload["type"] == "block_actions")?;
    let (sender, room, stamp) =
        (text(&payload["user"]["id"]), text(&payload["channel"]["id"]), text(&action["action_ts"]));
    let place =
        if room.starts_with('D') { Place::private(&sender) } else { Place { chat: room, group: true, thread: None } };
    Some(Incoming { at: time(&stamp)?, key: stamp, place, sender, text: text(&action["value"]), ..Incoming::default() })
}

/// What was typed: Slack puts addresses and mentions in angle brackets, and escapes the brackets that were typed.
fn unescape(bot: &str, said: &str) -> String {
    let mut pieces = said.split('<');
    let mut typed = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (inside, rest) = piece.split_once('>').unwrap_or(("", piece));
        let (target, label) = inside.split_once('|').unwrap_or((inside, inside));
        typed += &match target {
            _ if target.strip_prefix('@') == Some(bot) => String::new(),
            // A name such as notes.md is taken for a host, and linked.
            _ if !target.starts_with("http") || target.ends_with(label) => label.into(),
            _ => format!("{label} ({target})"),
        };
        typed += rest;
    }
    typed.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}
