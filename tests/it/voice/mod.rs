//! The voice assistant, by what is said to it.

mod endpoints;
#[cfg(feature = "embedded")]
mod local;

use mantisclaw::world::sound::Sound;
use reqwest::Method;

use crate::rig::http::{Served, answer};
use crate::rig::*;

const CONFIG: &str = "data/voice_config.json";

async fn talk(served: &Served, text: &str) -> Value {
    let (status, talked) = served.post("/api/voice/talk", json!({ "text": text })).await;
    assert_eq!(status, 200, "{text}: {talked}");
    talked
}

async fn send(served: &Served, path: &str, audio: impl Into<Vec<u8>>) -> (u16, Value) {
    answer(served.owner(Method::POST, path).body(audio.into())).await
}

async fn spoken(served: &Served, text: &str) -> Result<Vec<u8>, String> {
    let response = served.owner(Method::POST, "/api/tts").json(&json!({ "text": text })).send().await.unwrap();
    match response.status().is_success() {
        true => Ok(response.bytes().await.unwrap().into()),
        false => Err(response.json::<Value>().await.unwrap()["error"].as_str().unwrap().into()),
    }
}

/// A tone whose loudness is given for each time in seconds.
fn tone(seconds: u32, rate: u32, loudness: impl Fn(f32) -> f32) -> Vec<u8> {
    let times = (0..seconds * rate).map(|at| at as f32 / rate as f32);
    Sound { samples: times.map(|time| loudness(time) * (1500.0 * time).sin()).collect(), rate }.wav().unwrap()
}

fn says(value: &Value, words: &str) -> bool {
    value.as_str().unwrap_or_default().contains(words)
}

#[tokio::test]
async fn telling_it_who_to_be_changes_its_file_for_good_and_costs_nothing() {
    let rig = Rig::new("").await;
    let served = rig.serve().await;
    for (said, key, value) in [
        ("Nenn dich ab jetzt Gottfried!", "name", "Gottfried"),
        ("From now on, your name is Mary Jane, please.", "name", "Mary Jane"),
        ("call yourself mantes", "name", "Mantes"),
        ("Hey Mantes, could you use a male voice?", "voice_type", "male"),
        ("Speak a little bit slower.", "speech_speed", "slow"),
        ("You are talking way too slowly!", "speech_speed", "normal"),
        ("Switch to a female voice and speak faster.", "speech_speed", "fast"),
        ("Change your personality to dry and witty.", "personality", "dry and witty"),
    ] {
        let talked = talk(&served, said).await;
        assert!(talked["intent"] == "IDENTITY" && says(&talked["reply"], value), "{talked}");
        assert_eq!(served.get("/api/voice/config").await.1[key], value, "{said}");
    }
    rig.stop().await;
    let all =
        json!({ "name": "Mantes", "voice_type": "female", "personality": "dry and witty", "speech_speed": "fast" });
    assert_eq!(rig.serve().await.get("/api/voice/config").await.1, all);
    assert_eq!(serde_json::from_str::<Value>(&rig.read(CONFIG)).unwrap(), all);
    assert!(rig.model.requests().is_empty());
}

#[tokio::test]
async fn questions_and_the_greeting_are_answered_from_real_state() {
    let rig = Rig::new("## Errands\n- [ ] Note the milk\n").await;
    let served = rig.serve().await;
    assert_eq!(talk(&served, "Which project are we in?").await["reply"], "No project is active.");
    rig.write("WORKSPACE/WORKING/PROJECT/_active.yaml", "active_project: shed\n");
    let project = "name: Shed\nmilestones:\n  - { name: Base, status: done }\n  - { name: Roof, status: open }\n";
    rig.write("WORKSPACE/WORKING/PROJECT/shed/project.yaml", project);
    rig.model.steps([append("list.md", "milk"), finish("done", "Milk is on the **list**.")]);
    rig.tick().await;
    let asked = rig.model.requests().len();

    for (question, fact) in [
        ("Which project are we in?", "Shed. We have reached 1 of 2 milestones. Next is Roof."),
        ("In welchem Projekt sind wir?", "Shed"),
        ("What did you do today?", "1 run, for Errands"),
        ("What’s your status?", "healthy, with 1 agenda"),
        ("Which workpapers are open?", "1 workpaper"),
        ("Is anything waiting for me?", "Nothing waits"),
        ("List your agendas.", "Errands"),
        ("How many tokens have you used today?", "2000 of 2000000"),
    ] {
        let talked = talk(&served, question).await;
        assert!(talked["intent"] == "SYSTEM" && says(&talked["reply"], fact), "{talked}");
    }
    let greeting = async || served.get("/api/voice/greeting").await.1["text"].take();
    for fact in ["Good afternoon", "project Shed", "Errands", "Milk is on the list."] {
        assert!(says(&greeting().await, fact), "{}", greeting().await);
    }
    rig.clock.pass("20h");
    assert!(says(&greeting().await, "Good morning") && !says(&greeting().await, "Errands"));
    assert_eq!(rig.model.requests().len(), asked);
}

#[tokio::test]
async fn anything_else_is_a_run_in_one_conversation_until_that_is_cleared() {
    let rig = Rig::new("").await;
    let served = rig.serve().await;
    served.post("/api/voice/config", json!({ "name": "Mantes", "personality": "a pirate" })).await;
    rig.model.script(|_| say("# Plan\n- **Dig** at https://example.org/x\n- Rest\n\n```sh\nrm -r sand\n```"));
    let talked = talk(&served, "Where is the treasure?").await;
    assert_eq!((&talked["intent"], &talked["outcome"]), (&json!("CHAT"), &json!("done")));
    assert_eq!(talked["speech"]["text"], "Plan. Dig at a link. Rest. Some code is left out here.");
    talk(&served, "Thanks, I'll call you later.").await;

    let asked = rig.model.requests();
    assert_eq!(asked.len(), 2, "plain chat needs no classifier");
    assert!(["Mantes", "a pirate", "read aloud"].iter().all(|words| asked[0].task().contains(words)));
    assert!(asked[1].text().contains("Where is the treasure?"));
    let turns = async || served.get("/api/voice/history").await.1["turns"].as_array().unwrap().len();
    assert_eq!(turns().await, 2);
    assert_eq!(served.post("/api/voice/clear", json!({})).await.0, 200);
    assert_eq!(turns().await, 0);
}

#[tokio::test]
async fn the_model_sorts_what_rules_cannot_and_its_mistakes_lose_nothing() {
    let rig = Rig::new("").await;
    let served = rig.serve().await;
    let verdict = |text: &'static str| rig.model.asides(move |_| say(text));

    verdict("```json\n{\"intent\": \"rename\", \"value\": \"Zorro\"}\n```");
    assert_eq!(talk(&served, "Appelle-toi Zorro").await["intent"], "IDENTITY");
    verdict(r#"{"intent": "rename", "value": "Robin"}"#);
    assert_eq!(talk(&served, "Tell me about yourself").await["intent"], "CHAT");
    verdict("Noted.");
    assert_eq!(talk(&served, "Let's talk about dinner").await["intent"], "CHAT");
    assert_eq!(served.get("/api/voice/config").await.1["name"], "Zorro");

    verdict(r#"{"intent": "project", "value": ""}"#);
    assert_eq!(talk(&served, "How is the project coming along?").await["reply"], "No project is active.");
    rig.model.script(|asked| if asked.by("tool").is_empty() { append("ideas.md", "a shed") } else { say("Added.") });
    assert_eq!(talk(&served, "Add a shed to my project ideas").await["reply"], "Added.");
    assert!(rig.read("WORKSPACE/ideas.md").contains("a shed"));
    assert!(rig.model.requests().pop().unwrap().task().contains("No project is active"));
    assert_eq!(rig.run(&["status"]).await["tokens_today"], 1000 * rig.model.requests().len());
}

#[tokio::test]
async fn the_classifier_spends_nothing_beyond_the_budget() {
    let mut rig = Rig::new("").await;
    rig.set("budget", "tokens_per_day", 100);
    let talked = talk(&rig.serve().await, "Tell me about yourself").await;
    assert!(says(&talked["reply"], "tokens_per_day") && rig.model.requests().is_empty(), "{talked}");
}

#[tokio::test]
async fn a_file_as_people_save_it_is_read_and_a_broken_one_is_reported_and_left_alone() {
    let rig = Rig::new("").await;
    let served = rig.serve().await;
    rig.write(CONFIG, "\u{feff}{\r\n  // by hand\r\n  \"name\": \"Zoë\",\r\n  \"speech_speed\": \"Slow\",\r\n}\r\n");
    assert_eq!(served.get("/api/voice/config").await.1["speech_speed"], "slow");
    for (wrong, cause) in [
        (json!({ "speech_speed": "warp" }), "slow"),
        (json!({ "nmae": "Bo" }), "name"),
        (json!({ "name": " " }), "empty"),
        (json!({ "personality": "x".repeat(501) }), "500"),
    ] {
        let (status, refusal) = served.post("/api/voice/config", wrong).await;
        assert!((400..500).contains(&status) && says(&refusal["error"], cause), "{refusal}");
    }
    assert_eq!(served.get("/api/voice/config").await.1["name"], "Zoë");

    let broken = "{\n  \"name\": \"Zoë\",\n  \"voice_type\": \"robot\"\n}";
    rig.write(CONFIG, broken);
    let refusal = served.post("/api/voice/config", json!({ "name": "Bo" })).await.1;
    assert!(says(&refusal["error"], "data/voice_config.json:3"), "{refusal}");
    assert_eq!(rig.read(CONFIG), broken);
    assert!(rig.run(&["check"]).await["problems"].to_string().contains(CONFIG));
    assert_eq!(talk(&served, "Hello").await["reply"], "That is all.");
}

#[tokio::test]
async fn the_systems_voice_speaks_at_the_pace_that_was_asked_for() {
    if which::which("espeak-ng").is_err() {
        return skip("espeak-ng is not installed");
    }
    let mut rig = Rig::new("").await;
    rig.set("voice", "tts", json!({ "backend": "system" }));
    let served = rig.serve().await;
    let length =
        async || Sound::from_wav(&spoken(&served, "--help is only text").await.unwrap()).unwrap().samples.len();
    let usual = length().await;
    talk(&served, "Slow down.").await;
    assert!(length().await > usual * 11 / 10);
    assert!(spoken(&served, " … ").await.unwrap_err().contains("no words"));
    assert!(spoken(&served, &"word ".repeat(900)).await.unwrap_err().contains("4000"));
}
