//! The Web API and Socket Mode. An event goes only to a socket that is open, and here it always comes twice.

use futures_util::StreamExt;
use serde_json::json;

use super::*;

const BOT: &str = "UBOT";

fn stamp(number: usize, said: &Said) -> String {
    format!("{}.{:06}", said.at.timestamp(), said.at.timestamp_subsec_millis() as usize * 1000 + number + 1)
}

fn message(fake: &Fake, number: usize, said: &Said) -> Value {
    let text = said.text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let text = if said.mentions { format!("<@{BOT}> {text}") } else { text };
    let mut message =
        json!({ "type": "message", "user": fake.address(said.from), "ts": stamp(number, said), "text": text });
    if let Some(file) = &said.file {
        let (url, subtype) = (format!("{}/files-pri", fake.url), file.voice.then_some("slack_audio"));
        message["files"] =
            json!([{ "name": file.name, "size": file.size, "url_private_download": url, "subtype": subtype }]);
        message["subtype"] = "file_share".into();
    }
    if said.forwarded {
        (message["attachments"], message["text"]) = (json!([{ "is_share": true, "text": text }]), "".into());
    }
    message
}

fn envelope(fake: &Fake, number: usize, said: &Said) -> Value {
    let (room, mut event) =
        (if said.in_group { "C77".into() } else { format!("D{}", said.from) }, message(fake, number, said));
    if said.press {
        let action = json!({ "action_id": said.text, "value": said.text, "action_ts": stamp(number, said) });
        let payload = json!({ "type": "block_actions", "user": { "id": event["user"] }, "channel": { "id": room }, "message": event, "actions": [action] });
        return json!({ "type": "interactive", "envelope_id": number.to_string(), "payload": payload });
    }
    (event["channel"], event["channel_type"]) = (room.into(), if said.in_group { "channel" } else { "im" }.into());
    if said.mentions {
        event["type"] = "app_mention".into();
    }
    json!({ "type": "events_api", "envelope_id": number.to_string(), "payload": { "type": "event_callback", "event": event } })
}

pub async fn socket(fake: &Fake, stream: TcpStream) -> Option<()> {
    let mut socket = tokio_tungstenite::accept_async(stream).await.ok()?;
    let mut number = {
        let mut world = fake.world.lock();
        world.connections += 1;
        world.said.len()
    };
    push(&mut socket, json!({ "type": "hello", "num_connections": 1 })).await?;
    loop {
        let (mishap, said) = {
            let mut world = fake.world.lock();
            (world.mishap.take(), world.said.get(number).cloned())
        };
        match (mishap, said) {
            (Some(Mishap::Refresh), _) => {
                return push(&mut socket, json!({ "type": "disconnect", "reason": "refresh_requested" })).await;
            }
            (Some(_), _) => return None,
            (None, Some(said)) => {
                for _ in 0..2 {
                    push(&mut socket, envelope(fake, number, &said)).await?;
                    let ack: Value = serde_json::from_str(socket.next().await?.ok()?.to_text().ok()?).ok()?;
                    if ack != json!({ "envelope_id": number.to_string() }) {
                        fake.breach(ack.to_string());
                    }
                }
                number += 1;
                fake.world.lock().confirmed = number;
            }
            (None, None) => {
                if let Ok(frame) = tokio::time::timeout(GLANCE, socket.next()).await {
                    frame?.ok()?;
                }
            }
        }
    }
}

fn error(name: &str) -> Response {
    reply(200, json!({ "ok": false, "error": name }))
}

fn ok(mut fields: Value) -> Response {
    fields["ok"] = true.into();
    reply(200, fields)
}

async fn send(fake: &Fake, args: &HashMap<String, String>) -> Response {
    let blocks: Value = args.get("blocks").map_or(Value::Null, |blocks| serde_json::from_str(blocks).unwrap());
    let (text, to) = (&args["text"], args["channel"].strip_prefix('D').map(|person| person.parse().unwrap()));
    let section = blocks[0]["text"]["text"].as_str().unwrap_or_default();
    if text.is_empty()
        || units(text) > 4000
        || units(section) > 3000
        || text.contains("<!")
        || to.is_none() && !args.contains_key("thread_ts")
    {
        fake.breach(format!("{args:?}"));
        return error("invalid_arguments");
    }
    match fake
        .accept(Sent { to, text: text.clone(), buttons: strings(&blocks[1]["elements"], "value").collect() })
        .await
    {
        Ok(()) => ok(json!({ "ts": "1.000001" })),
        Err(Refusal::Down) => error("service_unavailable"),
        Err(Refusal::Wait) => {
            ([("retry-after", "1")], reply(429, json!({ "ok": false, "error": "ratelimited" }))).into_response()
        }
        Err(Refusal::Blocked) => error("channel_not_found"),
    }
}

/// Newest first, and one on a page.
fn history(fake: &Fake, args: &HashMap<String, String>) -> Response {
    let (all, skip) = (fake.world.lock().said.clone(), args.get("cursor").map_or(0, |cursor| cursor.parse().unwrap()));
    let own = all
        .iter()
        .enumerate()
        .filter(|(_, said)| !said.in_group && !said.press && format!("D{}", said.from) == args["channel"]);
    let mut rest = own.filter(|(number, said)| stamp(*number, said) > args["oldest"]).rev().skip(skip);
    let page = rest.next().map(|(number, said)| message(fake, number, said));
    let cursor = rest.next().map_or(String::new(), |_| (skip + 1).to_string());
    ok(json!({ "messages": page.as_slice(), "response_metadata": { "next_cursor": cursor } }))
}

pub async fn answer(fake: &Fake, request: &Parts, body: &str) -> Response {
    let (method, args) =
        (&request.uri.path()[1..], url::form_urlencoded::parse(body.as_bytes()).into_owned().collect());
    if header(request, "authorization")
        != format!("Bearer {}", if method == "apps.connections.open" { APP_TOKEN } else { TOKEN })
    {
        return error("invalid_auth");
    }
    match method {
        "files-pri" => return FILE.into_response(),
        "auth.test" => return ok(json!({ "user_id": BOT, "user": "a_bot" })),
        "apps.connections.open" => return ok(json!({ "url": format!("{}/link/?ticket=1", fake.socket_url) })),
        "chat.postMessage" => return send(fake, &args).await,
        "conversations.history" => return history(fake, &args),
        "conversations.open" => return ok(json!({ "channel": { "id": args["users"].replace('U', "D") } })),
        "chat.update" if args["blocks"] == "[]" => fake.world.lock().buttons_removed += 1,
        "reactions.add" if args.contains_key("timestamp") => fake.world.lock().marks += 1,
        "reactions.remove" => {}
        _ => fake.breach(format!("{method} {args:?}")),
    }
    ok(json!({}))
}
