//! The settings for speech.

use serde_json::Value;

use crate::home::values::{self, choice, optional};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Voice {
    /// A code such as `en`. Without one, each recording's language is told by ear.
    pub language: Option<String>,
    pub stt: Stt,
    pub tts: Tts,
}

impl Voice {
    /// The variables that hold the servers' keys.
    pub fn key_names(&self) -> Vec<&str> {
        self.stt.api_key.iter().chain(&self.tts.api_key).map(String::as_str).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stt {
    pub model: Option<String>,
    /// Without one, Whisper runs here.
    pub base_url: Option<String>,
    /// The name of a variable, never the key.
    pub api_key: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tts {
    pub backend: Speaker,
    /// The backend's voice for each `voice_type`.
    pub female: Option<String>,
    pub male: Option<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    /// The name of a variable, never the key.
    pub api_key: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Speaker {
    /// The endpoint if one is named. Else the browser where it can, then Piper, then the system's voice.
    #[default]
    Auto,
    Piper,
    System,
    Endpoint,
}

pub(super) fn speaker(value: &Value) -> Result<Speaker, String> {
    use Speaker::{Auto, Endpoint, Piper, System};
    choice(value, &[("auto", Auto), ("browser", Auto), ("piper", Piper), ("system", System), ("endpoint", Endpoint)])
}

/// A region, as in `en-GB`, is dropped: recognisers take none.
pub(super) fn language(value: &Value) -> Result<Option<String>, String> {
    let Some(tag) = optional(value, values::text)? else { return Ok(None) };
    match tag.to_lowercase().split(['-', '_']).next().unwrap_or_default() {
        "auto" => Ok(None),
        code if (2..=3).contains(&code.len()) && code.chars().all(|c| c.is_ascii_lowercase()) => Ok(Some(code.into())),
        _ => Err("It must be a language's code, such as en or de.".into()),
    }
}
