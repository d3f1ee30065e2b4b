//! Plain sound: WAV files, and telling silence from what may be speech.

use std::io::Cursor;

use hound::{SampleFormat, WavReader, WavSpec, WavWriter};

/// Loudness is measured over this share of a second.
const FRAMES_A_SECOND: usize = 50;
/// About -56 dB: a quiet room is below it, a distant voice above.
const AUDIBLE: f32 = 0.0016;
/// Speech rises this far above its own pauses. Hum and hiss do not.
const SWING: f32 = 2.0;
/// No word is shorter, and a click is.
const LEAST_FRAMES: usize = 5;

/// One channel, between -1 and 1.
pub struct Sound {
    pub samples: Vec<f32>,
    pub rate: u32,
}

impl Sound {
    /// None unless it is a whole 16-bit WAV file.
    pub fn from_wav(bytes: &[u8]) -> Option<Self> {
        let reader = WavReader::new(bytes).ok().filter(|reader| reader.spec().bits_per_sample == 16)?;
        let spec = reader.spec();
        let all = reader.into_samples::<i16>().map(|sample| Some(f32::from(sample.ok()?) / 32768.0));
        let samples = mono(&all.collect::<Option<Vec<_>>>()?, spec.channels.into()).collect();
        Some(Self { samples, rate: spec.sample_rate })
    }

    pub fn wav(&self) -> hound::Result<Vec<u8>> {
        let spec =
            WavSpec { channels: 1, sample_rate: self.rate, bits_per_sample: 16, sample_format: SampleFormat::Int };
        let mut file = Cursor::new(Vec::new());
        let mut writer = WavWriter::new(&mut file, spec)?;
        self.samples.iter().try_for_each(|sample| writer.write_sample((sample * 32767.0) as i16))?;
        writer.finalize()?;
        Ok(file.into_inner())
    }
}

pub fn mono(interleaved: &[f32], channels: usize) -> impl Iterator<Item = f32> {
    interleaved.chunks(channels.max(1)).map(mean)
}

fn mean(samples: &[f32]) -> f32 {
    samples.iter().sum::<f32>() / samples.len() as f32
}

/// About their own mean, since cheap microphones add a constant.
pub fn loudness(samples: &[f32]) -> f32 {
    let middle = mean(samples);
    (samples.iter().map(|sample| (sample - middle).powi(2)).sum::<f32>() / samples.len() as f32).sqrt()
}

/// Nobody speaks in it. Whisper must not get such sound: it would make words up.
pub fn is_silent(samples: &[f32], rate: u32) -> bool {
    let mut levels: Vec<_> = samples.chunks_exact((rate as usize / FRAMES_A_SECOND).max(2)).map(loudness).collect();
    levels.sort_unstable_by(f32::total_cmp);
    let pauses = levels.get(levels.len() / 10).copied().unwrap_or_default();
    levels.iter().filter(|level| **level > AUDIBLE.max(pauses * SWING)).count() < LEAST_FRAMES
}
