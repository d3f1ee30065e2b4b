//! What every request passes first and every response last: limits, headers, and one shape for errors.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{self, Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::{self as name, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::guard::{Guard, header};
use super::openai::OpenAiError;
use super::{BODY_BYTES, site};
use crate::protocol::text::decode;
use crate::protocol::view::Failure;

/// Said in plain words, and put into JSON on the way out.
pub type Refusal = (StatusCode, String);

/// A body gets this long, and more for each byte that arrives: 10 kB a second is enough.
const BODY_GRACE: Duration = Duration::from_secs(30);
const PER_BYTE: Duration = Duration::from_micros(100);

/// A handler may set its own instead.
const HEADERS: [(&str, &str); 8] = [
    (
        "content-security-policy",
        "default-src 'self'; object-src 'none'; frame-src 'none'; base-uri 'none'; form-action 'self'; \
         frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("permissions-policy", "camera=(), geolocation=(), microphone=(self)"),
    // With `no-referrer`, our own forms would arrive with `Origin: null`.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

pub fn is_api(path: &str) -> bool {
    path.starts_with("/api/") || path.starts_with("/v1/")
}

/// `otherwise` is for a failure that is not the caller's fault.
pub fn status(failure: &Failure, otherwise: StatusCode) -> StatusCode {
    match failure {
        Failure { forbidden: true, .. } => StatusCode::FORBIDDEN,
        Failure { wrong_call: true, .. } => StatusCode::BAD_REQUEST,
        _ => otherwise,
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (status(&self, StatusCode::CONFLICT), Json(self)).into_response()
    }
}

pub async fn receive(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let (rules, uri, headers) = (guard.rules(), request.uri().clone(), request.headers());
    let dashboard = &rules.config.settings.dashboard;
    let guest = headers.get(name::ORIGIN).filter(|origin| origin.to_str().is_ok_and(|o| site::is_guest(dashboard, o)));
    let (guest, wanted) = (guest.cloned(), headers.get(name::ACCESS_CONTROL_REQUEST_HEADERS).cloned());
    let mut response = if let Err(refusal) = site::check(dashboard, headers) {
        refusal.into_response()
    } else if request.body().size_hint().lower() > BODY_BYTES as u64 {
        let why = format!("a request's body may have {} MB at most", BODY_BYTES / 1_000_000);
        (StatusCode::PAYLOAD_TOO_LARGE, why).into_response()
    } else if guest.is_some() && request.method() == Method::OPTIONS {
        let methods = [(name::ACCESS_CONTROL_ALLOW_METHODS, "*"), (name::ACCESS_CONTROL_MAX_AGE, "600")];
        let wanted = wanted.map(|wanted| [(name::ACCESS_CONTROL_ALLOW_HEADERS, wanted)]);
        (StatusCode::NO_CONTENT, methods, wanted, ()).into_response()
    } else {
        next.run(request.map(paced)).await
    };
    if response.status() >= StatusCode::BAD_REQUEST && is_api(uri.path()) {
        response = as_json(response, uri.path()).await;
    }
    let (status, headers) = (response.status(), response.headers_mut());
    let advice = match status {
        StatusCode::UNAUTHORIZED => Some(("www-authenticate", "Bearer")),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some(("retry-after", "60")),
        _ => None,
    };
    for (name, value) in HEADERS.into_iter().chain(advice) {
        headers.entry(name).or_insert_with(|| HeaderValue::from_static(value));
    }
    headers.extend(guest.map(|origin| (name::ACCESS_CONTROL_ALLOW_ORIGIN, origin)));
    response
}

/// Fails a body that stalls or trickles.
fn paced(body: Body) -> Body {
    if body.is_end_stream() {
        return body;
    }
    let start = (body.into_data_stream(), Instant::now() + BODY_GRACE);
    Body::from_stream(stream::try_unfold(start, async |(mut chunks, deadline)| {
        let next = timeout_at(deadline, chunks.next()).await.map_err(|_| io::Error::other("it came too slowly"))?;
        let Some(chunk) = next.transpose().map_err(io::Error::other)? else { return io::Result::Ok(None) };
        let deadline = deadline + PER_BYTE * chunk.len() as u32;
        Ok(Some((chunk, (chunks, deadline))))
    }))
}

/// Covers the router's and the extractors' own refusals too.
async fn as_json(response: Response, path: &str) -> Response {
    if header(response.headers(), name::CONTENT_TYPE).is_some_and(|kind| !kind.starts_with("text/plain")) {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let said = body::to_bytes(body, BODY_BYTES).await.unwrap_or_default();
    let why = match decode(&said).0 {
        said if said.is_empty() => format!("{} for {path}; /api/openapi.json lists the routes", parts.status),
        said => said.into_owned(),
    };
    parts.headers.remove(name::CONTENT_TYPE);
    parts.headers.remove(name::CONTENT_LENGTH);
    let error = if path.starts_with("/v1/") {
        json!(OpenAiError::new((parts.status, why)))
    } else {
        json!(Failure { wrong_call: parts.status.is_client_error(), ..Failure::new(why) })
    };
    (parts, Json(error)).into_response()
}
