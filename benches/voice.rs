//! How long recognition takes against the length of the speech, and how long making that speech took.
//!
//! `cargo bench --bench voice -- [SENTENCES]`. `MANTISCLAW_VOICE_STT_MODEL` picks another Whisper.

mod common;

use std::time::Instant;

use mantisclaw::protocol::command::Command;
use mantisclaw::protocol::view::Response;
use mantisclaw::protocol::voice::{Audio, VoiceCommand, VoiceView};
use mantisclaw::world::sound::Sound;

use crate::common::rig::Rig;
use crate::common::{row, sizes};

const SENTENCES: [&str; 9] = [
    "Please water the garden tomorrow morning.",
    "Then tell me which letters are still waiting for an answer.",
    "If the weather holds, we will paint the fence on Saturday.",
    "My sister arrives by train, and somebody should meet her at the station.",
    "Add coffee, apples and a loaf of bread to the shopping list.",
    "The report for the bank must be finished before the end of the month.",
    "Remind me to call the doctor when the office opens.",
    "We moved the meeting because the large room was taken.",
    "At the end of the week, write down what is left to do.",
];

async fn timed(rig: &Rig, command: VoiceCommand) -> (VoiceView, f64) {
    let (agent, start) = (rig.agent().await, Instant::now());
    let Response::Voice(view) = agent.dispatch(Command::Voice(command)).await.unwrap() else { unreachable!() };
    (view, start.elapsed().as_secs_f64())
}

async fn speak(rig: &Rig, text: &str) -> (Audio, f64) {
    let (VoiceView::Spoken(audio), took) = timed(rig, VoiceCommand::Speak { text: text.into() }).await else {
        unreachable!()
    };
    (audio, took)
}

async fn hear(rig: &Rig, audio: Audio) -> (String, f64) {
    let (VoiceView::Heard(heard), took) = timed(rig, VoiceCommand::Transcribe { audio }).await else { unreachable!() };
    (heard.text, took)
}

fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

#[tokio::main]
async fn main() {
    let [most] = sizes([SENTENCES.len()]);
    let mut rig = Rig::new("").await;
    rig.env = std::env::vars().collect();
    row("what", "measured", "target");
    let (hello, speaking) = speak(&rig, "Hello.").await;
    let hearing = hear(&rig, hello).await.1;
    row("first use, with loading and any download", format!("{speaking:.1} s to speak, {hearing:.1} s to hear"), "");

    for count in [1, 3, 9].into_iter().filter(|count| *count <= most) {
        let text = SENTENCES[..count].join(" ");
        let (audio, speaking) = speak(&rig, &text).await;
        let length = Sound::from_wav(&audio.0).map(|it| it.samples.len() as f64 / f64::from(it.rate)).unwrap();
        let (heard, hearing) = hear(&rig, audio).await;
        let (said, share) = (words(&text), |took: f64| format!("{took:.2} s, {:.0}% of it", took / length * 100.0));
        row(format!("making {length:.1} s of speech"), share(speaking), "");
        let wrong = strsim::generic_levenshtein(&said, &words(&heard));
        row(format!("recognising it, {wrong} of {} words wrong", said.len()), share(hearing), "under 100%");
    }
}
