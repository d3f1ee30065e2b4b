//! Speech in and out, and the voice assistant: the commands and their answers.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::conversation::Turn;
use super::run::Outcome;
use super::{ConversationId, RunId};

/// The most that one recording may hold.
pub const AUDIO_BYTES: usize = 25_000_000;
pub const AUDIO_MINUTES: usize = 10;
/// The longest text that is spoken at once, in characters.
pub const SPOKEN_CHARS: usize = 4000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VoiceCommand {
    /// Answered by [`VoiceView::Heard`]. Audio that is broken or too long is a wrong call.
    Transcribe {
        audio: Audio,
    },
    /// Answered by [`VoiceView::Spoken`].
    Speak {
        text: String,
    },
    /// This and `Configure` are answered by [`VoiceView::Persona`].
    Persona,
    Configure(Change),
    Greeting,
    /// Answered by [`VoiceView::Talked`], which with `speak` has the reply as audio too.
    Talk {
        said: Said,
        speak: bool,
    },
    History {
        limit: u32,
    },
    /// Answered by `Response::Done`.
    Clear,
}

impl VoiceCommand {
    pub fn acts(&self) -> bool {
        matches!(self, Self::Configure(_) | Self::Talk { .. } | Self::Clear)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VoiceView {
    Heard(Heard),
    /// A WAV file.
    Spoken(Audio),
    Persona(Persona),
    Greeting(Delivery),
    Talked(Talked),
    History(History),
}

/// The bytes of an audio file: WAV, Ogg, WebM, MP4, MP3 or FLAC. In JSON they are base64.
#[derive(Clone, PartialEq, Eq, JsonSchema)]
pub struct Audio(#[schemars(with = "String")] pub Vec<u8>);

impl fmt::Debug for Audio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of audio", self.0.len())
    }
}

impl Serialize for Audio {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Audio {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map(Self).map_err(de::Error::custom)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Heard {
    /// Empty if nobody spoke.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Said {
    Text(String),
    Audio(Audio),
}

/// Who the voice assistant is: the content of `data/voice_config.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Persona {
    pub name: String,
    pub voice_type: VoiceType,
    pub personality: String,
    pub speech_speed: Speed,
}

/// What is left out stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Change {
    pub name: Option<String>,
    pub voice_type: Option<VoiceType>,
    pub personality: Option<String>,
    pub speech_speed: Option<Speed>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum VoiceType {
    #[default]
    #[serde(alias = "Female")]
    Female,
    #[serde(alias = "Male")]
    Male,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Speed {
    #[serde(alias = "Slow")]
    Slow,
    #[default]
    #[serde(alias = "Normal")]
    Normal,
    #[serde(alias = "Fast")]
    Fast,
}

impl Speed {
    /// Against the voice's own pace.
    pub fn rate(self) -> f64 {
        match self {
            Self::Slow => 0.8,
            Self::Normal => 1.0,
            Self::Fast => 1.25,
        }
    }
}

/// Words to say aloud, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    /// Plain sentences, without Markdown or code.
    pub text: String,
    pub voice_type: VoiceType,
    /// Against the voice's own pace.
    pub rate: f64,
    /// `voice.language`, if it is set.
    pub language: Option<String>,
    /// The settings leave speaking to the browser, if it has a voice.
    pub by_browser: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Intent {
    /// It changes the assistant's name, voice, personality or speed.
    Identity,
    /// It asks about the agent's own state.
    System,
    Chat,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Talked {
    /// Empty if nobody spoke. There is then no intent and no run.
    pub heard: String,
    pub intent: Option<Intent>,
    pub run: Option<RunId>,
    pub outcome: Option<Outcome>,
    pub reply: String,
    pub speech: Delivery,
    /// The speech as a WAV file, if that was asked for.
    pub audio: Option<Audio>,
    /// Why there is no audio, though it was asked for.
    pub audio_error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct History {
    /// None until something is said.
    pub conversation: Option<ConversationId>,
    /// The latest, oldest first.
    pub turns: Vec<Turn>,
}
