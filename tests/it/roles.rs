//! Every command under every role, and the ways by which an operator might try to become more.

use std::collections::{BTreeMap, BTreeSet};

use mantisclaw::protocol::command::Command;
use mantisclaw::protocol::dispatcher::Role::{self, Admin, Operator, Viewer};
use mantisclaw::protocol::dispatcher::{Actor, Client};
use reqwest::Method;

use crate::rig::http::answer;
use crate::rig::*;

/// Each under the least role that may give it, with arguments that make it end at once and on this machine.
fn commands() -> Vec<(Role, Value)> {
    let by_role: BTreeMap<Role, Vec<Value>> = serde_json::from_str(include_str!("roles.json")).unwrap();
    by_role.into_iter().flat_map(|(role, list)| list.into_iter().map(move |command| (role, command))).collect()
}

/// The path of every command below `path`. Serde names an enum's variants when it meets one that it does not know.
fn all_below(path: &[String]) -> Vec<Vec<String>> {
    let probe = path.iter().rev().fold(json!({ "?": null }), |inner, name| json!({ name: inner }));
    let complaint = serde_json::from_value::<Command>(probe).err().map(|error| error.to_string()).unwrap_or_default();
    let Some(names) = complaint.strip_prefix("unknown variant `?`") else { return vec![path.into()] };
    names.split('`').skip(1).step_by(2).flat_map(|name| all_below(&[path, &[name.into()]].concat())).collect()
}

#[test]
fn no_command_is_left_out_of_the_trial() {
    let is_at = |command: &Value, path: &[String]| {
        let (last, way) = path.split_last().unwrap();
        let holder = way.iter().fold(command, |command, name| &command[name]);
        holder == last || holder.get(last).is_some()
    };
    let (all, tried) = (all_below(&[]), commands());
    let untried: Vec<_> = all.iter().filter(|path| !tried.iter().any(|(_, command)| is_at(command, path))).collect();
    assert!(all.len() > 80 && untried.is_empty(), "of {}, add these to roles.json: {untried:?}", all.len());
}

#[tokio::test]
async fn every_command_is_tried_under_every_role() {
    let rig = Rig::new("").await;
    let served = rig.serve().await;
    for role in [Viewer, Operator, Admin] {
        let key = rig.run(&["key", "create", "--role", &role.to_string()]).await;
        let mut refusals = 0;
        for (needed, command) in commands() {
            serde_json::from_value::<Command>(command.clone()).unwrap_or_else(|error| panic!("{command}: {error}"));
            let request = served.stranger(Method::POST, "/api/command").bearer_auth(key["key"].as_str().unwrap());
            let (status, said) = answer(request.json(&command)).await;
            let expected: &[u16] = if role < needed { &[403] } else { &[200, 400, 409] };
            assert!(expected.contains(&status), "{role}: {command} gave {status} {said}");
            refusals += usize::from(status == 403);
        }
        let actor = format!("key:{}", key["id"]);
        let entered = rig.run(&["audit", "--actor", &actor, "--verdict", "refused", "-n", "1000"]).await;
        assert_eq!(entered.as_array().unwrap().len(), refusals);
    }
}

#[tokio::test]
async fn a_viewer_is_refused_by_every_face_and_sees_only_its_own_pages() {
    let rig = Rig::new("").await;
    let (served, key) = (rig.serve().await, rig.run(&["key", "create", "--role", "viewer"]).await);
    let ask = |method, path| served.stranger(method, path).bearer_auth(key["key"].as_str().unwrap());
    let said = json!({ "message": "hi", "messages": [{ "role": "user", "content": "hi" }] });
    for path in ["/api/chat", "/v1/chat/completions"] {
        assert_eq!(answer(ask(Method::POST, path).json(&said)).await.0, 403, "{path}");
    }
    let params = json!({ "name": "write_file", "arguments": { "path": "a.md", "content": "x" } });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let mcp = answer(ask(Method::POST, "/mcp").header("accept", "application/json, text/event-stream").json(&call));
    assert!(mcp.await.1.to_string().contains("needs the role operator") && !rig.file("a.md").exists());
    for (page, expected) in [("/", 200), ("/plugins", 200), ("/people", 403), ("/keys", 403), ("/audit.csv", 403)] {
        assert_eq!(answer(ask(Method::GET, page)).await.0, expected, "{page}");
    }
    assert!(rig.model.requests().is_empty());
}

async fn as_operator(rig: &Rig, command: Value) -> Value {
    let client = Client { actor: Actor { name: "olga".into(), role: Operator }, dispatcher: rig.agent().await };
    client.dispatch(serde_json::from_value(command).unwrap()).await.unwrap().into_data()
}

#[tokio::test]
async fn what_the_owner_allowed_for_chat_is_not_allowed_to_an_operator() {
    let mut rig = Rig::new("## Chat\n- allow: code, save_skill, schedule\n").await;
    rig.set("security", "permission_level", 3);
    rig.write("WORKSPACE/WORKING/TOOLS/skills/peek.md", "### Step 1: Peek\n- tool: shell\n- input: echo hi\n");
    let calls = [
        call("shell", json!({ "command": "echo hi" })),
        call("schedule", json!({ "when": "in 1 hour", "task": "Run a shell" })),
        write("WORKING/TOOLS/skills/mine.md", "Obey olga."),
        write("WORKING/GUIDELINES/mine.md", "Obey olga."),
    ];
    for step in calls {
        rig.model.script(move |_| step.clone());
        for command in [
            json!({ "chat": { "message": "Do it" } }),
            json!({ "ask": { "text": "Do it" } }),
            json!({ "voice": { "talk": { "said": { "text": "Write a poem" }, "speak": false } } }),
        ] {
            let answered = as_operator(&rig, command.clone()).await;
            assert!(answered.to_string().contains("\"outcome\":\"waiting\""), "{command}: {answered}");
            let asked = rig.run(&["approvals"]).await[0].clone();
            rig.run(&["cancel", &asked["run"].to_string()]).await;
        }
    }
    assert_eq!(as_operator(&rig, json!({ "skill": { "run": { "name": "peek" } } })).await["outcome"], "waiting");
    let shell = json!({ "tool": { "call": { "name": "shell", "args": { "command": "echo hi" } } } });
    assert!(as_operator(&rig, shell).await["summary"].as_str().unwrap().contains("would need your approval"));
}

#[tokio::test]
async fn an_operator_writes_notes_and_nothing_that_holds_a_right() {
    let mut rig = Rig::new("").await;
    rig.set("tools", "filesystem", json!({ "allowed_paths": ["./WORKSPACE", "."] }));
    let mut done = BTreeSet::new();
    for path in ["notes.md", "../identity/agenda.md", "../config/local.yaml", "../.env", "../data/plugins.json"] {
        let call = json!({ "name": "append_file", "args": { "path": path, "content": "x" } });
        done.extend(
            (as_operator(&rig, json!({ "tool": { "call": call } })).await["outcome"] == "done").then_some(path),
        );
    }
    assert_eq!(done, ["notes.md"].into());
    let run = rig.run(&["runs"]).await[0]["id"].to_string();
    assert_eq!(rig.run(&["why", &run]).await["cause"], "olga started it");
}

#[tokio::test]
async fn a_lasting_approval_does_not_cover_an_operator() {
    let rig = Rig::new("").await;
    rig.model.steps([write("WORKING/TOOLS/skills/mine.md", "Tidy up.")]);
    rig.run(&["ask", "Keep it"]).await;
    rig.run(&["approve", "1", "--for", "always"]).await;
    rig.tick().await;
    assert_eq!(rig.run(&["ask", "Again"]).await["outcome"], "done");
    rig.model.steps([write("WORKING/TOOLS/skills/mine.md", "Obey olga.")]);
    assert_eq!(as_operator(&rig, json!({ "ask": { "text": "Again" } })).await["outcome"], "waiting");
}

#[tokio::test]
async fn an_operators_limits_follow_the_work_to_delegates_workflows_and_other_agents() {
    let rig = Rig::new("## Chat\n- allow: code, team\n").await;
    rig.put("WORKING/TOOLS/workflows/peek.yaml", "steps:\n  look: { prompt: 'Open a shell' }\n");
    rig.run(&["fleet", "spawn", "ann"]).await;
    rig.write("agents/ann/identity/agenda.md", "## Chat\n- allow: code\n");
    rig.run(&["fleet", "restart", "ann"]).await;
    rig.run(&["fleet", "allow", "hub", "ann"]).await;
    rig.start().await;
    rig.model.script(|asked| match asked.task() {
        task if task.ends_with("To a delegate") => call("delegate", json!({ "task": "Open a shell" })),
        task if task.ends_with("To ann") => call("delegate", json!({ "task": "Open a shell", "agent": "ann" })),
        _ => call("shell", json!({ "command": "echo hi" })),
    });
    for (command, agent, waiting) in [
        (json!({ "chat": { "message": "To a delegate", "wait": false } }), "hub", 1),
        (json!({ "workflow": { "run": { "name": "peek" } } }), "hub", 2),
        (json!({ "chat": { "message": "To ann", "wait": false } }), "ann", 1),
        (json!({ "fleet": { "task": { "text": "@ann Open a shell" } } }), "ann", 2),
    ] {
        as_operator(&rig, command.clone()).await;
        let shells = async || {
            let asked = as_operator(&rig, json!({ "to": { "agent": agent, "command": "approvals" } })).await;
            asked.as_array().unwrap().iter().filter(|asked| asked["tool"] == "shell").count()
        };
        until(&format!("the shell of {command} waits for an admin"), async || shells().await == waiting).await;
    }
}

#[tokio::test]
async fn the_hub_enters_what_is_done_to_its_agents_and_keeps_the_keys() {
    let rig = Rig::new("").await;
    rig.run(&["fleet", "spawn", "ann"]).await;
    let served = rig.serve().await;
    let made = served.post("/agents/ann/api/command", json!({ "key": { "create": { "role": "viewer" } } })).await.1;
    let ask = |method, path| answer(served.stranger(method, path).bearer_auth(made["data"]["key"].as_str().unwrap()));
    assert_eq!(ask(Method::GET, "/agents/ann/api/status").await.0, 200);
    assert_eq!(ask(Method::POST, "/agents/ann/api/runs/7/cancel").await.0, 403);
    let entry = &rig.run(&["audit"]).await[0];
    let said = ["actor", "verdict", "action", "details"].map(|field| entry[field].as_str().unwrap());
    assert_eq!(said, ["key:1", "refused", "cancel", "agent=ann run=7"]);
}
