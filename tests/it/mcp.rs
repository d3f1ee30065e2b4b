//! MCP, against servers and clients of the official Python SDK.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use axum::Json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::rig::*;

fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/mcp").join(name)
}

async fn garden(python: &Path, agenda: &str) -> Rig {
    let mut rig = Rig::new(agenda).await;
    rig.write(".env", "ONE=given\nKEPT=kept\n");
    rig.set(
        "mcp_servers",
        "garden",
        json!({ "command": python, "args": [script("server.py")], "env": { "GIVEN": "${ONE}" } }),
    );
    rig
}

#[tokio::test]
async fn a_server_costs_one_line_until_it_is_loaded_and_its_calls_ask() {
    let Some(python) = python_with("mcp") else { return };
    let rig = garden(&python, "## Plants\n- [ ] Water the fern\n").await;
    rig.model.steps([
        call("load_tools", json!({ "name": "garden" })),
        call("garden__water", json!({ "plant": "fern", "litres": 2 })),
    ]);
    rig.tick().await;
    let offers: Vec<_> =
        rig.model.requests().iter().map(|asked| asked.0["tools"].to_string().contains("garden__water")).collect();
    assert!(offers == [false, true] && rig.model.starts()[0].task().contains("load_tools: garden"));
    assert_eq!(rig.run(&["approvals"]).await[0]["tool"], "garden__water");
    rig.run(&["approve", "1"]).await;
    rig.tick().await;
    let result = rig.model.requests().pop().unwrap().by("tool")[1].to_owned();
    assert!(result.starts_with("Outside text") && result.contains("watered fern with 2"), "{result}");
    assert_eq!(rig.outcomes().await, ["done"]);
}

#[tokio::test]
async fn a_server_gets_only_its_own_variables_and_one_that_dies_fails_one_step() {
    let Some(python) = python_with("mcp") else { return };
    let rig = garden(&python, "## Plants\n- allow: garden\n").await;
    let tool = async |name| {
        rig.run(&["tool", "call", name, "--agenda", "Plants"]).await["summary"].as_str().unwrap().to_owned()
    };
    let first = tool("garden__variables").await;
    assert!(first.ends_with(" given None"), "{first}");
    assert!(tool("garden__die").await.contains("the pump broke"));
    let second = tool("garden__variables").await;
    assert!(second.ends_with(" given None") && second != first, "{second}");
    rig.stop().await;
    let status = format!("/proc/{}/cmdline", second.split(' ').next().unwrap());
    until("the server to end", async || std::fs::read(&status).unwrap_or_default().is_empty()).await;
}

#[tokio::test]
async fn a_server_is_reached_over_http_and_a_missing_one_is_named() {
    let Some(python) = python_with("mcp") else { return };
    let mut server = Command::new(python)
        .arg(script("server.py"))
        .arg("http")
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    let mut rig = Rig::new("## Plants\n- allow: far__water\n- tools: gone\n- [ ] Water the fern\n").await;
    rig.set("mcp_servers", "far", json!({ "url": format!("http://127.0.0.1:{port}/mcp") }));
    rig.set("mcp_servers", "gone", json!({ "command": "./no-such-program" }));
    rig.model.steps([
        call("load_tools", json!({ "name": "gone" })),
        call("far__water", json!({ "plant": "fern", "litres": 1 })),
    ]);
    rig.tick().await;
    let (offered, last) = (rig.model.starts()[0].0["tools"].to_string(), rig.model.requests().pop().unwrap());
    assert!(offered.contains("far__water") && !offered.contains("far__die"));
    assert!(
        last.by("tool")[0].contains("gone could not be started") && last.by("tool")[1].contains("watered fern"),
        "{}",
        last.text()
    );
}

#[tokio::test]
async fn the_official_client_uses_the_agent_on_standard_input_and_over_http() {
    let Some(python) = python_with("mcp") else { return };
    let rig = Rig::new("").await;
    let client = async |args: &[&str]| {
        let output = Command::new(&python).env_clear().arg(script("client.py")).args(args).output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    client(&[PROGRAM, "--home", rig.home.root().to_str().unwrap(), "mcp"]).await;
    let served = rig.serve().await;
    client(&[&format!("{}/mcp", served.url), &served.token]).await;
    assert_eq!(served.stranger(reqwest::Method::POST, "/mcp").send().await.unwrap().status(), 401);
}

#[tokio::test]
async fn a_server_that_has_dropped_the_handshake_is_reached_too() {
    let answer = async |Json(asked): Json<Value>| {
        let mut result = match asked["method"].as_str().unwrap() {
            "server/discover" => json!({ "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} } }),
            "tools/list" => json!({ "tools": [{ "name": "who", "inputSchema": { "type": "object" } }] }),
            "tools/call" => json!({ "content": [{ "type": "text", "text": asked["params"]["_meta"].to_string() }] }),
            _ => {
                return Json(
                    json!({ "jsonrpc": "2.0", "id": asked["id"], "error": { "code": -32601, "message": "no" } }),
                );
            }
        };
        (result["resultType"], result["ttlMs"], result["cacheScope"]) = ("complete".into(), 0.into(), "private".into());
        Json(json!({ "jsonrpc": "2.0", "id": asked["id"], "result": result }))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut rig = Rig::new("## Plants\n- allow: new\n").await;
    rig.set("mcp_servers", "new", json!({ "url": format!("http://{}/mcp", listener.local_addr().unwrap()) }));
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    let said = rig.run(&["tool", "call", "new__who", "--agenda", "Plants"]).await["summary"].to_string();
    assert!(said.contains("2026-07-28") && said.contains("mantisclaw"), "{said}");
}

#[tokio::test]
async fn a_request_over_http_may_be_as_large_as_any_other() {
    let rig = Rig::new("").await;
    let params = json!({ "_meta": { "padding": "x".repeat(5_000_000) } });
    let served = rig.serve().await;
    let request = served.owner(reqwest::Method::POST, "/mcp").header("accept", "application/json, text/event-stream");
    let sent = request.json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": params })).send();
    assert_eq!(sent.await.unwrap().status(), 200);
}
