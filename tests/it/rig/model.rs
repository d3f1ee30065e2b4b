//! An OpenAI-compatible server that answers from a script and keeps what it was asked.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

/// The answer to a request without tools, such as a reflection, unless `asides` says otherwise.
pub const ASIDE: &str = "Noted.";

#[derive(Clone, Debug)]
pub struct Asked(pub Value);

impl Asked {
    pub fn by(&self, role: &str) -> Vec<&str> {
        let messages = self.0["messages"].as_array().unwrap().iter().filter(|message| message["role"] == role);
        messages.map(|message| message["content"].as_str().unwrap_or_default()).collect()
    }

    /// The last user message.
    pub fn task(&self) -> &str {
        self.by("user").pop().unwrap_or_default()
    }

    pub fn text(&self) -> String {
        ["system", "user", "assistant", "tool"].map(|role| self.by(role).join("\n")).join("\n")
    }

    pub fn round(&self) -> usize {
        self.by("assistant").len()
    }

    pub fn has_tools(&self) -> bool {
        self.0["tools"].is_array()
    }
}

#[derive(Clone)]
pub enum Reply {
    Say(String),
    Calls(Vec<(String, Value)>),
    Status(u16),
    /// Held back until the semaphore gets a permit.
    After(Arc<Semaphore>, Box<Reply>),
}

pub fn say(text: &str) -> Reply {
    Reply::Say(text.into())
}

pub fn call(tool: &str, args: Value) -> Reply {
    Reply::Calls(vec![(tool.into(), args)])
}

pub fn append(path: &str, content: &str) -> Reply {
    call("append_file", json!({ "path": path, "content": content }))
}

pub fn finish(status: &str, summary: &str) -> Reply {
    call("finish", json!({ "status": status, "summary": summary }))
}

type Script = Arc<dyn Fn(&Asked) -> Reply + Send + Sync>;

/// Each answer costs 1,000 tokens.
#[derive(Clone)]
pub struct Model {
    pub url: String,
    /// For requests with tools, and for those without.
    scripts: Arc<Mutex<[Script; 2]>>,
    asked: Arc<Mutex<Vec<Asked>>>,
}

impl Model {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scripts: [Script; 2] = [Arc::new(|_| say("That is all.")), Arc::new(|_| say(ASIDE))];
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let model = Self { url, scripts: Arc::new(Mutex::new(scripts)), asked: Arc::default() };
        let router = Router::new().route("/v1/chat/completions", post(answer)).with_state(model.clone());
        tokio::spawn(async { axum::serve(listener, router).await });
        model
    }

    pub fn script(&self, script: impl Fn(&Asked) -> Reply + Send + Sync + 'static) {
        self.scripts.lock()[0] = Arc::new(script);
    }

    pub fn asides(&self, script: impl Fn(&Asked) -> Reply + Send + Sync + 'static) {
        self.scripts.lock()[1] = Arc::new(script);
    }

    /// Gives each run these replies, one a round, and then ends it in text.
    pub fn steps(&self, replies: impl IntoIterator<Item = Reply>) {
        let replies = Vec::from_iter(replies);
        self.script(move |asked| replies.get(asked.round()).cloned().unwrap_or_else(|| say("That is all.")));
    }

    pub fn requests(&self) -> Vec<Asked> {
        self.asked.lock().clone()
    }

    pub fn forget(&self) {
        self.asked.lock().clear();
    }

    /// The first request of each run that has no history.
    pub fn starts(&self) -> Vec<Asked> {
        self.asked.lock().iter().filter(|asked| asked.has_tools() && asked.round() == 0).cloned().collect()
    }
}

async fn answer(State(model): State<Model>, Json(body): Json<Value>) -> Response {
    let asked = Asked(body);
    model.asked.lock().push(asked.clone());
    let script = model.scripts.lock()[usize::from(!asked.has_tools())].clone();
    let mut reply = script(&asked);
    let deltas: Vec<Value> = loop {
        match reply {
            Reply::After(gate, then) => {
                drop(gate.acquire().await);
                reply = *then;
            }
            Reply::Status(code) => {
                let error = Json(json!({ "error": { "message": format!("scripted {code}") } }));
                return (StatusCode::from_u16(code).unwrap(), error).into_response();
            }
            Reply::Say(text) => break text.split_inclusive(' ').map(|word| json!({ "content": word })).collect(),
            Reply::Calls(calls) => {
                let call = |(index, (name, args)): (usize, (String, Value))| {
                    let (id, function) = (
                        format!("call_{}_{index}", asked.round()),
                        json!({ "name": name, "arguments": args.to_string() }),
                    );
                    json!({ "tool_calls": [{ "index": index, "id": id, "type": "function", "function": function }] })
                };
                break calls.into_iter().enumerate().map(call).collect();
            }
        }
    };
    let end = json!({
        "choices": [{ "index": 0, "delta": {}, "finish_reason": "stop" }],
        "usage": { "prompt_tokens": 900, "completion_tokens": 100 },
    });
    let chunks = deltas.into_iter().map(|delta| json!({ "choices": [{ "index": 0, "delta": delta }] })).chain([end]);
    let events: String = chunks.map(|chunk| format!("data: {chunk}\n\n")).collect();
    ([("content-type", "text/event-stream")], events + "data: [DONE]\n\n").into_response()
}
