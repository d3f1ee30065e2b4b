//! The routes of the fleet's shared memory.

use axum::Json;
use axum::extract::{Path, Query};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::rest::{Done, Id, answer};
use super::route::Route;
use crate::protocol::command::Command::Shared;
use crate::protocol::dispatcher::Client;
use crate::protocol::memory::USUAL_HITS;
use crate::protocol::shared::{SharedCommand as Do, Slot};
use crate::protocol::view::{Failure, Response};

#[derive(Deserialize, JsonSchema)]
struct Namespace {
    namespace: String,
}

#[derive(Deserialize, JsonSchema)]
struct Page {
    /// The `next` of the page before.
    #[serde(default)]
    skip: u32,
}

#[derive(Deserialize, JsonSchema)]
struct Condition {
    /// Only if the key has this version.
    if_version: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewValue {
    value: Value,
    /// A length of time such as `10m`, or an RFC 3339 time.
    expires: Option<String>,
    /// Only if the key has this version; 0 means only if it is not set.
    if_version: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct NewEntry {
    text: String,
    #[serde(default)]
    source: String,
}

#[derive(Deserialize, JsonSchema)]
struct Words {
    /// Plain words.
    q: String,
    /// How many entries: 10 unless given, and 50 at most.
    k: Option<usize>,
}

pub fn routes() -> Vec<Route> {
    let keys = answer!(|of: Path<Namespace>, page: Query<Page>|
        Shared(Do::Keys { namespace: of.0.namespace, skip: page.skip }) => SharedKeys);
    let get = answer!(|slot: Path<Slot>| Shared(Do::Get(slot.0)) => SharedKey);
    let set = answer!(|slot: Path<Slot>, new: Json<NewValue>| {
        let NewValue { value, expires, if_version } = new.0;
        Shared(Do::Set { slot: slot.0, value: value.to_string(), expires, if_version })
    } => SharedKey);
    let delete = answer!(|slot: Path<Slot>, only: Query<Condition>|
        Shared(Do::Delete { slot: slot.0, if_version: only.if_version }) => Done);
    let list = answer!(|page: Query<Page>| Shared(Do::Knowledge { skip: page.skip }) => Knowledge);
    let search =
        answer!(|by: Query<Words>| Shared(Do::Search { k: by.k.unwrap_or(USUAL_HITS), text: by.0.q }) => Knowledge);
    let learn = answer!(|new: Json<NewEntry>| Shared(Do::Learn { text: new.0.text, source: new.0.source }) => Done);
    let forget = answer!(|entry: Path<Id>| Shared(Do::Forget { id: entry.id }) => Done);
    vec![
        Route::get("/api/shared/keys/{namespace}", "The fleet's namespaces, and the keys of one", keys),
        Route::get("/api/shared/keys/{namespace}/{key}", "A shared key's value and version", get),
        Route::post("/api/shared/keys/{namespace}/{key}", "Write a shared key", set),
        Route::delete("/api/shared/keys/{namespace}/{key}", "Delete a shared key", delete),
        Route::get("/api/shared/knowledge", "The fleet's knowledge base, newest first", list),
        Route::get("/api/shared/knowledge/search", "Entries of the knowledge base, best first", search),
        Route::post("/api/shared/knowledge", "Add to the knowledge base", learn),
        Route::delete("/api/shared/knowledge/{id}", "Delete an entry of the knowledge base", forget),
    ]
}
