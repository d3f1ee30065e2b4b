//! How fast the embedded engine reads a prompt and writes a reply, beside Ollama with the same model.
//!
//! `cargo bench --bench engine -- [MODEL [OLLAMA_URL OLLAMA_MODEL]]`, where MODEL is a value of `llm.model`.

mod common;

use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use mantisclaw::home::settings::Llm;
use mantisclaw::llm::Request;
use mantisclaw::llm::embedded::{Embedded, Engine};
use mantisclaw::protocol::chat::{Message, Reply};
use mantisclaw::protocol::engine::Tally;
use serde::Deserialize;
use serde_json::json;

use crate::common::{millis, row};

const RULES: &str = "You are a storyteller.";
const GREETING: &str = "Hello.";
const REPLY_TOKENS: usize = 48;

/// Under Ollama's names, and in nanoseconds.
#[derive(Deserialize)]
struct Timing {
    prompt_eval_count: usize,
    prompt_eval_duration: u128,
    eval_count: usize,
    eval_duration: u128,
}

impl Timing {
    fn phases(&self) -> [(&'static str, usize, f64); 2] {
        [
            ("prompt", self.prompt_eval_count, self.prompt_eval_duration),
            ("generation", self.eval_count, self.eval_duration),
        ]
        .map(|(phase, tokens, nanos)| (phase, tokens, tokens as f64 * 1e9 / nanos as f64))
    }

    fn show(&self, engine: &str) {
        for (phase, tokens, speed) in self.phases() {
            row(format!("{engine}: {phase}, {tokens} tokens"), format!("{speed:.1} tokens/s"), "");
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let ollama = match &words[..] {
        [] | [_] => None,
        [_, url, model] => Some((url, model)),
        _ => bail!("the arguments are [MODEL [OLLAMA_URL OLLAMA_MODEL]]"),
    };
    // It starts with a number of its own, so that Ollama remembers nothing of an earlier run.
    let days = (1..=55).map(|day| format!("On day {day} the keeper climbed the tower and counted the passing ships. "));
    let prompt = format!("Log {}. {}Retell this log as a long story.", getrandom::u32()?, days.collect::<String>());

    row("what", "measured", "target");
    let ours = embedded(words.first().cloned(), &prompt).await?;
    let Some((url, model)) = ollama else { return Ok(()) };
    // Ollama gives no time for a reply of one token.
    ask_ollama(url, model, GREETING, 4).await?;
    let theirs = ask_ollama(url, model, &prompt, REPLY_TOKENS).await?;
    theirs.show("Ollama");
    for (((phase, _, ours), (_, _, theirs)), target) in
        ours.phases().into_iter().zip(theirs.phases()).zip(["80% or more", ""])
    {
        row(format!("embedded against Ollama: {phase}"), format!("{:.0}%", ours / theirs * 100.0), target);
    }
    Ok(())
}

/// The engine is gone when this returns, and leaves Ollama the whole machine.
async fn embedded(model: Option<String>, prompt: &str) -> Result<Timing> {
    let program = Path::new(env!("CARGO_BIN_EXE_mantisclaw"));
    let engine = Embedded::on(Engine::new(program, &std::env::vars().collect()), &Llm { model, ..Llm::default() });
    let mut messages = vec![Message::System(RULES.into()), Message::User(GREETING.into())];
    ask(&engine, &messages, 1).await?;

    messages[1] = Message::User(prompt.into());
    let (text, first, reading, writing) = ask(&engine, &messages, REPLY_TOKENS).await?;
    let timing = Timing {
        prompt_eval_count: first.input - first.cached,
        prompt_eval_duration: reading.as_nanos(),
        // The first token comes of reading the prompt.
        eval_count: first.output - 1,
        eval_duration: writing.as_nanos(),
    };
    timing.show("embedded");

    messages.extend([Message::Assistant(Reply { text, ..Reply::default() }), Message::User("Now in brief.".into())]);
    let (_, later, wait, _) = ask(&engine, &messages, 1).await?;
    let measured = format!("{} read in {}", later.input - later.cached, millis(wait));
    let target = format!("at most its {} new tokens", later.input - first.input);
    row(format!("embedded: a later round, {} tokens", later.input), measured, target);
    ensure!(later.cached >= first.input, "the later round read old tokens again");
    Ok(timing)
}

/// With the time until the first token, and the time after it.
async fn ask(engine: &Embedded, messages: &[Message], tokens: usize) -> Result<(String, Tally, Duration, Duration)> {
    let request = Request { messages: messages.into(), max_tokens: Some(tokens), ..Request::default() };
    let (start, first) = (Instant::now(), OnceLock::new());
    let (text, tally) = engine.generate(&request, &|_| _ = first.set(Instant::now())).await?;
    let first = *first.get_or_init(Instant::now);
    Ok((text, tally, first - start, first.elapsed()))
}

async fn ask_ollama(url: &str, model: &str, prompt: &str, tokens: usize) -> Result<Timing> {
    let body = json!({
        "model": model, "stream": false, "options": { "temperature": 0, "num_predict": tokens, "num_ctx": 2048 },
        "messages": [{ "role": "system", "content": RULES }, { "role": "user", "content": prompt }],
    });
    let request = reqwest::Client::new().post(format!("{}/api/chat", url.trim_end_matches('/'))).json(&body);
    let response = request.send().await?;
    ensure!(response.status().is_success(), "Ollama answered {}", response.text().await?);
    Ok(response.json().await?)
}
