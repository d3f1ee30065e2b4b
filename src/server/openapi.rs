//! Every route of the API, and their description.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde_json::{Value, json};

use super::guard::Guard;
use super::route::{JSON, Route};
use super::{events, hooks, openai, rest};
use crate::protocol::view::{Failure, Health};

pub fn guarded() -> Vec<Route> {
    let own = vec![Route::get("/api/openapi.json", "This description", async || Json(describe()))];
    let api = [
        rest::routes(),
        events::routes(),
        super::fleet::routes(),
        super::shared::routes(),
        super::voice::routes(),
        own,
    ]
    .into_iter()
    .flatten();
    api.map(|route| route.with(|it| it.gives::<Failure>("default", JSON))).chain(openai::routes()).collect()
}

/// These need no token of the owner's.
pub fn open() -> Vec<Route<Arc<Guard>>> {
    let health = Route::get("/healthz", "Whether the loop is alive", health);
    vec![
        health.with(|it| ["200", "503"].into_iter().for_each(|status| it.gives::<Vital>(status, JSON))),
        hooks::route(),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Vital {
    health: Health,
}

async fn health(State(guard): State<Arc<Guard>>) -> Response {
    let health = guard.agent.health();
    let status = if health == Health::Failing { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    (status, Json(Vital { health })).into_response()
}

/// Made for each request, so that it takes no memory in between.
fn describe() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let (mut schemas, mut paths) = (settings.into_generator(), json!({}));
    for route in open() {
        paths[route.path][route.method] = route.describe(&mut schemas);
    }
    for route in guarded() {
        paths[route.path][route.method] = route.describe(&mut schemas);
        paths[route.path][route.method]["security"] = json!([{ "token": [] }]);
    }
    let bearer = |what: &str| json!({ "type": "http", "scheme": "bearer", "description": what });
    let secrets = json!({
        "token": bearer("MANTISCLAW_API_KEY, else the contents of data/token; or a key from `key create`"),
        "hook": bearer("The `secret` of the webhook's agenda"),
        "signature": { "type": "apiKey", "in": "header", "name": hooks::SIGNATURE },
    });
    json!({
        "openapi": "3.1.0",
        "info": { "title": "MantisClaw", "version": env!("CARGO_PKG_VERSION") },
        "paths": paths,
        "components": { "schemas": schemas.take_definitions(true), "securitySchemes": secrets },
    })
}
