//! Whisper's log-mel spectrogram, as two matrix products. candle's own takes longer than the smallest model does.

use std::f64::consts::TAU;

use candle_core::{Device, Result, Tensor};
use candle_transformers::models::whisper::{HOP_LENGTH, N_FFT, N_FRAMES, SAMPLE_RATE};

const BINS: usize = N_FFT / 2 + 1;

pub struct Mel {
    /// A row for each sample of a frame: its weights in every bin's cosine, then in every sine, with the Hann window.
    fourier: Tensor,
    /// A row for each band.
    filters: Tensor,
}

/// Slaney's scale: linear up to 1 kHz, which is 15 mel, and logarithmic above.
fn hertz(mel: f64) -> f64 {
    if mel < 15.0 { mel * 200.0 / 3.0 } else { 1000.0 * 6.4_f64.powf((mel - 15.0) / 27.0) }
}

fn table(rows: usize, columns: usize, cell: impl Fn(usize, usize) -> f64) -> Result<Tensor> {
    let cells = (0..rows * columns).map(|at| cell(at / columns, at % columns) as f32).collect();
    Tensor::from_vec(cells, (rows, columns), &Device::Cpu)
}

impl Mel {
    pub fn new(bands: usize) -> Result<Self> {
        let angle = |steps: usize| TAU * steps as f64 / N_FFT as f64;
        let fourier = table(N_FFT, 2 * BINS, |sample, column| {
            let wave = if column < BINS { f64::cos } else { f64::sin };
            (0.5 - 0.5 * angle(sample).cos()) * wave(angle(sample * (column % BINS)))
        })?;
        let highest = 15.0 + 27.0 * (SAMPLE_RATE as f64 / 2000.0).log(6.4);
        let filters = table(bands, BINS, |band, bin| {
            let [from, peak, to] = [0, 1, 2].map(|edge| hertz(highest * (band + edge) as f64 / (bands + 1) as f64));
            let at = (bin * SAMPLE_RATE) as f64 / N_FFT as f64;
            ((at - from) / (peak - from)).min((to - at) / (to - peak)).max(0.0) * 2.0 / (to - from)
        })?;
        Ok(Self { fourier, filters })
    }

    /// Of 30 s at most, with silence after it.
    pub fn of(&self, samples: &[f32]) -> Result<Tensor> {
        let padded = [&[0.0; N_FFT / 2], samples, &[0.0; N_FFT]].concat();
        let frames: Vec<_> = padded.windows(N_FFT).step_by(HOP_LENGTH).take(N_FRAMES).collect();
        let parts = Tensor::from_vec(frames.concat(), (frames.len(), N_FFT), &Device::Cpu)?.matmul(&self.fourier)?;
        let power = (parts.narrow(1, 0, BINS)?.sqr()? + parts.narrow(1, BINS, BINS)?.sqr()?)?;
        let bands = self.filters.matmul(&power.t()?)?.pad_with_zeros(1, 0, N_FRAMES - frames.len())?;
        let levels = (bands.maximum(1e-10)?.log()? / std::f64::consts::LN_10)?;
        let floor = levels.max_all()?.to_scalar::<f32>()? - 8.0;
        levels.maximum(floor)?.affine(0.25, 1.0)?.unsqueeze(0)
    }
}
