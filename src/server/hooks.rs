//! Webhooks. Each has a secret of its own, which opens nothing else.

use std::sync::Arc;

use aws_lc_rs::hmac;
use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, Path, Request, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::fleet::Addressee;
use super::front::Refusal;
use super::guard::{Guard, bearer, header, same};
use super::rest::{Done, Name};
use super::route::{JSON, Route};
use crate::protocol::command::Command;
use crate::protocol::text::decode;
use crate::protocol::view::Failure;

pub const SIGNATURE: &str = "x-hub-signature-256";
const GITHUB_EVENT: &str = "x-github-event";
/// Where senders put an id that stays the same when they send again.
const DELIVERY: [&str; 3] = ["x-github-delivery", "idempotency-key", "webhook-id"];
/// Also said of a hook that does not exist, so that names cannot be found out.
const WRONG: &str = "this needs the webhook's own secret, as `Authorization: Bearer` or in `X-Hub-Signature-256`";
const SMALL_BODY: u64 = 100_000;

pub fn route() -> Route<Arc<Guard>> {
    Route::post("/api/hooks/{name}", "Wake the agendas that are `on: webhook NAME`", receive).with(|it| {
        it.value["security"] = json!([{ "hook": [] }, { "signature": [] }]);
        it.takes::<Value>("*/*");
        it.gives::<Done>("202", JSON);
        it.gives::<Failure>("default", JSON);
    })
}

async fn receive(State(guard): State<Arc<Guard>>, hook: Path<Name>, request: Request) -> Result<Response, Refusal> {
    let (name, headers) = (hook.0.name, request.headers().clone());
    let member = request.extensions().get::<Addressee>().cloned();
    let secret = match &member {
        Some(Addressee(agent)) => guard.agent.fleet().ok().and_then(|fleet| fleet.hook_secret(agent, &name)),
        None => guard.agent.hook_secret(&name),
    };
    let body = if let Some(given) = header(&headers, SIGNATURE) {
        let small = header(&headers, CONTENT_LENGTH).and_then(|n| n.parse().ok()).is_some_and(|n| SMALL_BODY >= n);
        let (body, signed) = {
            let _room = if small { None } else { guard.unproven.acquire().await.ok() };
            let body = read(request).await?;
            let signed = is_signed(secret.as_deref().unwrap_or_default(), &body, given);
            (if signed { body } else { Bytes::new() }, signed)
        };
        guard.throttle.judge(given, secret.as_deref().filter(|_| signed), WRONG).await?;
        body
    } else {
        let given = bearer(&headers).unwrap_or_default();
        let right = same(secret.as_deref().unwrap_or_default(), given);
        guard.throttle.judge(given, secret.as_deref().filter(|_| right), WRONG).await?;
        read(request).await?
    };
    // GitHub tries each new hook out, which is no event to work on.
    if header(&headers, GITHUB_EVENT) == Some("ping") {
        return Ok((StatusCode::ACCEPTED, Json(json!({ "message": "The hook is set up." }))).into_response());
    }
    let delivery = DELIVERY.iter().find_map(|name| header(&headers, *name).filter(|id| !id.is_empty())).map(Into::into);
    let command = Command::Webhook { name, body: text(&headers, &body), delivery };
    let stored =
        guard.agent.dispatch(if let Some(Addressee(agent)) = &member { command.to(agent) } else { command }).await;
    let stored = stored.map_err(|failure| (StatusCode::SERVICE_UNAVAILABLE, failure.error))?;
    Ok((StatusCode::ACCEPTED, Json(stored.into_data())).into_response())
}

/// GitHub can be set to wrap its JSON in a form.
fn text(headers: &HeaderMap, body: &[u8]) -> String {
    let is_form = header(headers, CONTENT_TYPE) == Some(mime::APPLICATION_WWW_FORM_URLENCODED.as_ref());
    let is_wrapped = is_form && headers.contains_key(GITHUB_EVENT);
    let payload = is_wrapped.then(|| url::form_urlencoded::parse(body).find(|(name, _)| name == "payload"));
    payload.flatten().map_or_else(|| decode(body).0, |(_, json)| json).into()
}

async fn read(request: Request) -> Result<Bytes, Refusal> {
    Bytes::from_request(request, &()).await.map_err(|refused| (refused.status(), refused.body_text()))
}

fn is_signed(secret: &str, body: &[u8], signature: &str) -> bool {
    let tag = signature.strip_prefix("sha256=").and_then(|digits| hex::decode(digits).ok()).unwrap_or_default();
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body, &tag).is_ok()
}
