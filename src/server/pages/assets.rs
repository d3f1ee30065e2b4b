//! What anyone may load: the files embedded in the binary.

use axum::Router;
use axum::extract::Path;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use crate::protocol::effect::hash;

macro_rules! embed {
    ($($kind:literal: $($name:literal),+;)+) => {
        &[$($(($name, $kind, include_bytes!(concat!("../../../dashboard/static/", $name))),)+)+]
    };
}

const FILES: &[(&str, &str, &[u8])] = embed! {
    "text/css; charset=utf-8": "base.css", "frame.css", "pages.css", "chat.css", "fleet.css", "voice.css", "workflows.css";
    "text/javascript; charset=utf-8": "app.js", "actions.js", "chat.js", "dom.js", "editor.js", "events.js", "keys.js",
        "fleet.js", "morph.js", "navigate.js", "post.js", "regions.js", "theme.js", "voice.js", "ear.js", "mouth.js";
    "image/svg+xml": "icon.svg", "icons.svg";
    "image/png": "icon.png";
    "application/manifest+json": "app.webmanifest";
};

pub fn public() -> Router {
    Router::new().route("/static/{name}", get(file))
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
