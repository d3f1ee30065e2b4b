//! The agent as a model that OpenAI's clients can talk to.

use std::time::Duration;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response, sse};
use futures_util::future::{Either, ready};
use futures_util::{FutureExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::events;
use super::front::{self, Refusal};
use super::rest::Name;
use super::route::{EVENTS, JSON, Route};
use crate::protocol::chat::{Message, Reply};
use crate::protocol::conversation::{Chat, Chatted, Upload};
use crate::protocol::dispatcher::Client;
use crate::protocol::run::Outcome;
use crate::protocol::text::tokens;

const MODEL: &str = "mantisclaw";
/// A stream's status line waits this long, so that an early failure is an HTTP error.
const UNDECIDED: Duration = Duration::from_secs(5);

pub fn routes() -> Vec<Route> {
    let complete = Route::post("/v1/chat/completions", "One run, as an OpenAI chat completion", complete).with(|it| {
        it.gives::<Completion>("200", JSON);
        it.gives::<Completion>("200", EVENTS);
    });
    let list = async || Json(ModelList { object: "list", data: [Model::new(MODEL.into())] });
    let one = async |model: Path<Name>| Json(Model::new(model.0.name));
    let routes = [
        complete,
        Route::get("/v1/models", "The agent, as the one model", list),
        Route::get("/v1/models/{name}", "Any name means the agent", one),
    ];
    routes.map(|route| route.with(|it| it.gives::<OpenAiError>("default", JSON))).into()
}

#[derive(Serialize, JsonSchema)]
pub struct OpenAiError {
    error: ErrorDetail,
}

#[derive(Serialize, JsonSchema)]
struct ErrorDetail {
    message: String,
    r#type: &'static str,
    param: Option<&'static str>,
    code: Option<&'static str>,
}

impl OpenAiError {
    pub fn new((status, message): Refusal) -> Self {
        let r#type = if status.is_server_error() { "server_error" } else { "invalid_request_error" };
        let code = (status == StatusCode::UNAUTHORIZED).then_some("invalid_api_key");
        Self { error: ErrorDetail { message, r#type, param: None, code } }
    }
}

#[derive(Serialize, JsonSchema)]
struct ModelList {
    object: &'static str,
    data: [Model; 1],
}

#[derive(Serialize, JsonSchema)]
struct Model {
    id: String,
    object: &'static str,
    created: i64,
    owned_by: &'static str,
}

impl Model {
    fn new(id: String) -> Self {
        Self { id, object: "model", created: 0, owned_by: MODEL }
    }
}

/// Other fields, such as `model`, `temperature` and `tools`, are accepted and ignored: the agent has its own.
#[derive(Deserialize, JsonSchema)]
struct CompletionRequest {
    messages: Vec<Said>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    /// Only 1.
    n: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Said {
    role: String,
    content: Option<Content>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "content must be a string, or a list of text, image_url and file parts")]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    Text { text: String },
    Refusal { refusal: String },
    ImageUrl { image_url: Image },
    File { file: File },
}

#[derive(Deserialize, JsonSchema)]
struct Image {
    /// A `data:` URL in base64.
    url: String,
}

#[derive(Deserialize, JsonSchema)]
struct File {
    filename: Option<String>,
    file_data: String,
}

#[derive(Serialize, JsonSchema)]
struct Completion {
    id: String,
    object: &'static str,
    created: i64,
    model: &'static str,
    /// One, with `message` or, in a stream, `delta`.
    choices: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
}

/// The total is what the whole run cost. The answer's share of it is an estimate.
#[derive(Serialize, JsonSchema)]
struct Usage {
    prompt_tokens: u64,
    completion_tokens: u64,
    total_tokens: u64,
}

fn wrong(why: &str) -> Refusal {
    (StatusCode::BAD_REQUEST, why.into())
}

impl Said {
    /// The text, and the files that come with it.
    fn split(self) -> (String, Vec<Result<Upload, Refusal>>) {
        let parts = match self.content {
            Some(Content::Parts(parts)) => parts,
            Some(Content::Text(text)) => return (text, Vec::new()),
            None => Vec::new(),
        };
        let (mut texts, mut files) = (Vec::new(), Vec::new());
        for part in parts {
            match part {
                Part::Text { text } | Part::Refusal { refusal: text } => texts.push(text),
                Part::ImageUrl { image_url } => files.push(
                    inline(&image_url.url)
                        .map(|(kind, data)| Upload { name: kind.replace('/', "."), base64: data.into() })
                        .ok_or_else(|| wrong("send an image as a `data:` URL in base64; other URLs are not fetched")),
                ),
                Part::File { file: File { filename, file_data } } => {
                    let (kind, data) = inline(&file_data).unwrap_or(("file", &file_data));
                    let name = filename.unwrap_or_else(|| kind.replace('/', "."));
                    files.push(Ok(Upload { name, base64: data.into() }));
                }
            }
        }
        (texts.join("\n\n"), files)
    }

    fn into_history(self) -> Option<Message> {
        let (role, (text, files)) = (self.role.clone(), self.split());
        let text = text + &"\n(an attachment)".repeat(files.len());
        match role.as_str() {
            "system" | "developer" => Some(Message::System(text)),
            "user" => Some(Message::User(text)),
            "assistant" => Some(Message::Assistant(Reply { text, ..Reply::default() })),
            _ => None,
        }
    }
}

/// The media type and the base64 of a `data:` URL.
fn inline(url: &str) -> Option<(&str, &str)> {
    url.strip_prefix("data:")?.split_once(";base64,")
}

fn chat(mut messages: Vec<Said>) -> Result<Chat, Refusal> {
    let last = messages.iter().rposition(|said| !["system", "developer"].contains(&said.role.as_str()));
    let last = last.filter(|last| messages[*last].role == "user");
    let (message, files) = messages.remove(last.ok_or_else(|| wrong("the last message must be the user's"))?).split();
    let history = Some(messages.into_iter().filter_map(Said::into_history).collect());
    Ok(Chat {
        message,
        attachments: files.into_iter().collect::<Result<_, _>>()?,
        history,
        wait: true,
        ..Chat::default()
    })
}

async fn answer(agent: Client, chat: Chat) -> Result<Chatted, Refusal> {
    let chatted = events::say(&agent, chat)
        .await
        .map_err(|failure| (front::status(&failure, StatusCode::SERVICE_UNAVAILABLE), failure.error))?;
    match chatted.outcome {
        Outcome::Failed | Outcome::Stuck | Outcome::Cancelled | Outcome::Running => {
            Err((StatusCode::BAD_GATEWAY, format!("run {} gave no answer: {}", chatted.run, chatted.reply)))
        }
        // The reply of one that waits or is blocked says what it needs from the owner.
        _ => Ok(chatted),
    }
}

impl Completion {
    fn of(chatted: &Chatted, object: &'static str, choices: Vec<Value>, with_usage: bool) -> Self {
        let total_tokens = chatted.receipt.tokens;
        let completion_tokens = total_tokens.min(tokens(&chatted.reply) as u64);
        let usage = Usage { prompt_tokens: total_tokens - completion_tokens, completion_tokens, total_tokens };
        let (id, created) = (format!("chatcmpl-{}", chatted.run), chrono::Utc::now().timestamp());
        Self { id, object, created, model: MODEL, choices, usage: with_usage.then_some(usage) }
    }
}

/// The answer comes whole. Until the run ends, any text might turn out to be a remark before a tool call or a request
/// that is then made again, and this format cannot take text back.
fn chunks(answer: Result<Chatted, Refusal>, with_usage: bool) -> Vec<Result<sse::Event, axum::Error>> {
    let chatted = match answer {
        Ok(chatted) => chatted,
        Err(refusal) => return vec![sse::Event::default().json_data(OpenAiError::new(refusal))],
    };
    let chunk = |choices: Vec<Value>| {
        let last = choices.is_empty();
        sse::Event::default().json_data(Completion::of(&chatted, "chat.completion.chunk", choices, last))
    };
    let text = json!({ "index": 0, "delta": { "role": "assistant", "content": chatted.reply }, "finish_reason": null });
    let end = json!({ "index": 0, "delta": {}, "finish_reason": "stop" });
    let choices = [vec![text], vec![end]].into_iter().chain(with_usage.then(Vec::new));
    choices.map(chunk).chain([Ok(sse::Event::default().data("[DONE]"))]).collect()
}

type Unanswered = (StatusCode, [(&'static str, &'static str); 1], String);

async fn complete(agent: Client, Json(request): Json<CompletionRequest>) -> Result<Response, Unanswered> {
    // OpenAI's clients try again by themselves, which would do a run's work twice.
    let refuse = |(status, why): Refusal| (status, [("x-should-retry", "false")], why);
    if request.n.is_some_and(|n| n != 1) {
        return Err(refuse(wrong("`n` must be 1")));
    }
    let mut answer = Box::pin(answer(agent, chat(request.messages).map_err(refuse)?));
    if request.stream != Some(true) {
        let chatted = answer.await.map_err(refuse)?;
        let message = json!({ "role": "assistant", "content": chatted.reply });
        let choice = json!({ "index": 0, "message": message, "finish_reason": "stop" });
        return Ok(Json(Completion::of(&chatted, "chat.completion", vec![choice], true)).into_response());
    }
    let answer = match tokio::time::timeout(UNDECIDED, &mut answer).await {
        Ok(early) => Either::Left(ready(Ok(early.map_err(refuse)?))),
        Err(_) => Either::Right(answer),
    };
    let with_usage = request.stream_options.is_some_and(|options| options.include_usage == Some(true));
    Ok(events::respond(answer.map(move |answer| stream::iter(chunks(answer, with_usage))).flatten_stream()))
}
