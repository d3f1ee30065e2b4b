//! Speech through a server with OpenAI's audio routes.

use axum::http::StatusCode;

use super::*;

const KEY: &str = "the-speech-servers-key";

async fn rig_with(site: &Site) -> Rig {
    let mut rig = Rig::new("").await;
    rig.write(".env", format!("SPEECH_KEY={KEY}\n"));
    let server = json!({ "base_url": format!("{}/v1", site.url), "api_key": "SPEECH_KEY" });
    rig.set("voice", "language", "de-DE");
    rig.set("voice", "stt", server.clone());
    rig.set("voice", "tts", server);
    rig
}

#[tokio::test]
async fn a_recording_goes_in_and_a_spoken_answer_comes_out() {
    let site = Site::new(|request| match request.uri.path() {
        "/v1/audio/transcriptions" => br#"{"text": " Use a male voice."}"#.to_vec(),
        "/v1/audio/speech" => tone(1, 8000, |_| 0.5),
        other => panic!("{other}"),
    });
    let site = site.await;
    let rig = rig_with(&site).await;
    let served = rig.serve().await;
    let talked = send(&served, "/api/voice/talk?speak=true", *include_bytes!("garden.ogg")).await.1;
    assert!(talked["heard"] == "Use a male voice." && says(&talked["audio"], "UklGR"), "{talked}");
    assert_eq!(talked["speech"]["by_browser"], false);

    for silence in [tone(2, 16_000, |_| 0.0), tone(2, 16_000, |_| 0.3)] {
        let talked = send(&served, "/api/voice/talk", silence).await.1;
        assert!(talked["heard"] == "" && talked["run"].is_null(), "{talked}");
    }
    assert_eq!(send(&served, "/api/stt", "some text").await.0, 400);

    let hits = site.hits.lock();
    let [(listening, form), (_, speaking)] = &hits[..] else { panic!("{} requests", hits.len()) };
    assert_eq!(listening.headers["authorization"], format!("Bearer {KEY}"));
    for part in
        ["name=\"model\"\r\n\r\nwhisper-1", "name=\"language\"\r\n\r\nde\r", "filename=\"speech.ogg\"", "OpusHead"]
    {
        assert!(form.contains(part), "{part}");
    }
    let expected =
        json!({ "model": "tts-1", "voice": "onyx", "input": talked["reply"], "speed": 1.0, "response_format": "wav" });
    assert_eq!(serde_json::from_str::<Value>(speaking).unwrap(), expected);
}

#[tokio::test]
async fn a_wrong_key_is_explained_without_being_shown_and_the_answer_is_not_lost() {
    let refusal = json!({ "error": { "message": format!("Incorrect key {KEY}") } }).to_string();
    let site = Site::new(move |_| (StatusCode::UNAUTHORIZED, refusal.clone())).await;
    let rig = rig_with(&site).await;
    let served = rig.serve().await;
    let error = send(&served, "/api/stt", *include_bytes!("garden.m4a")).await.1["error"].take();
    assert!(says(&error, "401") && says(&error, "voice.stt") && !says(&error, KEY), "{error}");
    let talked = served.post("/api/voice/talk?speak=true", json!({ "text": "Hello" })).await.1;
    assert!(talked["reply"] == "That is all." && says(&talked["audio_error"], "voice.tts"), "{talked}");
}
