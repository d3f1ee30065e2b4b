//! Speech to text by Whisper, and text to speech by a Piper voice.

mod audio;
mod mel;
mod phonemes;
mod piper;
mod whisper;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use self::piper::Piper;
use self::whisper::Whisper;
use crate::engine::hub::Hub;
use crate::engine::store::Store;
use crate::engine::{Report, cannot_write, refused};
use crate::protocol::Env;
use crate::protocol::engine::{Event, Recording, Script};
use crate::protocol::voice::Audio;
use crate::world::sound::is_silent;

/// The models last used. Each is taken out while at work, so that a panic discards what it left half done.
#[derive(Default)]
pub struct Speech {
    ear: Option<(String, Whisper)>,
    mouth: Option<(String, Piper)>,
}

impl Speech {
    pub fn transcribe(&mut self, recording: Recording, env: &Env, report: Report) -> Result<Event> {
        let Recording { model, audio, language } = recording;
        let samples = match audio::decode(audio.0) {
            Ok(samples) if is_silent(&samples, audio::RATE) => return Ok(Event::Heard(String::new())),
            Ok(samples) => samples,
            Err(cause) => return Ok(Event::Unusable(format!("{cause:#}"))),
        };
        let mut whisper = match self.ear.take().filter(|(name, _)| *name == model) {
            Some((_, whisper)) => whisper,
            None => Whisper::open(&model, env, report)?,
        };
        let text = whisper.transcribe(&samples, language.as_deref(), report);
        self.ear = Some((model, whisper));
        Ok(Event::Heard(text?))
    }

    pub fn speak(&mut self, script: Script, env: &Env, report: Report) -> Result<Event> {
        let mut piper = match self.mouth.take().filter(|(name, _)| *name == script.voice) {
            Some((_, piper)) => piper,
            None => Piper::open(&script.voice, env, report)?,
        };
        let sound = piper.speak(&script, report);
        self.mouth = Some((script.voice, piper));
        let sound = sound?;
        Ok(match sound.samples.is_empty() {
            true => Event::Unusable(format!("this voice can pronounce nothing of the text; {OTHER_VOICES}")),
            false => Event::Spoken(Audio(sound.wav()?)),
        })
    }
}

const OTHER_VOICES: &str = "voice.tts.female and voice.tts.male name the voices";

/// A model that is kept as the hub has it.
struct Files<'a> {
    /// The first is the model's configuration.
    small: &'a [&'a str],
    weights: &'a str,
    /// Judges the configuration before anything large is fetched.
    check: fn(&[u8]) -> Result<()>,
}

impl Files<'_> {
    /// What `load` makes of the model's folder in the cache, which is fetched if it is missing or damaged.
    fn cached<T>(&self, store: &Store, hub: &Hub, report: Report, load: impl Fn(&Path) -> Result<T>) -> Result<T> {
        let folder = store.folder.join("speech");
        if let Ok(model) = load(&folder) {
            return Ok(model);
        }
        let _lock = store.lock(report)?;
        if let Ok(fetched_meanwhile) = load(&folder) {
            return Ok(fetched_meanwhile);
        }
        let place = |name: &str| -> Result<PathBuf> {
            let path = folder.join(name);
            path.parent().map(fs::create_dir_all).transpose().with_context(|| cannot_write(&folder))?;
            Ok(path)
        };
        for (at, name) in self.small.iter().enumerate() {
            let bytes = hub.read(name)?.ok_or_else(|| refused(format!("{} has no {name}", hub.repository())))?;
            if at == 0 {
                (self.check)(&bytes)?;
            }
            fs::write(place(name)?, bytes).with_context(|| cannot_write(&folder))?;
        }
        for file in hub.download(&[self.weights.to_owned()].into(), &store.folder.join("download"), report)? {
            fs::rename(file, place(self.weights)?).with_context(|| cannot_write(&folder))?;
        }
        load(&folder)
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
