//! The tools that a run's next request offers.

use std::collections::{BTreeSet, HashMap};

use serde_json::json;
use tokio::sync::Mutex;

use super::run::Run;
use crate::protocol::chat::ToolDef;
use crate::protocol::run::Control;
use crate::registry::{Halt, Present, Registry, server_of};

/// By MCP server. One that does not answer has none, and is not tried again unless the model loads it.
#[derive(Default)]
struct Listed(Mutex<HashMap<(String, bool), Vec<ToolDef>>>);

pub async fn tools(run: &Run<'_>) -> Result<Vec<ToolDef>, Halt> {
    let ((present, agenda), registry) = (run.now()?, &run.runtime.registry);
    let terms = &run.caller.order.terms;
    let mut loaded: Vec<_> = terms.tools.iter().map(String::as_str).collect();
    for step in &run.steps {
        if let Some(Control::Load(names)) = &step.control {
            loaded.extend(names.iter().map(String::as_str));
        }
    }
    let mut tools: Vec<_> =
        registry.offered(&present, &agenda, &loaded).into_iter().map(|entry| entry.def_for(&present)).collect();
    if let Some(finish) = tools.iter_mut().find(|tool| tool.name == "finish" && !terms.verdicts.is_empty()) {
        finish.parameters["properties"]["verdict"] = json!({ "type": "string", "enum": terms.verdicts });
        finish.parameters["required"] = json!(["status", "summary", "verdict"]);
    }
    let named: Vec<_> =
        agenda.tools.iter().chain(&agenda.allow).map(String::as_str).chain(loaded.iter().copied()).collect();
    let servers: BTreeSet<_> = named.iter().filter_map(|name| server_of(&present, name)).collect();
    for server in servers {
        let (listed, key) = (run.caller.kept.get::<Listed>(), (server.to_owned(), loaded.contains(&server)));
        let mut listed = listed.0.lock().await;
        if !listed.contains_key(&key) {
            let found = registry.as_runtime(run.caller, "list_mcp", json!({ "server": server })).await;
            let found = found.inspect_err(|cause| tracing::warn!("{}: {cause}", agenda.name)).unwrap_or_default();
            listed.insert(key.clone(), serde_json::from_str(&found).unwrap_or_default());
        }
        tools.extend(
            listed[&key].iter().filter(|tool| named.contains(&server) || named.contains(&tool.name.as_str())).cloned(),
        );
    }
    Ok(tools)
}

/// One line on the MCP servers and the fleet's shared memory, which is all that they cost until one is loaded.
pub fn groups(registry: &Registry, present: &Present) -> String {
    let all = present.config.settings.mcp_servers.iter();
    let names: Vec<_> = all
        .map(
            |(name, server)| {
                if server.description.is_empty() { name.clone() } else { format!("{name} ({})", server.description) }
            },
        )
        .chain(registry.shared_memory().ok().map(|_| "shared (keys and knowledge of all agents)".into()))
        .collect();
    if names.is_empty() { String::new() } else { format!("Further groups for load_tools: {}", names.join(", ")) }
}
