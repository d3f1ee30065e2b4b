//! The system's own voice: `say` on macOS, else eSpeak NG.

use std::path::PathBuf;
use std::time::Duration;

use tokio::io::AsyncWriteExt;

use crate::protocol::Env;
use crate::protocol::view::Failure;
use crate::protocol::voice::{Audio, Delivery, VoiceType};
use crate::registry::Present;
use crate::world::child::{Foreign, Spec};

/// The usual pace of both programs.
const WORDS_A_MINUTE: f64 = 175.0;
const PATIENCE: Duration = Duration::from_secs(120);
const FILE: &str = "speech.wav";

pub fn find(present: &Present, program: &str) -> Option<PathBuf> {
    which::which_in_global(program, Some(present.search_path())).ok()?.next()
}

pub async fn speak(present: &Present, named: Option<&str>, delivery: &Delivery) -> Result<Audio, Failure> {
    let (pace, is_male) = (format!("{:.0}", WORDS_A_MINUTE * delivery.rate), delivery.voice_type == VoiceType::Male);
    let usual = format!("{}{}", delivery.language.as_deref().unwrap_or("en"), if is_male { "" } else { "+f3" });
    let (name, args) = if cfg!(target_os = "macos") {
        let voice = named.unwrap_or(if is_male { "Daniel" } else { "Samantha" });
        ("say", ["-v", voice, "-r", &pace, "-o", FILE, "--data-format=LEI16@22050"])
    } else {
        ("espeak-ng", ["-v", named.unwrap_or(&usual), "-s", &pace, "-w", FILE, "--stdin"])
    };
    let missing = || Failure::new(format!("the system's voice needs the {name} program. Install it"));
    let program = find(present, name).ok_or_else(missing)?;
    let spec = Spec { program, args: args.map(Into::into).into(), env: Env::new(), idle: PATIENCE };
    let folder = tempfile::tempdir().map_err(Failure::new)?;
    let (mut child, mut output, mut input) =
        Foreign::start(&spec, folder.path()).map_err(|error| Failure::new(format!("{name} {error}")))?;
    let finished = tokio::time::timeout(PATIENCE, async move {
        input.write_all(format!("{}\n", delivery.text).as_bytes()).await?;
        drop(input);
        // Its output closes when it ends.
        tokio::io::copy(&mut output, &mut tokio::io::sink()).await?;
        tokio::fs::read(folder.path().join(FILE)).await
    });
    match finished.await {
        Ok(Ok(wav)) if infer::audio::is_wav(&wav) => Ok(Audio(wav)),
        _ => Err(Failure::new(format!("{name} made no sound ({}). Check voice.tts", child.last_words().await))),
    }
}
