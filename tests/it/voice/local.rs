//! Speech by the real models, in their child process. The recordings are of Piper's `ljspeech` voice.

use super::*;

/// As on a machine without eSpeak NG.
async fn bare_rig() -> Rig {
    let mut rig = Rig::new("").await;
    rig.env = std::env::vars().collect();
    rig.env.insert("XDG_CACHE_HOME".into(), env!("CARGO_TARGET_TMPDIR").into());
    rig.env.insert("PATH".into(), rig.path("no programs").display().to_string());
    rig
}

#[tokio::test]
async fn what_it_says_it_can_hear_and_so_it_can_the_voice_notes_of_chat_apps() {
    let rig = bare_rig().await;
    let served = rig.serve().await;
    let wav = match spoken(&served, "Water the garden tomorrow.").await {
        Err(cause) if cause.contains("cannot download") => return skip(&cause),
        wav => wav.unwrap(),
    };
    let mut long = Sound::from_wav(&wav).unwrap();
    long.samples = [&long.samples[..], &vec![0.0; 60 * long.rate as usize], &long.samples].concat();
    for (audio, times) in [
        (&wav[..], 1),
        (include_bytes!("garden.ogg"), 1),
        (include_bytes!("garden.webm"), 1),
        (include_bytes!("garden.m4a"), 1),
        (&long.wav().unwrap(), 2),
    ] {
        let heard = send(&served, "/api/stt", audio).await.1;
        assert_eq!(heard["text"].as_str().unwrap_or_default().matches("tomorrow").count(), times, "{heard}");
    }
    let knock = tone(2, 16_000, |time| if time > 1.0 { (12.0 - 12.0 * time).exp() } else { 0.0 });
    assert_eq!(send(&served, "/api/stt", knock).await.1["text"], "");
}

#[tokio::test]
async fn silence_and_broken_or_endless_audio_are_dealt_with_before_any_model_is_fetched() {
    let hub = Site::new(|_| axum::http::StatusCode::NOT_FOUND).await;
    let mut rig = bare_rig().await;
    rig.env.insert("HF_ENDPOINT".into(), hub.url.clone());
    rig.env.insert("XDG_CACHE_HOME".into(), rig.path("cache").display().to_string());
    let served = rig.serve().await;
    for silence in [tone(0, 8000, |_| 0.0), tone(2, 44_100, |_| 0.0), tone(2, 8000, |_| 0.3)] {
        assert_eq!(send(&served, "/api/stt", silence).await, (200, json!({ "text": "" })));
    }
    for (audio, cause) in [
        (Vec::new(), "no audio"),
        (b"<html>".to_vec(), "not an audio file"),
        (include_bytes!("garden.m4a")[..2000].to_vec(), "damaged"),
        (tone(1, 8000, |_| 0.5)[..44].to_vec(), "damaged"),
        (tone(601, 4000, |_| 0.0), "10 minutes"),
    ] {
        let (status, refusal) = send(&served, "/api/stt", audio).await;
        assert!(status == 400 && says(&refusal["error"], cause), "{cause}: {refusal}");
    }
    assert_eq!(hub.count(), 0);

    let missing = send(&served, "/api/stt", *include_bytes!("garden.ogg")).await.1;
    assert!(says(&missing["error"], "voice.stt.model"), "{missing}");
    assert!(spoken(&served, "Hello").await.unwrap_err().contains("voice.tts.female"));
}
