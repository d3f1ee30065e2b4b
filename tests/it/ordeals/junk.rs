//! A model server that keeps the line open and says nothing, or sends junk.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use futures_util::stream;
use parking_lot::Mutex;

use super::{Dice, length};
use crate::rig::*;

const OPENAI: &str = r#"data: {"choices":[{"index":0,"delta":{"content":"<think>Hm</think>On it","reasoning_details":[{"type":"reasoning.text","text":"a"}]}}]}

data: {"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":"c","function":{"name":"finish","arguments":"{\"status\":\"done\","}}]}}]}

data: {"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":"\"summary\":\"Hello\"}"}}]},"finish_reason":"tool_calls"}],"usage":{"prompt_tokens":900,"completion_tokens":9,"total_tokens":909}}

data: [DONE]

"#;
const ANTHROPIC: &str = r#"data: {"type":"message_start","message":{"usage":{"input_tokens":900,"cache_read_input_tokens":1}}}

data: {"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"c","name":"finish","input":{}}}

data: {"type":"content_block_delta","index":0,"delta":{"type":"input_json_delta","partial_json":"{\"status\":\"done\",\"summary\":\"Hello\"}"}}

data: {"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":9}}

data: {"type":"message_stop"}

"#;
const OLLAMA: &str = r#"{"message":{"content":"","thinking":"Hm","tool_calls":[{"function":{"name":"finish","arguments":{"status":"done","summary":"Hello"}}}]},"done":false}
{"message":{"content":""},"done":true,"done_reason":"stop","prompt_eval_count":9000,"eval_count":9}
"#;
const ODD_VALUES: [&str; 9] =
    ["null", "18446744073709551615", "-1", "1e308", "\"\"", "\"語\"", "[]", "[[null],7]", "{\"type\":{}}"];

/// A home whose model answers each chat request with `reply()`.
async fn served_by(backend: &str, reply: impl Fn() -> Body + Clone + Send + Sync + 'static) -> Rig {
    let about = json!({ "version": "0.24.0", "capabilities": ["tools"], "models": [{ "name": "scripted" }] });
    let site = Site::new(move |asked| match asked.uri.path() {
        "/v1/chat/completions" | "/v1/messages" | "/api/chat" => reply(),
        _ => about.to_string().into(),
    })
    .await;
    let mut rig = Rig::new("").await;
    rig.write(".env", "ANTHROPIC_API_KEY=a-key-for-the-mock\n");
    rig.set("llm", "backend", backend);
    rig.set("llm", "base_url", site.url);
    rig.set("runtime", "max_retries", 0);
    rig
}

#[tokio::test]
async fn a_server_that_only_keeps_the_line_open_counts_as_silent() {
    let ping = "event: ping\ndata: {\"type\": \"ping\"}\n\n";
    for (backend, drop) in [("compatible", ": PROCESSING\n\n"), ("anthropic", ping), ("ollama", " ")] {
        let drip = move |()| async move {
            tokio::time::sleep(Duration::from_millis(50)).await;
            Some((std::io::Result::Ok(drop), ()))
        };
        let mut rig = served_by(backend, move || Body::from_stream(stream::unfold((), drip))).await;
        rig.set("llm", "timeout", "2s");
        let run = rig.run(&["ask", "Hello"]).await;
        assert!(run["summary"].as_str().unwrap().contains("was silent"), "{run}");
    }
}

/// With one value of one of its events replaced by one of another kind.
fn with_odd_value(sound: &str, dice: &mut Dice) -> Vec<u8> {
    let mut lines: Vec<String> = sound.lines().filter(|line| !line.is_empty()).map(Into::into).collect();
    let chosen = dice.below(lines.len());
    if let Some(start) = lines[chosen].find('{') {
        let mut event: Value = serde_json::from_str(&lines[chosen][start..]).unwrap();
        let mut place = &mut event;
        for _ in 0..=dice.below(7) {
            let width = place.as_object().map(|it| it.len()).or(place.as_array().map(Vec::len)).unwrap_or(0);
            if width > 0 {
                let index = dice.below(width);
                place = match place {
                    Value::Object(fields) => fields.values_mut().nth(index).unwrap(),
                    items => &mut items[index],
                };
            }
        }
        *place = ODD_VALUES[dice.below(ODD_VALUES.len())].parse().unwrap();
        lines[chosen].replace_range(start.., &event.to_string());
    }
    (lines.join("\n\n") + "\n\n").into()
}

#[tokio::test]
async fn junk_in_any_format_breaks_nothing_and_the_next_sound_reply_is_used() {
    for (backend, sound) in [("compatible", OPENAI), ("anthropic", ANTHROPIC), ("ollama", OLLAMA)] {
        let (next, mut dice) = (Arc::new(Mutex::new(None::<Vec<u8>>)), Dice::new());
        let junk = next.clone();
        let rig = served_by(backend, move || junk.lock().take().unwrap_or(sound.into()).into()).await;
        for case in 0..length(40, 1500) {
            let junk =
                if case % 4 == 0 { dice.mangle(sound.as_bytes(), &[sound]) } else { with_odd_value(sound, &mut dice) };
            let shown = String::from_utf8_lossy(&junk).into_owned();
            *next.lock() = Some(junk);
            let run = rig.run(&["ask", "Hello"]).await;
            assert!(!run["summary"].as_str().unwrap().contains("broke down"), "{run}\n{shown}");
            rig.tick().await;
            let run = rig.run(&["ask", "Hello"]).await;
            assert_eq!(run["summary"], "Hello", "after {shown}");
            rig.clock.pass("1h");
        }
    }
}
