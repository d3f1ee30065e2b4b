//! The Bot API: updates that stay until an offset confirms them, and messages in its HTML.

use serde_json::json;

use super::*;

const GROUP: i64 = -100;

fn ok(result: Value) -> Response {
    reply(200, json!({ "ok": true, "result": result }))
}

fn error(code: u16, description: &str) -> Response {
    let parameters = (code == 429).then(|| json!({ "retry_after": 1 }));
    reply(code, json!({ "ok": false, "error_code": code, "description": description, "parameters": parameters }))
}

/// The text that this HTML shows, or why Telegram cannot parse it.
pub fn visible(html: &str) -> Result<String, String> {
    let mut pieces = html.split('<');
    let (mut text, mut open) = (pieces.next().unwrap().to_owned(), Vec::new());
    for piece in pieces {
        let (tag, rest) = piece.split_once('>').ok_or("unclosed start tag")?;
        match tag.split(' ').next().unwrap() {
            name if name.starts_with('/') && open.last() == Some(&&name[1..]) => _ = open.pop(),
            "code" if open.iter().any(|outer| !["pre", "blockquote"].contains(outer)) => {
                return Err("nested code".into());
            }
            name @ ("b" | "i" | "s" | "a" | "code" | "pre" | "blockquote") if !open.contains(&name) => open.push(name),
            name => return Err(format!("unexpected tag {name}")),
        }
        text += rest;
    }
    let bare = ["&lt;", "&gt;", "&amp;"].iter().fold(text.clone(), |text, entity| text.replace(entity, ""));
    if !open.is_empty() || bare.contains(['&', '>']) {
        return Err("an open tag, or a character that is not escaped".into());
    }
    Ok(text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))
}

fn update((number, said): (usize, &Said)) -> Value {
    let from = json!({ "id": said.from, "is_bot": false, "first_name": "Someone" });
    let chat = if said.in_group {
        json!({ "id": GROUP, "type": "supergroup" })
    } else {
        json!({ "id": said.from, "type": "private" })
    };
    let mut message = json!({ "message_id": number, "date": said.at.timestamp(), "from": from, "chat": chat });
    if said.press {
        let query = json!({ "id": number.to_string(), "from": from, "message": message, "data": said.text });
        return json!({ "update_id": number, "callback_query": query });
    }
    let text = if said.mentions { format!("@A_Bot {}", said.text) } else { said.text.clone() };
    message[if said.file.is_some() { "caption" } else { "text" }] = text.into();
    if let Some(file) = &said.file {
        let fields = json!({ "file_id": "F1", "file_name": file.name, "file_size": file.size });
        message[if file.voice { "voice" } else { "document" }] = fields;
    }
    if let Some(quoted) = &said.quotes {
        message["reply_to_message"] = json!({ "from": { "id": 42, "is_bot": true }, "text": visible(quoted).unwrap() });
    }
    if said.forwarded {
        message["forward_origin"] = json!({ "type": "hidden_user", "sender_user_name": "Someone", "date": 1 });
    }
    json!({ "update_id": number, "message": message })
}

async fn updates(fake: &Fake, args: &Value) -> Response {
    let (hold, began) = (Duration::from_secs(args["timeout"].as_u64().unwrap_or(0)), Instant::now());
    {
        let mut world = fake.world.lock();
        world.confirmed = world.confirmed.max(args["offset"].as_u64().unwrap_or(0) as usize);
        world.connections += usize::from(hold.is_zero());
    }
    loop {
        {
            let mut world = fake.world.lock();
            let news: Vec<_> = world.said.iter().enumerate().skip(world.confirmed).take(100).map(update).collect();
            if world.mishap.take().is_some() {
                return error(502, "Bad Gateway");
            }
            if !news.is_empty() || began.elapsed() >= hold {
                return ok(news.into());
            }
        }
        tokio::time::sleep(GLANCE).await;
    }
}

async fn send(fake: &Fake, args: &Value) -> Response {
    let text = args["text"].as_str().unwrap();
    let rows = args["reply_markup"]["inline_keyboard"].as_array().into_iter().flatten();
    let buttons: Vec<_> = rows.flat_map(|row| strings(row, "callback_data")).collect();
    let fault = match if args["parse_mode"] == "HTML" { visible(text) } else { Ok(text.into()) } {
        Err(cause) => Some(format!("can't parse entities: {cause}")),
        Ok(shown) if shown.trim().is_empty() || units(&shown) > 4096 => Some("message is empty or too long".into()),
        Ok(_) => buttons.iter().any(|data| data.len() > 64).then(|| "BUTTON_DATA_INVALID".into()),
    };
    if let Some(fault) = fault {
        fake.breach(&fault);
        return error(400, &fault);
    }
    match fake.accept(Sent { to: args["chat_id"].as_i64().unwrap().try_into().ok(), text: text.into(), buttons }).await
    {
        Ok(()) => ok(json!({ "message_id": 900 })),
        // As a proxy does that repeats what it was asked.
        Err(Refusal::Down) => error(502, &format!("Bad Gateway at /bot{TOKEN}/sendMessage")),
        Err(Refusal::Wait) => error(429, "Too Many Requests: retry after 1"),
        Err(Refusal::Blocked) => error(403, "Forbidden: bot was blocked by the user"),
    }
}

pub async fn answer(fake: &Fake, request: &Parts, body: &str) -> Response {
    if request.uri.path() == format!("/file/bot{TOKEN}/documents/F1") {
        return FILE.into_response();
    }
    let Some(method) = request.uri.path().strip_prefix(&format!("/bot{TOKEN}/")) else {
        return error(401, "Unauthorized");
    };
    let args: Value = serde_json::from_str(body).unwrap();
    match method {
        "getMe" => return ok(json!({ "id": 42, "is_bot": true, "username": "a_bot" })),
        "getUpdates" => return updates(fake, &args).await,
        "sendMessage" => return send(fake, &args).await,
        "getFile" => return ok(json!({ "file_path": format!("documents/{}", args["file_id"].as_str().unwrap()) })),
        "sendChatAction" if args["action"] == "typing" => fake.world.lock().marks += 1,
        "editMessageReplyMarkup" if args["message_id"].is_number() => fake.world.lock().buttons_removed += 1,
        "answerCallbackQuery" if args["callback_query_id"].is_string() => {}
        _ => fake.breach(format!("{method} {args}")),
    }
    ok(true.into())
}
