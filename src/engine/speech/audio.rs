//! An audio file as Whisper takes it: one channel at 16 kHz.

use std::io::Cursor;

use anyhow::{Context, Result, anyhow, ensure};
use opus_pure::OpusDecoder;
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Async, FixedAsync, Resampler, SincInterpolationParameters, SincInterpolationType, WindowFunction};
use symphonia::core::codecs::audio::well_known::CODEC_ID_OPUS;
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder};
use symphonia::core::formats::TrackType;
use symphonia::core::formats::probe::Hint;
use symphonia::core::io::MediaSourceStream;
use symphonia::core::packet::Packet;

use crate::protocol::voice::AUDIO_MINUTES;
use crate::world::sound::{Sound, mono};

pub const RATE: u32 = 16_000;
/// An Opus packet lasts 120 ms at most.
const LONGEST_PACKET: usize = RATE as usize * 120 / 1000;
const FORMATS: &str = "Send WAV, FLAC, MP3, Ogg or WebM (Opus, Vorbis), or MP4 (AAC-LC)";

/// Symphonia reads the containers that Opus comes in, but not Opus itself.
enum Decoder {
    Opus(Box<OpusDecoder>),
    Other(Box<dyn AudioDecoder>),
}

impl Decoder {
    fn new(codec: &AudioCodecParameters) -> Result<Self> {
        Ok(match codec.codec {
            CODEC_ID_OPUS => Self::Opus(OpusDecoder::new(RATE.cast_signed(), 1)?.into()),
            _ => Self::Other(symphonia::default::get_codecs().make_audio_decoder(codec, &Default::default())?),
        })
    }

    fn decode(&mut self, packet: &Packet) -> Result<Sound> {
        match self {
            Self::Opus(decoder) => {
                let mut samples = vec![0.0; LONGEST_PACKET];
                let length = decoder.decode(&packet.data, LONGEST_PACKET, &mut samples)?;
                samples.truncate(length);
                Ok(Sound { samples, rate: RATE })
            }
            Self::Other(decoder) => {
                let (decoded, mut all) = (decoder.decode(packet)?, Vec::new());
                decoded.copy_to_vec_interleaved(&mut all);
                Ok(Sound { samples: mono(&all, decoded.num_planes()).collect(), rate: decoded.spec().rate() })
            }
        }
    }
}

/// A file that breaks off, or has damaged packets, gives what can be read of it: recorders that stream write such.
pub fn decode(file: Vec<u8>) -> Result<Vec<f32>> {
    let stream = MediaSourceStream::new(Box::new(Cursor::new(file)), Default::default());
    let probed = symphonia::default::get_probe().probe(&Hint::new(), stream, Default::default(), Default::default());
    let mut reader = probed.map_err(|_| anyhow!("this is not an audio file, or its start is damaged. {FORMATS}"))?;
    let track = reader.default_track(TrackType::Audio);
    let track = track.and_then(|track| Some((track.id, track.codec_params.as_ref()?.audio()?)));
    let (id, codec) = track.with_context(|| format!("the file holds no sound. {FORMATS}"))?;
    let mut decoder = Decoder::new(codec).map_err(|cause| anyhow!("the audio cannot be read ({cause}). {FORMATS}"))?;

    let (mut all, mut fault) = (Sound { samples: Vec::new(), rate: RATE }, None);
    while let Some(packet) = reader.next_packet().unwrap_or_else(|error| {
        fault = Some(error.into());
        None
    }) {
        match (packet.track_id == id).then(|| decoder.decode(&packet)) {
            Some(Ok(Sound { samples, rate })) => {
                ensure!((4000..=192_000).contains(&rate), "the audio has {rate} samples a second; send 4 to 192 kHz");
                all.samples.extend(samples.into_iter().map(|sample| if sample.is_finite() { sample } else { 0.0 }));
                all.rate = rate;
            }
            Some(Err(error)) => fault = Some(error),
            None => {}
        }
        let fits = all.samples.len() <= AUDIO_MINUTES * 60 * all.rate as usize;
        ensure!(fits, "the audio is longer than {AUDIO_MINUTES} minutes. Send it in parts");
    }
    match fault {
        Some(cause) if all.samples.is_empty() => Err(anyhow!("the audio is damaged ({cause}). Record it again")),
        _ => resample(all),
    }
}

fn resample(Sound { samples, rate }: Sound) -> Result<Vec<f32>> {
    if rate == RATE {
        return Ok(samples);
    }
    let filter =
        SincInterpolationParameters::new(64, WindowFunction::Hann).interpolation(SincInterpolationType::Nearest);
    let mut resampler = Async::new_sinc(f64::from(RATE) / f64::from(rate), 1.0, &filter, 4096, 1, FixedAsync::Input)?;
    Ok(resampler.process_all(&InterleavedSlice::new(&samples, 1, samples.len())?, samples.len(), None)?.take_data())
}
