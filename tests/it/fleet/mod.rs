//! A hub and its local agents.

mod agents;
mod peers;
mod tasks;
mod templates;

use crate::rig::program::{cli, daemon};
use crate::rig::*;

/// Each of its agents answers with its own name.
async fn hub_of(names: &[&str]) -> Rig {
    let rig = Rig::new("").await;
    for name in names {
        rig.run(&["fleet", "spawn", name]).await;
    }
    rig.model.script(|asked| say(&name_in(asked)));
    rig
}

/// Of the agent that asks the model.
fn name_in(asked: &Asked) -> String {
    let system = asked.by("system").concat();
    ["ann", "bob", "cyd"].into_iter().find(|name| system.contains(&format!("You are {name}"))).unwrap_or("hub").into()
}

/// What the command prints with `--agent NAME --json`.
async fn at(rig: &Rig, agent: &str, words: &[&str]) -> Value {
    rig.agent().await.dispatch(command(words).to(agent)).await.unwrap().into_data()
}

async fn refusal(rig: &Rig, words: &[&str]) -> String {
    rig.attempt(words).await.unwrap_err().error
}

/// One field of each item.
fn column(list: &Value, field: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap_or_default().into()).collect()
}

async fn states(rig: &Rig) -> Vec<String> {
    column(&rig.run(&["fleet", "list"]).await, "state")
}
