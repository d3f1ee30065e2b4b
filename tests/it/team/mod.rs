//! Delegates and workflows.

mod delegates;
mod files;
mod peers;
mod pipeline;
mod workflows;

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::rig::*;

const FLOW: &str = "WORKSPACE/WORKING/TOOLS/workflows/note.yaml";

async fn with_flow(text: &str) -> Rig {
    let rig = Rig::new("").await;
    rig.write(FLOW, text);
    rig
}

async fn run_flow(rig: &Rig, more: &[&str]) -> Value {
    rig.run(&[&["workflow", "run", "note"], more].concat()).await
}

/// As in `draft:done check:skipped`.
fn statuses(flow: &Value) -> String {
    let step = |step: &Value| format!("{}:{}", step["name"].as_str().unwrap(), step["status"].as_str().unwrap());
    flow["steps"].as_array().unwrap().iter().map(step).collect::<Vec<_>>().join(" ")
}

/// The run's own task, without what comes before it in the first message.
fn job(asked: &Asked) -> &str {
    let first = asked.by("user")[0];
    first.rsplit_once("\nTask: ").or(first.rsplit_once("\nMessage: ")).unwrap().1
}

fn jobs(rig: &Rig) -> Vec<String> {
    rig.model.starts().iter().map(|asked| job(asked).to_owned()).collect()
}

fn delegate(task: &str) -> Reply {
    call("delegate", json!({ "task": task }))
}

fn verdict(verdict: &str, summary: &str) -> Reply {
    call("finish", json!({ "status": "done", "summary": summary, "verdict": verdict }))
}

fn gate() -> Arc<Semaphore> {
    Arc::new(Semaphore::new(0))
}

fn held(gate: &Arc<Semaphore>, then: Reply) -> Reply {
    Reply::After(gate.clone(), then.into())
}

async fn approvals(rig: &Rig) -> Vec<Value> {
    rig.run(&["approvals"]).await.as_array().unwrap().clone()
}

async fn approve(rig: &Rig, asked: &Value) {
    rig.run(&["approve", &asked["id"].to_string()]).await;
}
