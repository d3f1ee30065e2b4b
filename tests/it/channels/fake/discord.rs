//! The HTTP API and the gateway. Only a resumed session is told what it missed.

use futures_util::StreamExt;
use serde_json::json;
use tokio_tungstenite::tungstenite::handshake::server::Request;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;

use super::*;

const BOT: &str = "42";
const GROUP: u32 = 77;
/// A private channel's id is its person's and this.
const ROOMS: u32 = 500_000;
const PRIVILEGED: u64 = 1 << 1 | 1 << 8 | 1 << 15;

fn id(number: usize, said: &Said) -> u64 {
    ((said.at.timestamp_millis() as u64 - 1_420_070_400_000) << 22) + number as u64 + 1
}

fn message(fake: &Fake, number: usize, said: &Said) -> Value {
    let file = said
        .file
        .iter()
        .map(|file| json!({ "filename": file.name, "size": file.size, "url": format!("{}/cdn", fake.url) }));
    let content = match said {
        Said { mentions: true, text, .. } => format!("<@{BOT}> {text}"),
        // That takes a privileged intent.
        Said { in_group: true, .. } => String::new(),
        Said { text, .. } => text.clone(),
    };
    let flags = if said.file.as_ref().is_some_and(|file| file.voice) { 1 << 13 } else { 0 };
    let body = json!({ "content": content, "attachments": Value::from_iter(file), "flags": flags });
    let mut message =
        if said.forwarded { json!({ "content": "", "message_snapshots": [{ "message": body }] }) } else { body };
    let rest = json!({
        "id": id(number, said).to_string(), "type": 0, "author": { "id": said.from.to_string() },
        "channel_id": if said.in_group { GROUP } else { ROOMS + said.from }.to_string(),
        "referenced_message": said.quotes.as_ref().map(|quoted| json!({ "author": { "id": BOT }, "content": quoted })),
        "guild_id": said.in_group.then_some("7"), "mentions": said.mentions.then(|| json!({ "id": BOT })).as_slice(),
    });
    message.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
    message
}

/// Its sequence number is 2 more than its place in `said`.
fn event(fake: &Fake, number: usize, said: &Said) -> Value {
    let press = json!({
        "id": id(number, said).to_string(), "type": 3, "token": "T", "channel_id": (ROOMS + said.from).to_string(),
        "user": { "id": said.from.to_string() }, "data": { "custom_id": said.text, "component_type": 2 },
    });
    let (name, data) =
        if said.press { ("INTERACTION_CREATE", press) } else { ("MESSAGE_CREATE", message(fake, number, said)) };
    json!({ "op": 0, "s": number + 2, "t": name, "d": data })
}

async fn close(mut socket: Socket, code: u16) -> Option<()> {
    socket.close(Some(CloseFrame { code: code.into(), reason: "".into() })).await.ok()
}

pub async fn gateway(fake: &Fake, stream: TcpStream) -> Option<()> {
    let mut target = String::new();
    let note = |request: &Request, response| {
        target = request.uri().to_string();
        Ok(response)
    };
    let mut socket = tokio_tungstenite::accept_hdr_async(stream, note).await.ok()?;
    if !target.ends_with("?v=10&encoding=json") {
        fake.breach(target.clone());
    }
    push(&mut socket, json!({ "op": 10, "d": { "heartbeat_interval": 1500 } })).await?;
    let (mut next, mut mute) = (None, false);
    loop {
        if let Ok(frame) = tokio::time::timeout(GLANCE, socket.next()).await {
            let payload: Value = serde_json::from_str(frame?.ok()?.to_text().ok()?).ok()?;
            let (data, session) = (&payload["d"], format!("session {}", fake.world.lock().sessions));
            match payload["op"].as_u64() {
                Some(1) if mute => {}
                Some(1) => push(&mut socket, json!({ "op": 11 })).await?,
                Some(2 | 6) if data["token"] != TOKEN => return close(socket, 4004).await,
                Some(2) if data["intents"].as_u64()? & PRIVILEGED != 0 => return close(socket, 4014).await,
                Some(2) if next.is_none() && data["properties"]["os"].is_string() => {
                    let (count, session) = {
                        let mut world = fake.world.lock();
                        (world.sessions, world.connections) = (world.sessions + 1, world.connections + 1);
                        (world.said.len(), format!("session {}", world.sessions))
                    };
                    let ready = json!({ "user": { "id": BOT }, "session_id": session, "resume_gateway_url": format!("{}/resume", fake.socket_url) });
                    push(&mut socket, json!({ "op": 0, "s": count + 1, "t": "READY", "d": ready })).await?;
                    next = Some(count);
                }
                Some(6) if data["session_id"] != session => push(&mut socket, json!({ "op": 9, "d": false })).await?,
                Some(6) if next.is_none() && target.starts_with("/resume") => {
                    push(&mut socket, json!({ "op": 0, "s": data["seq"], "t": "RESUMED", "d": {} })).await?;
                    fake.world.lock().connections += 1;
                    next = Some(data["seq"].as_u64()? as usize - 1);
                }
                _ => fake.breach(payload.to_string()),
            }
        }
        let Some(number) = &mut next else { continue };
        let mishap = fake.world.lock().mishap.take();
        match mishap {
            Some(Mishap::Drop) => return None,
            Some(Mishap::Refresh) => return push(&mut socket, json!({ "op": 7 })).await,
            Some(Mishap::Expire) => return close(socket, 4009).await,
            Some(Mishap::Mute) => mute = true,
            None => {}
        }
        let said = fake.world.lock().said.get(*number).cloned().filter(|_| !mute);
        if let Some(said) = said {
            push(&mut socket, event(fake, *number, &said)).await?;
            *number += 1;
        }
    }
}

async fn send(fake: &Fake, room: u32, args: &Value) -> Response {
    let (text, nonce) = (args["content"].as_str().unwrap(), args["nonce"].as_str().unwrap());
    let buttons: Vec<_> = strings(&args["components"][0]["components"], "custom_id").collect();
    if text.trim().is_empty()
        || units(text) > 2000
        || nonce.len() > 25
        || buttons.len() > 5
        || args["allowed_mentions"]["parse"] != json!([])
    {
        fake.breach(args.to_string());
        return reply(400, json!({ "code": 50035, "message": "Invalid Form Body" }));
    }
    let is_repeat = args["enforce_nonce"] == true && fake.world.lock().nonces.iter().any(|seen| seen == nonce);
    match if is_repeat {
        Ok(())
    } else {
        fake.accept(Sent { to: room.checked_sub(ROOMS), text: text.into(), buttons }).await
    } {
        Ok(()) => {
            fake.world.lock().nonces.push(nonce.into());
            ([("x-ratelimit-remaining", "0"), ("x-ratelimit-reset-after", "1.000")], reply(200, json!({ "id": "1" })))
                .into_response()
        }
        Err(Refusal::Down) => (StatusCode::BAD_GATEWAY, "<html>").into_response(),
        Err(Refusal::Wait) => {
            reply(429, json!({ "message": "You are being rate limited.", "retry_after": 1.0, "global": false }))
        }
        Err(Refusal::Blocked) => reply(403, json!({ "code": 50007, "message": "Cannot send messages to this user" })),
    }
}

/// The page that follows `after`, newest first.
fn history(fake: &Fake, room: u32, query: &str) -> Value {
    let query: HashMap<_, _> = url::form_urlencoded::parse(query.as_bytes())
        .map(|(name, value)| (name, value.parse::<u64>().unwrap()))
        .collect();
    let all = fake.world.lock().said.clone();
    let own = all.iter().enumerate().filter(|(_, said)| !said.in_group && !said.press && ROOMS + said.from == room);
    let page: Vec<_> = own
        .filter(|(number, said)| id(*number, said) > query["after"])
        .take(query["limit"].min(100) as usize)
        .collect();
    page.into_iter().rev().map(|(number, said)| message(fake, number, said)).collect()
}

pub async fn answer(fake: &Fake, request: &Parts, body: &str) -> Response {
    let (path, args) =
        (Vec::from_iter(request.uri.path().split('/').skip(1)), serde_json::from_str(body).unwrap_or(Value::Null));
    if path == ["cdn"] && header(request, "authorization").is_empty() {
        return FILE.into_response();
    }
    if header(request, "authorization") != format!("Bot {TOKEN}")
        || !header(request, "user-agent").starts_with("DiscordBot (")
    {
        return reply(401, json!({ "code": 0, "message": "401: Unauthorized" }));
    }
    match (request.method.as_str(), &path[..]) {
        ("GET", ["users", "@me"]) => return reply(200, json!({ "id": BOT, "username": "a_bot" })),
        ("GET", ["gateway", "bot"]) => {
            let limit =
                json!({ "total": 1000, "remaining": 1000 - fake.world.lock().sessions, "reset_after": 3_600_000 });
            return reply(200, json!({ "url": fake.socket_url, "session_start_limit": limit }));
        }
        ("POST", ["users", "@me", "channels"]) => {
            let person: u32 = args["recipient_id"].as_str().unwrap().parse().unwrap();
            return reply(200, json!({ "id": (ROOMS + person).to_string() }));
        }
        ("GET", ["channels", room, "messages"]) => {
            return reply(200, history(fake, room.parse().unwrap(), request.uri.query().unwrap()));
        }
        ("POST", ["channels", room, "messages"]) => return send(fake, room.parse().unwrap(), &args).await,
        ("POST", ["channels", _, "typing"]) => fake.world.lock().marks += 1,
        ("POST", ["interactions", _, "T", "callback"]) if args["type"] == 7 => fake.world.lock().buttons_removed += 1,
        _ => fake.breach(format!("{path:?} {args}")),
    }
    StatusCode::NO_CONTENT.into_response()
}
