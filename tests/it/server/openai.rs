//! The agent as a model.

use std::path::Path;
use std::sync::Arc;

use reqwest::Method;
use tokio::sync::Semaphore;

use crate::rig::http::Feed;
use crate::rig::*;

const ROUTE: &str = "/v1/chat/completions";

fn streamed() -> Value {
    json!({ "stream": true, "messages": [{ "role": "user", "content": "Hi" }] })
}

#[tokio::test]
async fn openais_own_python_client_can_chat() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let Some(python) = python_with("openai") else { return };
    let rig = Rig::new("").await;
    rig.model.script(|asked| match asked.round() {
        _ if asked.task().contains("Fail") => Reply::Status(400),
        0 => append("a.md", "x\n"),
        _ => say(if asked.text().contains("Miso") { "Your cat is Miso." } else { "Hello, Ada." }),
    });
    let served = rig.serve().await;
    let mut client = tokio::process::Command::new(python);
    client.env_clear().env("OPENAI_BASE_URL", format!("{}/v1", served.url)).env("OPENAI_API_KEY", &served.token);
    let output = client.arg(root.join("tests/it/server/openai_client.py")).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(rig.path("WORKSPACE/uploads/image.png").exists());
    assert_eq!(rig.outcomes().await.iter().filter(|outcome| *outcome == "failed").count(), 2, "none was tried again");
    assert_eq!(served.get("/api/conversations").await.1, json!([]));
}

#[tokio::test]
async fn a_stream_holds_the_final_answer_and_nothing_of_a_request_that_was_made_again() {
    let rig = Rig::new("").await;
    let failed = std::sync::atomic::AtomicBool::new(false);
    rig.model.script(move |asked| match asked.round() {
        0 if !failed.swap(true, std::sync::atomic::Ordering::Relaxed) => Reply::Status(500),
        0 => append("a.md", "x\n"),
        _ => finish("done", "It is written."),
    });
    let served = rig.serve().await;
    let heard = Feed::open(served.owner(Method::POST, ROUTE).json(&streamed())).await.rest().await;
    let text: String = heard.iter().filter_map(|chunk| chunk.data["choices"][0]["delta"]["content"].as_str()).collect();
    assert_eq!((text.as_str(), &heard.last().unwrap().data), ("It is written.", &json!("[DONE]")));
}

#[tokio::test]
async fn a_run_that_fails_after_the_stream_began_ends_it_with_an_error() {
    let rig = Rig::new("").await;
    let (served, gate) = (rig.serve().await, Arc::new(Semaphore::new(0)));
    rig.model.steps([Reply::After(gate.clone(), Reply::Status(400).into())]);
    let feed = Feed::open(served.owner(Method::POST, ROUTE).json(&streamed())).await;
    gate.add_permits(1);
    assert!(matches!(&feed.rest().await[..], [only] if only.data["error"]["type"] == "server_error"));
}

#[tokio::test]
async fn a_model_that_is_down_is_an_error_and_the_work_is_not_done_later() {
    let rig = Rig::new("").await;
    rig.model.steps([Reply::Status(503)]);
    let request = json!({ "messages": [{ "role": "user", "content": "Hi" }] });
    assert_eq!(rig.serve().await.post(ROUTE, request).await.0, 502);
    assert_eq!(rig.outcomes().await, ["failed"]);
}

#[tokio::test]
async fn a_wrong_request_is_refused_in_openais_shape_with_the_cause() {
    let rig = Rig::new("").await;
    let served = rig.serve().await;
    let remote = json!([{ "type": "image_url", "image_url": { "url": "https://other.invalid/a.png" } }]);
    for (request, cause) in [
        (json!({}), "messages"),
        (json!({ "messages": [] }), "user's"),
        (json!({ "messages": [{ "role": "assistant", "content": "Hi" }] }), "user's"),
        (json!({ "messages": [{ "role": "user", "content": " " }], "stream": true }), "empty"),
        (json!({ "messages": [{ "role": "user", "content": 7 }] }), "messages[0].content"),
        (json!({ "messages": [{ "role": "user", "content": remote }] }), "data:"),
        (json!({ "messages": [{ "role": "user", "content": "Hi" }], "n": 2 }), "`n`"),
    ] {
        let (status, refusal) = served.post(ROUTE, request).await;
        assert!(status / 100 == 4 && refusal["error"]["message"].as_str().unwrap().contains(cause), "{refusal}");
    }
    assert!(rig.model.requests().is_empty());
}

#[tokio::test]
async fn a_file_needs_no_name() {
    let rig = Rig::new("").await;
    let file = json!({ "type": "file", "file": { "file_data": "data:text/csv;base64,YSxi" } });
    let request = json!({ "messages": [{ "role": "user", "content": [{ "type": "text", "text": "Hi" }, file] }] });
    assert_eq!(rig.serve().await.post(ROUTE, request).await.0, 200);
    assert!(rig.path("WORKSPACE/uploads/text.csv").exists());
}
