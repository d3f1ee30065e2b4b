//! The memory that a fleet shares. What is read there is outside text, since any agent may have written it.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::fail;
use crate::protocol::shared::{SharedCommand, Slot, USUAL_NAMESPACE};
use crate::protocol::text::preview;
use crate::protocol::view::{Failure, Response};
use crate::registry::{Call, CallError, Group, Level, Output, Spec, Tool};

const HITS: usize = 5;

fn namespace(given: Option<String>) -> String {
    given.filter(|name| !name.trim().is_empty()).unwrap_or_else(|| USUAL_NAMESPACE.into())
}

async fn ask(cx: &Call<'_>, command: SharedCommand) -> Result<Response, Failure> {
    cx.registry.shared_memory()?.carry_out(None, command).await
}

async fn read(cx: &Call<'_>, command: SharedCommand) -> Result<Output, CallError> {
    let lines: Vec<String> = match ask(cx, command).await {
        Ok(Response::SharedKey(key)) => vec![key.to_string()],
        Ok(Response::SharedKeys(page)) => {
            let more = page.next.map(|skip| format!("There are more, from skip {skip}."));
            page.keys.iter().map(|key| preview(&key.to_string(), 300)).chain(more).collect()
        }
        Ok(Response::Knowledge(found)) => found.entries.iter().map(ToString::to_string).collect(),
        Ok(_) => Vec::new(),
        Err(failure) if failure.wrong_call => return Err(CallError::NotFound(failure.error)),
        Err(failure) => return fail(failure.error),
    };
    if lines.is_empty() {
        return Ok(Output::text("Nothing was found."));
    }
    cx.taint("the fleet's shared memory");
    Ok(Output::text(lines.join("\n")))
}

async fn write(cx: &Call<'_>, what: &str, command: SharedCommand) -> Result<Output, CallError> {
    if !cx.reach_out(what)? {
        return Ok(Output::text("done"));
    }
    match ask(cx, command).await {
        Ok(Response::SharedKey(key)) => Ok(Output::text(format!("{} now has version {}", key.slot, key.version))),
        Ok(_) => Ok(Output::text("done")),
        Err(failure) => {
            cx.retract();
            fail(failure.error)
        }
    }
}

/// Read a key that the fleet's agents share, with its version. Without a key, list them.
#[derive(Deserialize, JsonSchema)]
pub struct SharedGet {
    key: Option<String>,
    namespace: Option<String>,
    /// For the next page of a list
    skip: Option<u32>,
}

impl Tool for SharedGet {
    const SPEC: Spec = Spec::new("shared_get", Group::Shared, Level::Read);

    async fn call(self, cx: &Call<'_>) -> Result<Output, CallError> {
        let namespace = namespace(self.namespace);
        let command = match self.key.filter(|key| !key.trim().is_empty()) {
            Some(key) => SharedCommand::Get(Slot { key, namespace }),
            None => SharedCommand::Keys { namespace, skip: self.skip.unwrap_or_default() },
        };
        read(cx, command).await
    }
}

/// Write a key that the fleet's agents share.
#[derive(Deserialize, JsonSchema)]
pub struct SharedSet {
    key: String,
    #[schemars(with = "String")]
    value: Value,
    namespace: Option<String>,
    /// Such as "10m"
    expires: Option<String>,
    /// Write only if the key has this version; 0 if it must be new
    if_version: Option<u32>,
}

impl Tool for SharedSet {
    const SPEC: Spec = Spec::new("shared_set", Group::Shared, Level::Write);

    async fn call(self, cx: &Call<'_>) -> Result<Output, CallError> {
        let Self { key, value, expires, if_version, .. } = self;
        let slot = Slot { key, namespace: namespace(self.namespace) };
        let value = value.as_str().map_or_else(|| value.to_string(), Into::into);
        let what = format!("setting the shared key {slot}");
        write(cx, &what, SharedCommand::Set { slot, value, expires, if_version }).await
    }
}

/// Delete a shared key.
#[derive(Deserialize, JsonSchema)]
pub struct SharedDelete {
    key: String,
    namespace: Option<String>,
    if_version: Option<u32>,
}

impl Tool for SharedDelete {
    const SPEC: Spec = Spec::new("shared_delete", Group::Shared, Level::Write);

    async fn call(self, cx: &Call<'_>) -> Result<Output, CallError> {
        let slot = Slot { key: self.key, namespace: namespace(self.namespace) };
        let what = format!("deleting the shared key {slot}");
        write(cx, &what, SharedCommand::Delete { slot, if_version: self.if_version }).await
    }
}

/// Search what the fleet's agents have found out.
#[derive(Deserialize, JsonSchema)]
pub struct SearchKnowledge {
    #[serde(alias = "text", alias = "q")]
    query: String,
}

impl Tool for SearchKnowledge {
    const SPEC: Spec = Spec::new("search_knowledge", Group::Shared, Level::Read);

    async fn call(self, cx: &Call<'_>) -> Result<Output, CallError> {
        read(cx, SharedCommand::Search { text: self.query, k: HITS }).await
    }
}

/// Tell the fleet's other agents a fact that they may need.
#[derive(Deserialize, JsonSchema)]
pub struct ShareKnowledge {
    text: String,
}

impl Tool for ShareKnowledge {
    const SPEC: Spec = Spec::new("share_knowledge", Group::Shared, Level::Write);

    async fn call(self, cx: &Call<'_>) -> Result<Output, CallError> {
        let what = format!("sharing \"{}\"", preview(&self.text, 60));
        write(cx, &what, SharedCommand::Learn { text: self.text, source: format!("run {}", cx.caller.run) }).await
    }
}
