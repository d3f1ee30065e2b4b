//! The model, driven against servers on loopback.

mod choosing;
mod failures;
mod fallbacks;
mod mending;
mod planning;
mod quirks;
mod vendors;
mod wires;

use std::collections::VecDeque;
use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::home::settings::{Backend, Llm};
use crate::llm::{Model, ModelError, Request, Setup, Tag};
use crate::protocol::Redactor;
use crate::protocol::chat::{Message, Reply, ToolCall, ToolDef, Usage};

const SECRET: &str = "sk-open-sesame-0123";

/// Answers chat requests with its replies in turn, and other routes with fixed JSON.
struct Mock {
    url: String,
    chats: Arc<Mutex<Vec<(HeaderMap, Value)>>>,
}

impl Mock {
    async fn new(routes: Value, replies: impl IntoIterator<Item = Response>) -> Self {
        let replies = Arc::new(Mutex::new(VecDeque::from_iter(replies)));
        let chats = Arc::new(Mutex::new(Vec::new()));
        let seen = chats.clone();
        let answer = move |uri: Uri, headers: HeaderMap, body: String| async move {
            if ["/v1/chat/completions", "/v1/messages", "/api/chat", "/api/pull"].contains(&uri.path()) {
                seen.lock().push((headers, serde_json::from_str(&body).unwrap()));
                return replies.lock().pop_front().expect("a scripted reply");
            }
            routes
                .get(uri.to_string())
                .or(routes.get(uri.path()))
                .map_or_else(|| status(404, json!({"error": "not found"})), |it| status(200, it.clone()))
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Self { url, chats }
    }

    async fn replying(replies: impl IntoIterator<Item = Response>) -> Self {
        Self::new(json!({}), replies).await
    }

    fn body(&self, number: usize) -> Value {
        self.chats.lock()[number].1.clone()
    }

    fn settings(&self, backend: Backend) -> Llm {
        Llm { backend, base_url: Some(self.url.clone()), model: Some("tiny".into()), ..Llm::default() }
    }

    fn rig(&self) -> Rig {
        Rig::new(setup(self.settings(Backend::Compatible)))
    }
}

fn setup(settings: Llm) -> Setup {
    let redactor = Redactor::new([SECRET]);
    Setup { settings, keys: Vec::new(), redactor, retries: 0, meter: Arc::new(|_| {}), embedded: None }
}

/// A model, with what it metered and what it streamed.
struct Rig {
    model: Model,
    bills: Arc<Mutex<Vec<Usage>>>,
    shown: Mutex<Vec<String>>,
}

impl Rig {
    fn new(setup: Setup) -> Self {
        let bills = Arc::new(Mutex::new(Vec::new()));
        let ledger = bills.clone();
        let model = Model::new(Setup { meter: Arc::new(move |call| ledger.lock().push(call.usage)), ..setup });
        Self { model, bills, shown: Mutex::default() }
    }

    fn send(&self, messages: Vec<Message>) -> impl Future<Output = Result<Reply, ModelError>> + Send {
        let (request, tag) = (
            Request { messages, tools: tools(), ..Request::default() },
            Tag { run: None, agenda: "Test".into(), purpose: "plan" },
        );
        async move { self.model.complete(request, &tag, &|piece| self.shown.lock().push(piece.into())).await }
    }

    async fn ask(&self, text: &str) -> Result<Reply, ModelError> {
        self.send(vec![user(text)]).await
    }
}

fn vendor(mock: &Mock, backend: Backend, model: &str) -> Rig {
    let settings = Llm { model: Some(model.into()), ..mock.settings(backend) };
    Rig::new(Setup { keys: vec![SECRET.into()], ..setup(settings) })
}

fn tools() -> Vec<ToolDef> {
    let tool = |name: &str, description: &str, fields: &[&str]| {
        let kind = |name| {
            if name == "status" { json!({"enum": ["done", "quiet", "blocked"]}) } else { json!({"type": "string"}) }
        };
        let properties: Value = fields.iter().map(|&name| (name, kind(name))).collect();
        let parameters = json!({"type": "object", "properties": properties, "required": fields});
        ToolDef { name: name.into(), description: description.into(), parameters }
    };
    vec![
        tool("read_file", "Read a file.", &["path"]),
        tool("list_dir", "List a folder.", &["path"]),
        tool("write_file", "Create or replace a file.", &["path", "content"]),
        tool("append_file", "Add text to the end of a file.", &["path", "content"]),
        tool("edit_file", "Replace one piece of text in a file.", &["path", "old", "new"]),
        tool("finish", "End the work.", &["status", "summary"]),
    ]
}

fn user(text: &str) -> Message {
    Message::User(text.into())
}

fn called(id: &str, name: &str, args: Value) -> Message {
    let call = ToolCall { id: id.into(), name: name.into(), args, ..ToolCall::default() };
    Message::Assistant(Reply { calls: vec![call], ..Reply::default() })
}

fn result(id: &str, name: &str, text: &str) -> Message {
    Message::Tool { call_id: id.into(), name: name.into(), text: text.into() }
}

fn status(code: u16, body: Value) -> Response {
    (StatusCode::from_u16(code).unwrap(), axum::Json(body)).into_response()
}

fn sse(events: impl IntoIterator<Item = Value>) -> Response {
    events.into_iter().map(|event| format!("event: chunk\ndata: {event}\n\n")).collect::<String>().into_response()
}

fn events(deltas: impl IntoIterator<Item = Value>) -> String {
    deltas
        .into_iter()
        .map(|delta| format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta}]})))
        .collect()
}

fn stream(deltas: impl IntoIterator<Item = Value>, reason: &str) -> Response {
    let end = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]});
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 70, "completion_tokens": 7}});
    format!(": ping\r\n\r\n{}data: {end}\n\ndata: {usage}\n\ndata: [DONE]\n\n", events(deltas)).into_response()
}

/// A streamed text, one character at a time.
fn say(text: &str) -> Response {
    stream(text.chars().map(|c| json!({"content": c})), "stop")
}

fn ollama_routes(capabilities: &[&str]) -> Value {
    let info = json!({"general.architecture": "llama", "llama.context_length": 131_072});
    json!({
        "/api/version": {"version": "0.24.0"},
        "/api/tags": {"models": [{"name": "big:cloud", "remote_host": "https://ollama.example"}, {"name": "tiny:latest"}]},
        "/api/show": {"capabilities": capabilities, "model_info": info},
    })
}

fn ollama_says(message: Value, read: usize) -> Response {
    let end = json!({"message": {"content": ""}, "done": true, "done_reason": "stop", "prompt_eval_count": read, "eval_count": 7});
    format!("{}\n{end}\n", json!({"message": message, "done": false})).into_response()
}

fn llama_routes(tools: bool) -> Value {
    json!({
        "/v1/models": {"data": [{"id": "tiny", "owned_by": "llamacpp"}]},
        "/props": {"default_generation_settings": {"n_ctx": 3072}, "chat_template_caps": {"supports_tools": tools}},
    })
}

#[track_caller]
fn assert_unavailable<T: std::fmt::Debug>(result: Result<T, ModelError>, words: &str) {
    assert!(matches!(&result, Err(ModelError::Unavailable { cause, .. }) if cause.contains(words)), "{result:?}");
}
