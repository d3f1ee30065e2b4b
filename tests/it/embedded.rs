//! The real engine, as a child process, on the smallest real model.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use mantisclaw::home::settings::Llm;
use mantisclaw::llm::embedded::{Embedded, Engine};
use mantisclaw::llm::{ModelError, Request, Wire};
use mantisclaw::protocol::Env;
use mantisclaw::protocol::chat::{Message, Reply};
use mantisclaw::protocol::engine::{Order, Task};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const PROGRAM: &str = env!("CARGO_BIN_EXE_mantisclaw");

fn embedded(settings: Llm, hub: Option<String>) -> Embedded {
    let mut env: Env = std::env::vars().collect();
    env.insert("XDG_CACHE_HOME".into(), env!("CARGO_TARGET_TMPDIR").into());
    env.extend(hub.map(|hub| ("HF_ENDPOINT".into(), hub)));
    Embedded::on(Engine::new(Path::new(PROGRAM), &env), &settings)
}

fn ask(text: &str, max_tokens: usize) -> Request {
    Request { messages: vec![Message::User(text.into())], max_tokens: Some(max_tokens), ..Request::default() }
}

#[tokio::test]
async fn the_real_model_answers_under_a_schema_and_reuses_its_prompt() {
    let model = embedded(Llm { model: Some(MODEL.into()), context_window: Some(2000), ..Llm::default() }, None);
    let profile = match model.profile().await {
        Err(ModelError::Unavailable { cause, .. }) if cause.starts_with("cannot download") => {
            // Past the harness's capture, so that the skip is seen.
            return writeln!(std::io::stderr(), "skipped: {cause}").unwrap();
        }
        profile => profile.unwrap(),
    };
    assert_eq!((profile.window, profile.native_tools), (2000, false));

    let call = |tool: &str, argument: &str| {
        json!({
            "type": "object", "required": ["tool", argument], "additionalProperties": false,
            "properties": { "tool": { "const": tool }, argument: { "type": "string", "maxLength": 40 } },
        })
    };
    let rules = "You work through tools. Reply with one call, as JSON. ".repeat(8);
    let mut plan = Request {
        messages: vec![Message::System(rules), Message::User("Read notes.md.".into())],
        schema: Some(json!({ "anyOf": [call("read_file", "path"), call("finish", "summary")] })),
        ..Request::default()
    };
    let (text, first) = model.generate(&plan, &|_| {}).await.unwrap();
    let reply: Value = serde_json::from_str(&text).unwrap();
    assert!(reply["tool"] == "read_file" && reply["path"].is_string() || reply["summary"].is_string(), "{text}");
    assert_eq!((first.cached, first.cut_off), (0, false));

    // Two at once queue, and neither gets the other's text.
    let streamed = Mutex::new(String::new());
    let stream = |piece: &str| streamed.lock().push_str(piece);
    let (question, story) = (ask("What is the capital of France?", 40), ask("Tell a long story.", 3));
    let (answer, cut) = tokio::join!(model.send(&question, &stream), model.send(&story, &|_| {}));
    let (answer, cut) = (answer.unwrap().reply, cut.unwrap());
    assert!(answer.text.contains("Paris") && answer.text == *streamed.lock(), "{answer:?}");
    assert!(cut.reply.cut_off && cut.usage.unwrap().output == 3);

    let (started, endless) = (Notify::new(), ask("Count from 1 to 1000.", 1500));
    let on_text = |_: &str| started.notify_one();
    tokio::select! {
        answer = model.send(&endless, &on_text) => panic!("not abandoned: {answer:?}"),
        () = started.notified() => {}
    }

    plan.messages.push(Message::Assistant(Reply { text, ..Reply::default() }));
    plan.messages.push(Message::User("It says: water the ferns.".into()));
    let (text, second) = model.generate(&plan, &|_| {}).await.unwrap();
    assert!(serde_json::from_str::<Value>(&text).is_ok(), "{text}");
    assert!(second.cached >= first.input, "{first:?} {second:?}");

    let overflow = model.send(&ask(&"many words ".repeat(1500), 1), &|_| {}).await;
    assert!(matches!(overflow, Err(ModelError::Overflow(_))), "{overflow:?}");
}

#[tokio::test]
async fn a_silent_engine_is_given_up_on() {
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let settings = Llm { model: Some("acme/mute".into()), timeout: Duration::from_millis(200), ..Llm::default() };
    let error = embedded(settings, Some(format!("http://{}", mute.local_addr().unwrap()))).profile().await.unwrap_err();
    assert!(matches!(&error, ModelError::Unavailable { cause, .. } if cause.contains("llm.timeout")), "{error}");
}

#[test]
fn the_engine_exits_with_the_daemon_even_in_the_middle_of_a_download() {
    let (hub, cache) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
    let mut engine = Command::new(PROGRAM);
    engine.arg("engine").env_clear().env("HF_ENDPOINT", format!("http://{}", hub.local_addr().unwrap()));
    engine.env("XDG_CACHE_HOME", cache.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut engine = engine.spawn().unwrap();
    let mut orders = engine.stdin.take().unwrap();
    writeln!(orders, "{}", json!(Order { id: 0, task: Task::Describe { model: "acme/slow".into() } })).unwrap();
    let (request, _) = hub.accept().unwrap();
    assert!(BufReader::new(&request).lines().next().unwrap().unwrap().contains("acme/slow"));
    drop(orders);
    let output = engine.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout.is_empty(), "{output:?}");
}
