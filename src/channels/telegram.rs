//! Telegram's Bot API, by long polling.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::Channel;
use super::adapter::{Adapter, Bot, Fault, Outgoing};
use super::wire::{PATIENCE, Wire, items, present, text};
use crate::protocol::Time;
use crate::protocol::channel::{Enclosure, Incoming, Place};
use crate::registry::Line;

const POLL: Duration = Duration::from_secs(50);
/// For a server that does not hold an empty poll.
const SHORTEST_POLL: Duration = Duration::from_millis(250);
/// After a week without updates their ids start anew, perhaps below the offset.
const OFFSET_LIFE: Duration = Duration::from_secs(86_400);
/// A chat takes a message a second, and a group twenty a minute.
const PACE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];
/// The mark is shown for five seconds.
const TYPING: Duration = Duration::from_secs(4);

pub struct Telegram {
    wire: Wire,
    token: String,
}

impl Telegram {
    pub fn new(line: &Line) -> Result<Self, Fault> {
        Ok(Self { wire: Wire::new(line)?, token: line.tokens[0].clone() })
    }

    async fn call(&self, method: &str, args: Value) -> Result<Value, Fault> {
        let held = Duration::from_secs(args["timeout"].as_u64().unwrap_or(0));
        let request = self.wire.request(Method::POST, &format!("bot{}/{method}", self.token));
        Ok(self.wire.call(request.json(&present(args)).timeout(held + PATIENCE)).await?.body["result"].take())
    }

    async fn press(&self, channel: &Channel, key: String, query: &Value) -> Result<(), Fault> {
        let (sender, message) = (text(&query["from"]["id"]), &query["message"]);
        let press = Incoming {
            key,
            place: place(message),
            sender,
            at: channel.now(),
            text: text(&query["data"]),
            ..Incoming::default()
        };
        // The press is stored, so neither the spinner nor the buttons are worth a second try.
        if channel.take(press)? {
            _ = self.call("answerCallbackQuery", json!({ "callback_query_id": query["id"] })).await;
            let buttons = json!({ "chat_id": message["chat"]["id"], "message_id": message["message_id"] });
            _ = self.call("editMessageReplyMarkup", buttons).await;
        }
        Ok(())
    }
}

#[async_trait]
impl Adapter for Telegram {
    async fn introduce(&self) -> Result<Bot, Fault> {
        match self.call("getMe", json!({})).await {
            Ok(me) => Ok(Bot { id: text(&me["id"]), name: text(&me["username"]) }),
            // A token of the wrong form is an unknown path.
            Err(Fault::Refused(cause)) => Err(Fault::Token(cause)),
            Err(fault) => Err(fault),
        }
    }

    async fn listen(&self, channel: &Channel) -> Result<(), Fault> {
        let bot = self.introduce().await?;
        let (mut last, mut hold) = (None::<(i64, Instant)>, Duration::ZERO);
        loop {
            // The offset confirms all before it. Without one, Telegram repeats what was not confirmed.
            let offset = last.filter(|(_, at)| at.elapsed() < OFFSET_LIFE).map(|(id, _)| id.saturating_add(1));
            let kinds = ["message", "callback_query"];
            let (args, began) =
                (json!({ "offset": offset, "timeout": hold.as_secs(), "allowed_updates": kinds }), Instant::now());
            let updates = self.call("getUpdates", args).await?;
            if std::mem::replace(&mut hold, POLL).is_zero() {
                channel.connected()?;
            }
            for update in items(&updates) {
                let key = format!("{}:{}", bot.id, update["update_id"]);
                if update["callback_query"].is_object() {
                    self.press(channel, key, &update["callback_query"]).await?;
                } else if let Some(message) = read(&bot, key, &update["message"]) {
                    channel.take(message)?;
                }
                last = update["update_id"].as_i64().map(|id| (id, Instant::now())).or(last);
            }
            if items(&updates).is_empty() {
                sleep_until(began + SHORTEST_POLL).await;
            }
        }
    }

    async fn send(&self, to: &Place, message: &Outgoing<'_>) -> Result<Duration, Fault> {
        let keys: Vec<_> =
            message.buttons.iter().map(|one| json!({ "text": one.label, "callback_data": one.order })).collect();
        let markup = (!keys.is_empty()).then(|| json!({ "inline_keyboard": Vec::from_iter(keys.chunks(2)) }));
        let send = |words: &str, mode: Option<&str>| {
            let mut args = address(to);
            (args["text"], args["parse_mode"], args["reply_markup"]) = (json!(words), json!(mode), json!(markup));
            // A preview would have Telegram fetch whatever address the model was talked into writing.
            args["link_preview_options"] = json!({ "is_disabled": true });
            self.call("sendMessage", args)
        };
        match send(&message.part.marked, Some("HTML")).await {
            Err(Fault::Refused(_)) if message.part.marked != message.part.plain => {
                send(&message.part.plain, None).await
            }
            sent => sent,
        }?;
        Ok(PACE[usize::from(to.chat.starts_with('-'))])
    }

    async fn mark(&self, message: &Incoming) -> Result<Option<Duration>, Fault> {
        let mut args = address(&message.place);
        args["action"] = "typing".into();
        self.call("sendChatAction", args).await.map(|_| Some(TYPING))
    }

    async fn fetch(&self, file: &Enclosure) -> Result<Vec<u8>, Fault> {
        let path = text(&self.call("getFile", json!({ "file_id": file.source })).await?["file_path"]);
        self.wire.download(&self.wire.url(&format!("file/bot{}/{path}", self.token)), &[], None).await
    }
}

fn address(place: &Place) -> Value {
    let number = |text: &String| text.parse::<i64>().map_or(json!(text), Value::from);
    json!({ "chat_id": number(&place.chat), "message_thread_id": place.thread.as_ref().map(number) })
}

fn place(message: &Value) -> Place {
    let thread = (message["is_topic_message"] == true).then(|| text(&message["message_thread_id"]));
    Place { chat: text(&message["chat"]["id"]), group: message["chat"]["type"] != "private", thread }
}

/// None for a bot's message, and for talk in a group that is not meant for this bot.
fn read(bot: &Bot, key: String, message: &Value) -> Option<Incoming> {
    let (place, quoted, location) = (place(message), &message["reply_to_message"], &message["location"]);
    let said =
        [&message["text"], &message["caption"], &message["sticker"]["emoji"]].into_iter().find_map(Value::as_str);
    let said = match said {
        None if location.is_object() => format!("Location: {}, {}", location["latitude"], location["longitude"]),
        said => said.unwrap_or_default().into(),
    };
    let unnamed = without_mention(&said, &bot.name);
    // In a topic, every message counts as a reply to the one that began it.
    let quotes_bot = text(&quoted["from"]["id"]) == bot.id && quoted["forum_topic_created"].is_null();
    if message["from"]["is_bot"] != false || place.group && unnamed.is_none() && !quotes_bot {
        return None;
    }
    let photo = items(&message["photo"]).last().unwrap_or(&Value::Null);
    let others = [
        ("voice", "voice.ogg"),
        ("document", "file"),
        ("audio", "audio"),
        ("video", "video.mp4"),
        ("video_note", "video.mp4"),
    ];
    let files = others.map(|(kind, name)| (&message[kind], name)).into_iter().chain([(photo, "photo.jpg")]);
    let enclosure = |(file, name): (&Value, &str)| {
        Some(Enclosure {
            source: file["file_id"].as_str()?.into(),
            name: file["file_name"].as_str().unwrap_or(name).into(),
            size: file["file_size"].as_u64().unwrap_or(0),
            voice: *file == message["voice"],
        })
    };
    Some(Incoming {
        key,
        place,
        sender: text(&message["from"]["id"]),
        at: Time::from_timestamp(message["date"].as_i64()?, 0)?,
        text: unnamed.unwrap_or(said),
        quoted: quotes_bot.then(|| text(&quoted["text"])),
        forwarded: message["forward_origin"].is_object(),
        files: files.filter_map(enclosure).collect(),
    })
}

/// None if the text does not mention the bot.
fn without_mention(said: &str, name: &str) -> Option<String> {
    let (lower, mention) = (said.to_ascii_lowercase(), format!("@{name}").to_ascii_lowercase());
    let goes_on = |end: usize| said[end..].starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let (at, _) = lower.match_indices(&mention).find(|(at, _)| !goes_on(at + mention.len()))?;
    Some([&said[..at], &said[at + mention.len()..]].concat())
}
