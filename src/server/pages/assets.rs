//! What anyone may load: the files embedded in the binary, and the sign-in page.

use askama::Template;
use axum::Router;
use axum::extract::{Path, Query};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;

use crate::protocol::effect::hash;
use crate::protocol::view::Failure;

macro_rules! embed {
    ($($kind:literal: $($name:literal),+;)+) => {
        &[$($(($name, $kind, include_bytes!(concat!("../../../dashboard/static/", $name))),)+)+]
    };
}

const FILES: &[(&str, &str, &[u8])] = embed! {
    "text/css; charset=utf-8": "base.css", "frame.css", "pages.css", "chat.css", "voice.css";
    "text/javascript; charset=utf-8": "app.js", "actions.js", "chat.js", "dom.js", "editor.js", "events.js", "keys.js",
        "morph.js", "navigate.js", "regions.js", "theme.js", "voice.js", "ear.js", "mouth.js";
    "image/svg+xml": "icon.svg", "icons.svg";
    "image/png": "icon.png";
    "application/manifest+json": "app.webmanifest";
};

pub fn public() -> Router {
    Router::new().route("/static/{name}", get(file)).route("/signin", get(sign_in))
}

async fn file(Path(name): Path<String>, request: HeaderMap) -> Response {
    let Some(&(_, kind, bytes)) = FILES.iter().find(|(known, ..)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let tag = format!("\"{}\"", hash(bytes));
    // Checked at each load, so that an upgrade never runs last week's script.
    let headers = [(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-cache"), (ETAG, &tag)];
    if request.get(IF_NONE_MATCH).is_some_and(|known| *known == tag) {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    (headers, bytes).into_response()
}

#[derive(Deserialize, Template)]
#[template(path = "signin.html")]
struct SignIn {
    #[serde(default)]
    failed: bool,
}

async fn sign_in(Query(page): Query<SignIn>) -> Result<Html<String>, Failure> {
    page.render().map(Html).map_err(Failure::new)
}
