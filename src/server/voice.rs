//! The voice routes. Audio travels as the body itself.

use axum::Json;
use axum::body::Bytes;
use axum::extract::Query;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::guard::header;
use super::rest::{Done, Page, Words};
use super::route::{Input, JSON, Operation, Route};
use crate::protocol::command::Command;
use crate::protocol::dispatcher::Client;
use crate::protocol::view::{self, Failure};
use crate::protocol::voice::{Audio, Change, Said, Talked, VoiceCommand, VoiceView};

/// The value in the answer to a `VoiceCommand`.
macro_rules! voice {
    ($agent:expr, $command:expr => $kind:ident) => {
        match $agent.dispatch(Command::Voice($command)).await? {
            view::Response::Voice(VoiceView::$kind(value)) => Ok(value),
            _ => Err(Failure::new("the command gave another kind of answer")),
        }
    };
}

impl Input for Bytes {
    fn describe(operation: &mut Operation) {
        operation.value["requestBody"]["required"] = true.into();
        operation.value["requestBody"]["content"]["audio/*"] = json!({});
    }
}

#[derive(Deserialize, JsonSchema)]
struct Aloud {
    /// Also give the reply as a WAV file, in base64.
    #[serde(default)]
    speak: bool,
}

pub fn routes() -> Vec<Route> {
    let hear = async |agent: Client, body: Bytes| {
        voice!(agent, VoiceCommand::Transcribe { audio: Audio(body.into()) } => Heard).map(Json)
    };
    let persona = async |agent: Client| voice!(agent, VoiceCommand::Persona => Persona).map(Json);
    let configure = async |agent: Client, change: Json<Change>| {
        voice!(agent, VoiceCommand::Configure(change.0) => Persona).map(Json)
    };
    let greeting = async |agent: Client| voice!(agent, VoiceCommand::Greeting => Greeting).map(Json);
    let history = async |agent: Client, page: Query<Page>| {
        voice!(agent, VoiceCommand::History { limit: page.size()? } => History).map(Json)
    };
    let gives_wav = |it: &mut Operation| {
        it.value["responses"]["200"] = json!({ "description": "Success", "content": { "audio/wav": {} } });
    };
    let takes_either = |it: &mut Operation| {
        it.takes::<Words>(JSON);
        Bytes::describe(it);
    };
    vec![
        Route::post("/api/stt", "The words in a recording", hear),
        Route::post("/api/tts", "A text, spoken", speak).with(gives_wav),
        Route::get("/api/voice/config", "The voice assistant's name, voice, personality and speed", persona),
        Route::post("/api/voice/config", "Change some of those", configure),
        Route::get("/api/voice/greeting", "A greeting that knows the day's work", greeting),
        Route::post("/api/voice/talk", "Say something, as audio or text, and get the answer", talk).with(takes_either),
        Route::get("/api/voice/history", "The latest of what was said and answered", history),
        Route::post("/api/voice/clear", "Delete the spoken conversation", clear),
    ]
}

async fn speak(agent: Client, words: Json<Words>) -> Result<Response, Failure> {
    let wav = voice!(agent, VoiceCommand::Speak { text: words.0.text } => Spoken)?;
    Ok(([(CONTENT_TYPE, "audio/wav")], wav.0).into_response())
}

async fn talk(agent: Client, how: Query<Aloud>, headers: HeaderMap, body: Bytes) -> Result<Json<Talked>, Failure> {
    let said = if header(&headers, CONTENT_TYPE).is_some_and(|kind| kind.starts_with(JSON)) {
        Said::Text(Json::<Words>::from_bytes(&body).map_err(|refusal| Failure::wrong_call(refusal.body_text()))?.0.text)
    } else {
        Said::Audio(Audio(body.into()))
    };
    voice!(agent, VoiceCommand::Talk { said, speak: how.speak } => Talked).map(Json)
}

async fn clear(agent: Client) -> Result<Json<Done>, Failure> {
    match agent.dispatch(Command::Voice(VoiceCommand::Clear)).await? {
        view::Response::Done { message } => Ok(Json(Done { message })),
        _ => Err(Failure::new("the command gave another kind of answer")),
    }
}
