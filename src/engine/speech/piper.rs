//! A Piper voice: phonemes in, sound out, one sentence at a time.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use rten::{Model, Value};
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

use super::phonemes::Reader;
use super::{Files, read};
use crate::engine::source::Source;
use crate::engine::store::Store;
use crate::engine::{Report, refused};
use crate::protocol::Env;
use crate::protocol::engine::{Event, Script};
use crate::world::sound::Sound;

const VOICES: &str = "rhasspy/piper-voices";
/// Memory grows with the square of a sentence's phonemes, and voices were trained on short ones.
const LONGEST: usize = 400;
const PAUSES_A_SECOND: usize = 5;
const PEAK: f32 = 0.9;

#[derive(Deserialize)]
struct Config {
    audio: Format,
    espeak: Espeak,
    inference: Inference,
    phoneme_id_map: HashMap<String, Vec<i32>>,
}

#[derive(Deserialize)]
struct Format {
    sample_rate: u32,
}

#[derive(Deserialize)]
struct Espeak {
    voice: String,
}

#[derive(Deserialize)]
struct Inference {
    noise_scale: f32,
    length_scale: f32,
    noise_w: f32,
}

fn config(json: &[u8]) -> Result<Config> {
    serde_json::from_slice(json).map_err(|cause| refused(format!("it is not a Piper voice ({cause})")))
}

pub struct Piper {
    model: Model,
    config: Config,
    reader: Reader,
}

impl Piper {
    /// By the path of its ONNX file, or by a name such as `en_US-john-medium`.
    pub fn open(name: &str, env: &Env, report: Report) -> Result<Self> {
        if Path::new(name).is_absolute() {
            return Self::load(Path::new(name));
        }
        let is_word = |word: &&str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_');
        let words: Option<Vec<_>> = name.split('-').map(|word| Some(word).filter(is_word)).collect();
        let Some(&[locale, speaker, quality]) = words.as_deref() else {
            bail!("it is neither a name such as en_US-john-medium nor the path of an ONNX file");
        };
        let language = locale.split('_').next().unwrap_or(locale);
        let weights = format!("{language}/{locale}/{speaker}/{quality}/{name}.onnx");
        let store = Store::new(VOICES, env)?;
        let Source::Hub(hub) = &store.source else { bail!("{VOICES} is not a name on the hub") };
        let card = format!("{weights}.json");
        let files = Files { small: &[&card], weights: &weights, check: |json| config(json).map(drop) };
        files.cached(&store, hub, report, |folder| Self::load(&folder.join(&weights)))
    }

    fn load(onnx: &Path) -> Result<Self> {
        let config = config(&read(&onnx.with_added_extension("json"))?)?;
        let model = Model::load_file(onnx).with_context(|| format!("cannot load {}", onnx.display()))?;
        Ok(Self { model, reader: Reader::new(&config.espeak.voice), config })
    }

    pub fn speak(&mut self, script: &Script, report: Report) -> Result<Sound> {
        let mut sound = Sound { samples: Vec::new(), rate: self.config.audio.sample_rate };
        for sentence in script.text.unicode_sentences() {
            let phonemes: Vec<_> = self.reader.read(sentence, script.espeak.as_deref())?.nfd().collect();
            let mut rest = &phonemes[..];
            while rest.iter().any(|phoneme| phoneme.is_alphabetic()) {
                report(Event::Alive)?;
                let space = |most: &[char]| most.iter().rposition(|c| *c == ' ').map_or(LONGEST, |at| at + 1);
                let breath;
                (breath, rest) = rest.split_at(rest.get(..LONGEST).map_or(rest.len(), space));
                sound.samples.extend(self.utter(breath, script.rate as f32)?);
                sound.samples.extend(std::iter::repeat_n(0.0, sound.rate as usize / PAUSES_A_SECOND));
            }
        }
        Ok(sound)
    }

    fn utter(&self, phonemes: &[char], rate: f32) -> Result<Vec<f32>> {
        let of = |mark: char| self.config.phoneme_id_map.get(&*mark.encode_utf8(&mut [0; 4])).map(Vec::as_slice);
        let [start, pad, end] = ['^', '_', '$'].map(|mark| of(mark).unwrap_or_default());
        let known = phonemes.iter().filter_map(|phoneme| of(*phoneme));
        let ids = Vec::from_iter([start].into_iter().chain(known).flat_map(|ids| [ids, pad]).chain([end])).concat();
        let Inference { noise_scale, length_scale, noise_w } = self.config.inference;
        let inputs = [
            ("input_lengths", Value::from_shape([1], vec![ids.len() as i32])?),
            ("input", Value::from_shape([1, ids.len()], ids)?),
            ("scales", Value::from_shape([3], vec![noise_scale, length_scale / rate, noise_w])?),
            // Only a voice of several speakers has this one.
            ("sid", Value::from_shape([1], vec![0_i32])?),
        ];
        let inputs = inputs.into_iter().filter_map(|(name, value)| Some((self.model.find_node(name)?, value.into())));
        let [output] = self.model.run_n(inputs.collect(), [self.model.node_id("output")?], None)?;
        let samples = output.into_tensor::<f32>().context("its output is not sound")?.into_data();
        let gain = PEAK / samples.iter().fold(0.01, |peak, sample| sample.abs().max(peak));
        Ok(samples.into_iter().map(|sample| sample * gain).collect())
    }
}
