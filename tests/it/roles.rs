//! Every command under every role, and the ways by which an operator might try to become more.

use std::collections::BTreeSet;

use mantisclaw::protocol::command::Command;
use mantisclaw::protocol::dispatcher::Role::{self, Admin, Operator, Viewer};
use mantisclaw::protocol::dispatcher::{Actor, Client};
use reqwest::Method;

use crate::rig::http::answer;
use crate::rig::*;

/// With arguments that make each end at once, and without leaving this machine.
fn commands() -> Vec<(Role, Value)> {
    let viewers = json!([
        "status", "approvals", "grants", { "check": { "model": false } }, { "soul": {} }, { "runs": {} },
        { "why": { "run": 0 } }, { "messages": { "limit": 1 } },
        { "agenda": "list" }, { "agenda": { "next": { "name": "none", "count": 1 } } },
        { "conversation": { "list": { "limit": 1 } } }, { "conversation": { "show": { "id": 0 } } },
        { "workflow": "list" }, { "workflow": { "show": { "run": 0 } } }, { "workflow": { "open": { "file": "none" } } },
        { "workflow": { "validate": { "file": "none", "text": "" } } },
        { "skill": "list" }, { "model": "list" }, { "tool": "list" }, { "plugin": "list" },
        { "memory": { "search": { "text": "fern" } } },
        { "user": { "change_password": { "old": "", "new": "" } } },
        { "desk": "overview" }, { "desk": "feed" }, { "desk": "agenda_names" }, { "desk": "requests" },
        { "desk": "usage" }, { "desk": "embedding" }, { "desk": "project" }, { "desk": { "runs": {} } },
        { "desk": { "agendas": { "find": "", "skip": 0 } } }, { "desk": { "workpapers": { "closed": false } } },
        { "desk": { "identity": { "file": "base" } } }, { "desk": { "folder": { "path": "", "skip": 0 } } },
        { "desk": { "preview": { "path": "none" } } }, { "desk": { "prompts": {} } },
        { "desk": { "picture": { "content": { "hash": "", "size": 0 } } } },
        { "desk": { "log": { "find": "", "level": "info" } } },
        "vitals", { "to": { "agent": "none", "command": "status" } },
        { "fleet": "list" }, { "fleet": "deleted" }, { "fleet": "agendas" }, { "fleet": "permissions" },
        { "fleet": { "board": { "find": "", "skip": 0 } } }, { "fleet": { "tasks": { "limit": 1 } } },
        { "fleet": { "show": { "id": 0 } } }, { "fleet": { "delegations": { "limit": 1 } } },
        { "fleet": { "template": "list" } }, { "fleet": { "template": { "export": { "name": "none" } } } },
        { "voice": "persona" }, { "voice": "greeting" }, { "voice": { "history": { "limit": 1 } } },
    ]);
    let operators = json!([
        "tick", { "check": { "model": true } }, { "ask": { "text": "" } }, { "ask": { "text": "", "level": 1 } },
        { "chat": { "message": "" } }, { "undo": { "run": 0, "force": false } }, { "cancel": { "run": 0 } },
        { "deny": { "id": 0 } }, { "revoke": { "id": 0 } },
        { "agenda": { "run": { "name": "none", "dry_run": false } } },
        { "conversation": { "rename": { "id": 0, "title": "" } } }, { "conversation": { "delete": { "id": 0 } } },
        { "conversation": { "branch": { "id": 0 } } }, { "conversation": { "compact": { "id": 0 } } },
        { "skill": { "run": { "name": "none" } } }, { "skill": { "search": { "text": "" } } },
        { "memory": "reindex" }, { "tool": { "call": { "name": "none", "args": {} } } }, { "plugin": { "check": {} } },
        { "desk": { "pause": { "agenda": "none", "paused": true } } },
        { "workflow": { "run": { "name": "none" } } },
        { "assign": {} }, { "withdraw": { "key": "none" } }, { "to": { "agent": "none", "command": "tick" } },
        { "fleet": { "spawn": { "name": "" } } }, { "fleet": { "start": { "name": "none" } } },
        { "fleet": { "stop": { "name": "none" } } }, { "fleet": { "restart": { "name": "none" } } },
        { "fleet": { "task": { "text": "" } } }, { "fleet": { "cancel": { "id": 0 } } },
        { "fleet": { "forbid": { "from": "none", "to": "none" } } },
        { "voice": "clear" }, { "voice": { "transcribe": { "audio": "" } } }, { "voice": { "speak": { "text": "" } } },
        { "voice": { "talk": { "said": { "text": "" }, "speak": false } } },
    ]);
    let admins = json!([
        { "ask": { "text": "", "level": 2 } }, { "ask": { "text": "", "level": 3 } },
        { "approve": { "id": 0 } }, { "answer": { "id": 0, "text": "" } }, { "webhook": { "name": "none", "body": "" } },
        { "workflow": { "run": { "name": "none", "level": 3 } } },
        { "workflow": { "save": { "file": "none", "text": "", "version": "" } } },
        { "skill": { "add": { "source": "none" } } }, { "skill": { "remove": { "name": "none" } } },
        { "model": { "use": { "name": "scripted" } } }, { "model": { "pull": {} } },
        { "desk": { "save": { "file": "base", "text": "", "version": "stale" } } },
        { "voice": { "configure": {} } },
        { "plugin": { "add": { "source": "none" } } }, { "plugin": { "set": { "name": "none", "values": [] } } },
        { "plugin": { "enable": { "name": "none" } } }, { "plugin": { "disable": { "name": "none" } } },
        { "plugin": { "remove": { "name": "none" } } },
        { "user": "list" }, { "user": { "add": { "name": "", "role": "admin" } } },
        { "user": { "set_role": { "name": "none", "role": "admin" } } },
        { "user": { "reset_password": { "name": "none" } } }, { "user": { "remove": { "name": "none" } } },
        { "key": "list" }, { "key": { "create": { "role": "admin" } } }, { "key": { "revoke": { "id": 0 } } },
        { "audit": {} }, { "chat": { "message": "", "level": 3 } },
        { "to": { "agent": "none", "command": { "key": "list" } } },
        { "fleet": { "delete": { "name": "none" } } }, { "fleet": { "restore": { "name": "none" } } },
        { "fleet": { "allow": { "from": "none", "to": "none" } } }, { "fleet": { "template": { "save": {} } } },
        { "fleet": { "template": { "import": { "json": "" } } } },
        { "fleet": { "template": { "remove": { "name": "none" } } } },
    ]);
    let afar = json!([
        [{ "fleet": { "remote": "link" } }, { "shared": { "keys": { "namespace": "none" } } },
         { "shared": { "get": { "key": "none", "namespace": "none" } } }, { "shared": { "knowledge": {} } },
         { "shared": { "search": { "text": "", "k": 1 } } }],
        [{ "shared": { "set": { "slot": { "key": "", "namespace": "" }, "value": "" } } },
         { "shared": { "delete": { "slot": { "key": "", "namespace": "" } } } },
         { "shared": { "learn": { "text": "" } } }, { "shared": { "forget": { "id": 0 } } }],
        [{ "fleet": { "remote": { "broker": { "address": "" } } } }, { "fleet": { "remote": "leave" } },
         { "fleet": { "remote": { "invite": { "name": "" } } } },
         { "fleet": { "remote": { "join": { "invitation": "" } } } }],
    ]);
    let of = |role, list: Value| list.as_array().unwrap().iter().map(|it| (role, it.clone())).collect::<Vec<_>>();
    let afar = [Viewer, Operator, Admin].into_iter().zip(0_usize..).flat_map(|(role, at)| of(role, afar[at].clone()));
    [of(Viewer, viewers), of(Operator, operators), of(Admin, admins), afar.collect()].concat()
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
    assert!(all.len() > 80 && untried.is_empty(), "of {}, add these to `commands`: {untried:?}", all.len());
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
