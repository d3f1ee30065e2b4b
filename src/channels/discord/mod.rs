//! Discord's HTTP API. Messages come through its gateway.

mod gateway;

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::Method;
use reqwest::header::{AUTHORIZATION, CONTENT_LENGTH, USER_AGENT};
use serde_json::{Value, json};

use super::Channel;
use super::adapter::{Adapter, Bot, Fault, Outgoing};
use super::wire::{Reply, Wire, items, number, seconds, text};
use crate::protocol::Time;
use crate::protocol::channel::{Enclosure, Incoming, Place};
use crate::registry::Line;

/// Discord turns away requests whose agent has another form.
const AGENT: &str = concat!("DiscordBot (mantisclaw, ", env!("CARGO_PKG_VERSION"), ")");
const FILE_HOSTS: [&str; 2] = ["cdn.discordapp.com", "media.discordapp.net"];
/// An id is the milliseconds since this time, shifted by 22 bits.
const EPOCH: i64 = 1_420_070_400_000;
const SUPPRESS_EMBEDS: u64 = 1 << 2;
const VOICE_MESSAGE: u64 = 1 << 13;
const NONCE: usize = 25;
const PAGE: usize = 100;
/// The mark is shown for ten seconds.
const TYPING: Duration = Duration::from_secs(8);

pub struct Discord {
    wire: Wire,
    token: String,
    /// The id of the private channel with each address.
    rooms: Mutex<HashMap<String, String>>,
    gateway: Mutex<gateway::State>,
}

impl Discord {
    pub fn new(line: &Line) -> Result<Self, Fault> {
        let (rooms, gateway) = Default::default();
        Ok(Self { wire: Wire::new(line)?, token: line.tokens[0].clone(), rooms, gateway })
    }

    async fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Reply, Fault> {
        let request = self.wire.request(method.clone(), path).header(USER_AGENT, AGENT);
        let request = request.header(AUTHORIZATION, format!("Bot {}", self.token));
        let request = match body {
            Some(body) => request.json(&body),
            None if method == Method::POST => request.header(CONTENT_LENGTH, 0),
            None => request,
        };
        self.wire.call(request).await
    }

    async fn room(&self, place: &Place) -> Result<String, Fault> {
        let known = if place.group { Some(place.chat.clone()) } else { self.rooms.lock().get(&place.chat).cloned() };
        if let Some(room) = known {
            return Ok(room);
        }
        let opened = self.call(Method::POST, "users/@me/channels", Some(json!({ "recipient_id": place.chat }))).await?;
        Ok(self.rooms.lock().entry(place.chat.clone()).or_insert(text(&opened.body["id"])).clone())
    }

    /// Takes what a person wrote in private after this time.
    async fn catch_up(&self, channel: &Channel, bot: &str, address: &str, since: Time) -> Result<(), Fault> {
        let room = self.room(&Place::private(address)).await?;
        let mut after = (since.timestamp_millis() - EPOCH).max(0).unsigned_abs() << 22;
        loop {
            let page =
                self.call(Method::GET, &format!("channels/{room}/messages?limit={PAGE}&after={after}"), None).await?;
            let mut messages = Vec::from_iter(items(&page.body));
            messages.sort_by_key(|message| id(message));
            messages.iter().filter_map(|message| read(bot, message)).try_for_each(|one| channel.take(one).map(drop))?;
            match messages.last().and_then(|message| id(message)) {
                Some(last) if messages.len() >= PAGE && last > after => after = last,
                _ => return Ok(()),
            }
            tokio::time::sleep(rest(&page)).await;
        }
    }

    async fn press(&self, channel: &Channel, interaction: &Value) -> Result<(), Fault> {
        let user = interaction.get("user").unwrap_or(&interaction["member"]["user"]);
        let (key, sender, order) =
            (text(&interaction["id"]), text(&user["id"]), text(&interaction["data"]["custom_id"]));
        let path = format!("interactions/{key}/{}/callback", text(&interaction["token"]));
        let place = place(interaction, &sender);
        if channel.take(Incoming { key, place, sender, at: channel.now(), text: order, ..Incoming::default() })? {
            // Type 7 updates the message, here to one without buttons. The press is stored whether or not that works.
            _ = self.call(Method::POST, &path, Some(json!({ "type": 7, "data": { "components": [] } }))).await;
        }
        Ok(())
    }
}

#[async_trait]
impl Adapter for Discord {
    async fn introduce(&self) -> Result<Bot, Fault> {
        let me = self.call(Method::GET, "users/@me", None).await?.body;
        Ok(Bot { id: text(&me["id"]), name: text(&me["username"]) })
    }

    async fn listen(&self, channel: &Channel) -> Result<(), Fault> {
        self.connect(channel).await
    }

    async fn send(&self, to: &Place, message: &Outgoing<'_>) -> Result<Duration, Fault> {
        let buttons = message
            .buttons
            .iter()
            .map(|one| json!({ "type": 2, "style": 2, "label": one.label, "custom_id": one.order }));
        let row = (!message.buttons.is_empty()).then(|| json!({ "type": 1, "components": Value::from_iter(buttons) }));
        let body = json!({
            "content": message.part.marked,
            "components": row.as_slice(),
            "allowed_mentions": { "parse": [] },
            "flags": SUPPRESS_EMBEDS,
            "nonce": &message.nonce[..NONCE],
            "enforce_nonce": true,
        });
        let path = format!("channels/{}/messages", self.room(to).await?);
        self.call(Method::POST, &path, Some(body)).await.map(|reply| rest(&reply))
    }

    async fn mark(&self, message: &Incoming) -> Result<Option<Duration>, Fault> {
        let path = format!("channels/{}/typing", self.room(&message.place).await?);
        self.call(Method::POST, &path, None).await.map(|_| Some(TYPING))
    }

    async fn fetch(&self, file: &Enclosure) -> Result<Vec<u8>, Fault> {
        self.wire.download(&file.source, &FILE_HOSTS, None).await
    }
}

/// How long until the route takes another request.
fn rest(reply: &Reply) -> Duration {
    let spent = number(&reply.headers, "x-ratelimit-remaining") == Some(0.0);
    number(&reply.headers, "x-ratelimit-reset-after").filter(|_| spent).and_then(seconds).unwrap_or_default()
}

fn id(message: &Value) -> Option<u64> {
    message["id"].as_str()?.parse().ok()
}

fn place(event: &Value, sender: &str) -> Place {
    match event["guild_id"] {
        Value::Null => Place::private(sender),
        _ => Place { chat: text(&event["channel_id"]), group: true, thread: None },
    }
}

/// None for a bot's or the system's message, and for talk on a server that is not meant for this bot.
fn read(bot: &str, message: &Value) -> Option<Incoming> {
    let (sender, quoted) = (text(&message["author"]["id"]), &message["referenced_message"]);
    let (place, mentioned) =
        (place(message, &sender), items(&message["mentions"]).iter().any(|user| user["id"] == bot));
    // A plain message, or a reply.
    let is_talk = message["type"] == 0 || message["type"] == 19;
    if !is_talk || message["author"]["bot"] == true || place.group && !mentioned {
        return None;
    }
    let forwarded = items(&message["message_snapshots"]).first().map(|snapshot| &snapshot["message"]);
    let body = forwarded.unwrap_or(message);
    let voice = body["flags"].as_u64().is_some_and(|flags| flags & VOICE_MESSAGE != 0);
    let enclosure = |file: &Value| Enclosure {
        name: text(&file["filename"]),
        source: text(&file["url"]),
        size: file["size"].as_u64().unwrap_or(0),
        voice,
    };
    Some(Incoming {
        key: text(&message["id"]),
        place,
        sender,
        at: Time::from_timestamp_millis((id(message)? >> 22).cast_signed() + EPOCH)?,
        text: text(&body["content"]).replace(&format!("<@{bot}>"), "").replace(&format!("<@!{bot}>"), ""),
        quoted: (quoted["author"]["id"] == bot).then(|| text(&quoted["content"])),
        forwarded: forwarded.is_some(),
        files: items(&body["attachments"]).iter().map(enclosure).collect(),
    })
}
