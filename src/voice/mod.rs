//! The voice assistant's parts: hearing, speaking, who it is, and what a sentence asks of it.

mod endpoint;
pub mod intent;
pub mod persona;
mod system;
pub mod wording;

use std::sync::{Arc, OnceLock};

use crate::home::Home;
use crate::home::settings::Llm;
use crate::home::voice::Speaker;
use crate::llm::embedded::{Embedded, Engine};
use crate::protocol::engine::{Event, Recording, Script, Task};
use crate::protocol::event::Bus;
use crate::protocol::view::Failure;
use crate::protocol::voice::{AUDIO_BYTES, Audio, Delivery, VoiceType};
use crate::registry::Present;
use crate::world::sound::{Sound, is_silent};

const WHISPER: &str = "openai/whisper-tiny";
/// Both were trained from scratch on recordings in the public domain.
const FEMALE: &str = "en_US-ljspeech-medium";
const MALE: &str = "en_US-john-medium";

/// Turns speech into text and back, by whatever the settings name.
pub struct Speech {
    home: Home,
    events: Arc<Bus>,
    /// A process apart from the chat model's, so that neither waits behind the other.
    child: Arc<Engine>,
    engine: OnceLock<Embedded>,
}

impl Speech {
    /// Nothing is started until the first call.
    pub fn new(home: Home, child: Arc<Engine>, events: Arc<Bus>) -> Self {
        Self { home, child, events, engine: OnceLock::new() }
    }

    /// Empty if nobody spoke.
    pub async fn transcribe(&self, present: &Present, audio: Audio) -> Result<String, Failure> {
        match audio.0.len() {
            0 => return Err(Failure::wrong_call("there is no audio. Send the bytes of an audio file")),
            1..=AUDIO_BYTES => {}
            _ => return Err(Failure::wrong_call(format!("audio may have {} MB at most", AUDIO_BYTES / 1_000_000))),
        }
        let voice = &present.config.settings.voice;
        if let Some(base) = &voice.stt.base_url {
            let audible = |audio: Audio| {
                let silent = Sound::from_wav(&audio.0).is_some_and(|sound| is_silent(&sound.samples, sound.rate));
                (!silent).then_some(audio)
            };
            return match tokio::task::spawn_blocking(move || audible(audio)).await.map_err(Failure::new)? {
                Some(audio) => endpoint::transcribe(present, base, audio).await,
                None => Ok(String::new()),
            };
        }
        let model = self.locate(voice.stt.model.as_deref().unwrap_or(WHISPER));
        let recording = Recording { model: model.clone(), audio, language: voice.language.clone() };
        match self.order(present, Task::Transcribe(recording), &model, "voice.stt.model").await? {
            Event::Heard(text) => Ok(text),
            _ => Err(Failure::new("the speech process gave another kind of answer")),
        }
    }

    /// As a WAV file.
    pub async fn speak(&self, present: &Present, delivery: &Delivery) -> Result<Audio, Failure> {
        let tts = &present.config.settings.voice.tts;
        let named = match delivery.voice_type {
            VoiceType::Female => tts.female.as_deref(),
            VoiceType::Male => tts.male.as_deref(),
        };
        match (tts.backend, &tts.base_url) {
            (Speaker::Auto | Speaker::Endpoint, Some(base)) => endpoint::speak(present, base, named, delivery).await,
            (Speaker::Endpoint, None) => Err(Failure::new("voice.tts.backend is endpoint, so set voice.tts.base_url")),
            (Speaker::System, _) => system::speak(present, named, delivery).await,
            (Speaker::Piper, _) => self.piper(present, named, delivery).await,
            (Speaker::Auto, None) => match self.piper(present, named, delivery).await {
                // A voice that the owner named is not replaced unasked.
                Err(failure) if named.is_none() && !failure.wrong_call => {
                    let spoken = system::speak(present, None, delivery).await.map_err(|_| failure.clone())?;
                    tracing::warn!("the system's voice stands in: {failure}");
                    Ok(spoken)
                }
                result => result,
            },
        }
    }

    async fn piper(&self, present: &Present, named: Option<&str>, delivery: &Delivery) -> Result<Audio, Failure> {
        let (usual, setting) = match delivery.voice_type {
            VoiceType::Female => (FEMALE, "voice.tts.female"),
            VoiceType::Male => (MALE, "voice.tts.male"),
        };
        let (voice, espeak) = (self.locate(named.unwrap_or(usual)), system::find(present, "espeak-ng"));
        let script = Script { voice: voice.clone(), text: delivery.text.clone(), rate: delivery.rate, espeak };
        match self.order(present, Task::Speak(script), &voice, setting).await? {
            Event::Spoken(audio) => Ok(audio),
            _ => Err(Failure::new("the speech process gave another kind of answer")),
        }
    }

    /// A path in the settings is relative to the home; any other name is on the hub.
    fn locate(&self, name: &str) -> String {
        let is_path = name.starts_with("./") || name.starts_with("~/") || name.ends_with(".onnx");
        if is_path { self.home.expand(name).display().to_string() } else { name.into() }
    }

    async fn order(&self, present: &Present, task: Task, model: &str, setting: &str) -> Result<Event, Failure> {
        if !cfg!(feature = "embedded") {
            return Err(Failure::new(
                "this build has no speech models. Name a server in voice.stt.base_url and voice.tts.base_url",
            ));
        }
        let engine = self.engine.get_or_init(|| {
            let patience = Llm { timeout: present.config.settings.llm.timeout, ..Llm::default() };
            Embedded::on(self.child.clone(), &patience).telling(self.events.clone())
        });
        match engine.speech(task).await {
            Ok(Event::Unusable(cause)) => Err(Failure::wrong_call(cause)),
            Ok(event) => Ok(event),
            // The hub and the store speak of the chat model's setting.
            Err(error) => {
                Err(Failure::new(format!("{setting} {model}: {}", error.cause().replace("llm.model", setting))))
            }
        }
    }
}
