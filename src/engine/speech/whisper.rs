//! Whisper, decoded greedily, one window of up to 30 s at a time.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::whisper::{self as spec, Config, model};
use serde::Deserialize;
use tokenizers::Tokenizer;

use super::audio::RATE;
use super::mel::Mel;
use super::{Files, read};
use crate::engine::source::Source;
use crate::engine::store::Store;
use crate::engine::{Report, refused};
use crate::protocol::Env;
use crate::protocol::engine::Event;
use crate::world::sound::{is_silent, loudness};

const CONFIG: &str = "config.json";
const GENERATION: &str = "generation_config.json";
const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";
/// A full window ends at the quietest tenth of a second in its last five seconds, so that no word is cut.
const PAUSE: usize = RATE as usize / 10;
const PAUSES: usize = 50;
/// So many tokens that only repeat themselves are the model running in a circle.
const CIRCLE: usize = 24;
/// Whisper's own rule trusts any words that the model is sure of, and it is sure of "you" for a knock on the table.
const SURELY_NO_SPEECH: f64 = 0.8;

#[derive(Deserialize)]
struct Generation {
    decoder_start_token_id: u32,
    eos_token_id: u32,
    no_timestamps_token_id: u32,
    #[serde(default)]
    suppress_tokens: Vec<usize>,
    /// Both are empty in a model for English alone.
    #[serde(default)]
    lang_to_id: BTreeMap<String, u32>,
    #[serde(default)]
    task_to_id: BTreeMap<String, u32>,
}

pub struct Whisper {
    model: model::Whisper,
    mel: Mel,
    tokenizer: Tokenizer,
    marks: Generation,
    no_speech: u32,
    /// Added to the scores, it leaves only text and the end mark.
    mask: Tensor,
}

fn config(json: &[u8]) -> Result<Config> {
    serde_json::from_slice(json).map_err(|cause| refused(format!("it is not a Whisper model ({CONFIG}: {cause})")))
}

impl Whisper {
    pub fn open(name: &str, env: &Env, report: Report) -> Result<Self> {
        let store = Store::new(name, env)?;
        let files =
            Files { small: &[CONFIG, GENERATION, TOKENIZER], weights: WEIGHTS, check: |json| config(json).map(drop) };
        match &store.source {
            Source::Hub(hub) => files.cached(&store, hub, report, Self::load),
            Source::Folder(folder) => Self::load(folder),
            Source::File(_) => bail!("{name} is a file. Name the folder that holds {CONFIG} and {WEIGHTS}"),
        }
    }

    fn load(folder: &Path) -> Result<Self> {
        let weights = VarBuilder::from_buffered_safetensors(read(&folder.join(WEIGHTS))?, DType::F32, &Device::Cpu)?;
        let config = config(&read(&folder.join(CONFIG))?)?;
        let marks: Generation = serde_json::from_slice(&read(&folder.join(GENERATION))?).context(GENERATION)?;
        let tokenizer =
            Tokenizer::from_bytes(read(&folder.join(TOKENIZER))?).map_err(|cause| anyhow!("{TOKENIZER}: {cause}"))?;
        let no_speech = spec::NO_SPEECH_TOKENS.iter().find_map(|name| tokenizer.token_to_id(name));
        let mut mask = vec![0.0; config.vocab_size];
        for id in marks.suppress_tokens.iter().copied().chain(marks.eos_token_id as usize + 1..mask.len()) {
            mask.get_mut(id).into_iter().for_each(|score| *score = f32::NEG_INFINITY);
        }
        Ok(Self {
            mel: Mel::new(config.num_mel_bins)?,
            model: model::Whisper::load(&weights, config)?,
            no_speech: no_speech.with_context(|| format!("{TOKENIZER} is not Whisper's"))?,
            mask: Tensor::new(mask, &Device::Cpu)?,
            tokenizer,
            marks,
        })
    }

    pub fn transcribe(&mut self, mut rest: &[f32], language: Option<&str>, report: Report) -> Result<String> {
        let known = |code| {
            let found = self.marks.lang_to_id.get(&format!("<|{code}|>")).copied();
            found.ok_or_else(|| refused(format!("it does not know the language \"{code}\" of voice.language")))
        };
        let mut language = language.filter(|_| !self.marks.lang_to_id.is_empty()).map(known).transpose()?;
        let mut tokens = Vec::new();
        while !rest.is_empty() {
            let window;
            (window, rest) = rest.split_at(window_length(rest));
            if !is_silent(window, RATE) {
                tokens.extend(self.window(window, &mut language, report)?);
            }
        }
        Ok(self.tokenizer.decode(&tokens, true).map_err(|cause| anyhow!(cause))?.trim().into())
    }

    /// The first window with words in it settles the language.
    fn window(&mut self, samples: &[f32], language: &mut Option<u32>, report: Report) -> Result<Vec<u32>> {
        let sound = self.model.encoder.forward(&self.mel.of(samples)?, true)?;
        let mut tokens = vec![self.marks.decoder_start_token_id];
        let first: Vec<f32> = candle_nn::ops::softmax_last_dim(&self.scores(&tokens, &sound)?)?.to_vec1()?;
        let chance = |id: u32| first.get(id as usize).copied().unwrap_or_default();
        let likeliest = self.marks.lang_to_id.values().copied().max_by(|a, b| chance(*a).total_cmp(&chance(*b)));
        let spoken = language.or(likeliest);
        tokens.extend(spoken.iter().chain(spoken.and(self.marks.task_to_id.get("transcribe"))));
        tokens.push(self.marks.no_timestamps_token_id);

        let (start, mut sureness) = (tokens.len(), Vec::new());
        while tokens.len() < self.model.config.max_target_positions {
            report(Event::Alive)?;
            let chances = candle_nn::ops::softmax_last_dim(&(self.scores(&tokens, &sound)? + &self.mask)?)?;
            let next = chances.argmax(0)?.to_scalar::<u32>()?;
            sureness.push(f64::from(chances.get(next as usize)?.to_scalar::<f32>()?).ln());
            if next == self.marks.eos_token_id {
                break;
            }
            tokens.push(next);
            if let Some(once) = before_repeating(&tokens[start..]) {
                tokens.truncate(start + once);
                break;
            }
        }
        let unsure = sureness.iter().sum::<f64>() / (sureness.len() as f64) < spec::LOGPROB_THRESHOLD;
        if f64::from(chance(self.no_speech)) > if unsure { spec::NO_SPEECH_THRESHOLD } else { SURELY_NO_SPEECH } {
            return Ok(Vec::new());
        }
        *language = spoken;
        Ok(tokens.split_off(start))
    }

    /// For the token after these.
    fn scores(&mut self, tokens: &[u32], sound: &Tensor) -> candle_core::Result<Tensor> {
        let (decoder, is_new_sound) = (&mut self.model.decoder, tokens.len() == 1);
        let states = decoder.forward(&Tensor::new(tokens, &Device::Cpu)?.unsqueeze(0)?, sound, is_new_sound)?;
        decoder.final_linear(&states.narrow(1, tokens.len() - 1, 1)?)?.flatten_all()
    }
}

fn window_length(samples: &[f32]) -> usize {
    if samples.len() <= spec::N_SAMPLES {
        return samples.len();
    }
    let starts = (1..=PAUSES).map(|back| spec::N_SAMPLES - back * PAUSE);
    let quietest = starts.map(|at| (loudness(&samples[at..at + PAUSE]), at)).min_by(|a, b| a.0.total_cmp(&b.0));
    quietest.map_or(spec::N_SAMPLES, |(_, at)| at + PAUSE / 2)
}

/// If the tokens end in one phrase over and over, how many there are up to the end of its first time.
fn before_repeating(tokens: &[u32]) -> Option<usize> {
    (1..=tokens.len() / 4).find_map(|phrase| {
        let from = tokens.len().checked_sub(phrase * CIRCLE.div_ceil(phrase).max(4))?;
        (tokens[from + phrase..] == tokens[from..tokens.len() - phrase]).then_some(from + phrase)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phrase_that_goes_round_in_a_circle_is_kept_once() {
        let after_two = |phrase: &[u32], times| before_repeating(&[&[8, 9][..], &phrase.repeat(times)].concat());
        assert_eq!(after_two(&[1, 2, 3], 3), None);
        assert_eq!(after_two(&[1, 2, 3], 8), Some(5));
        assert_eq!(after_two(&[1], CIRCLE), Some(3));
    }

    #[test]
    fn a_long_recording_is_cut_in_a_pause() {
        let (second, mut samples) = (RATE as usize, [0.5, -0.5].repeat(spec::N_SAMPLES));
        samples[27 * second..27 * second + 2 * PAUSE].fill(0.0);
        assert_eq!(window_length(&samples) / second, 27);
    }
}
