//! A server with OpenAI's audio routes.

use reqwest::multipart::{Form, Part};
use reqwest::{RequestBuilder, StatusCode};
use serde_json::{Value, json};

use crate::protocol::text::{decode, preview};
use crate::protocol::view::Failure;
use crate::protocol::voice::{Audio, Delivery, VoiceType};
use crate::registry::Present;
use crate::registry::fetch::Fetched;
use crate::world::net;

pub async fn transcribe(present: &Present, base: &str, audio: Audio) -> Result<String, Failure> {
    let voice = &present.config.settings.voice;
    // Servers tell the format by the file's name, and know no `.opus`.
    let kind = infer::get(&audio.0).filter(|_| infer::is_audio(&audio.0) || infer::is_video(&audio.0));
    let (ending, media_type) = match kind.map(|kind| (kind.extension(), kind.mime_type())) {
        Some(("opus", _)) => ("ogg", "audio/ogg"),
        Some(("mkv", _)) => ("webm", "audio/webm"),
        Some(known) => known,
        None => return Err(Failure::wrong_call("this is not an audio file. Send WAV, FLAC, MP3, Ogg, WebM or MP4")),
    };
    let file = Part::bytes(audio.0).file_name(format!("speech.{ending}")).mime_str(media_type).map_err(Failure::new)?;
    let form = Form::new().text("model", voice.stt.model.clone().unwrap_or_else(|| "whisper-1".into()));
    let form = voice.language.iter().fold(form, |form, code| form.text("language", code.clone())).part("file", file);
    let server = Server { present, section: "voice.stt", base, key: voice.stt.api_key.as_deref() };
    let body = server.post("audio/transcriptions", |request| request.multipart(form)).await?;
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    Ok(answer["text"].as_str().ok_or_else(|| server.fault("the server sent no transcript"))?.trim().into())
}

pub async fn speak(present: &Present, base: &str, voice: Option<&str>, delivery: &Delivery) -> Result<Audio, Failure> {
    let tts = &present.config.settings.voice.tts;
    let body = json!({
        "model": tts.model.as_deref().unwrap_or("tts-1"),
        "voice": voice.unwrap_or(if delivery.voice_type == VoiceType::Male { "onyx" } else { "nova" }),
        "input": delivery.text,
        "speed": delivery.rate,
        "response_format": "wav",
    });
    let server = Server { present, section: "voice.tts", base, key: tts.api_key.as_deref() };
    let wav = server.post("audio/speech", |request| request.json(&body)).await?;
    if infer::audio::is_wav(&wav) { Ok(Audio(wav)) } else { Err(server.fault("the server sent no WAV file")) }
}

struct Server<'a> {
    present: &'a Present,
    section: &'a str,
    base: &'a str,
    /// The name of its variable.
    key: Option<&'a str>,
}

impl Server<'_> {
    async fn post(&self, route: &str, fill: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Result<Vec<u8>, Failure> {
        let unset = |name| Failure::new(format!("{}.api_key names {name}, which is not set in .env", self.section));
        let key = self.key.map(|name| self.present.config.secret(name).ok_or_else(|| unset(name))).transpose()?;
        let url = net::below(self.base.trim_end_matches('/').trim_end_matches(route), route);
        let url = url.map_err(|cause| self.fault(&cause))?;
        let client = net::builder(&url).build().map_err(|error| self.fault(&net::describe(error)))?;
        let request = key.into_iter().fold(fill(client.post(url.clone())), RequestBuilder::bearer_auth);
        let Fetched { status, body, .. } = Fetched::slowly(url, request).await.map_err(|cause| self.fault(&cause))?;
        if status.is_success() {
            return Ok(body);
        }
        let (answer, raw) = (serde_json::from_slice::<Value>(&body).unwrap_or_default(), decode(&body).0);
        let said = self.present.redactor.text(answer["error"]["message"].as_str().unwrap_or(&raw));
        let failure = self.fault(&format!("the server answered {status}: {}", preview(&said, 300)));
        Err(Failure { wrong_call: status == StatusCode::BAD_REQUEST, ..failure })
    }

    fn fault(&self, cause: &str) -> Failure {
        Failure::new(format!("{}. Check the settings under {}", cause.trim_end_matches('.'), self.section))
    }
}
