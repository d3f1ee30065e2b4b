//! `data/voice_config.json`: who the voice assistant is.

use crate::home::{Home, files};
use crate::protocol::Problem;
use crate::protocol::text::preview;
use crate::protocol::view::Failure;
use crate::protocol::voice::{Change, Persona};

pub const FILE: &str = "data/voice_config.json";
const NAME_CHARS: usize = 60;
const PERSONALITY_CHARS: usize = 500;

/// Until it is told otherwise, it has the agent's name.
pub fn usual(agent: &str) -> Persona {
    Persona { name: agent.into(), ..Persona::default() }
}

pub fn load(home: &Home, agent: &str) -> Result<Persona, Problem> {
    let text = files::read_text(&home.root().join(FILE)).map_err(|(line, cause)| Problem::new(FILE, line, cause))?;
    parse(&text.unwrap_or_default(), agent)
}

/// A file that cannot be read is left as it is.
pub fn change(home: &Home, agent: &str, change: &Change) -> Result<Persona, Failure> {
    apply(usual(agent), change).map_err(Failure::wrong_call)?;
    let edit = |text: &str| {
        let persona = apply(parse(text, agent).map_err(|problem| problem.to_string())?, change)?;
        Ok(format!("{:#}\n", serde_json::json!(persona)))
    };
    let (_, saved) = files::swap(&home.root().join(FILE), edit).map_err(Failure::new)?;
    parse(&saved, agent).map_err(Failure::new)
}

fn parse(text: &str, agent: &str) -> Result<Persona, Problem> {
    if text.trim().is_empty() {
        return Ok(usual(agent));
    }
    let problem = |line, cause: String| Problem::new(FILE, line, format!("{cause}. Mend the file, or delete it."));
    let written = json5::from_str(text)
        .map_err(|error| problem(error.position().map(|position| position.line + 1), error.to_string()))?;
    apply(usual(agent), &written).map_err(|cause| problem(None, cause))
}

fn apply(old: Persona, change: &Change) -> Result<Persona, String> {
    let line = |key: &str, text: &Option<String>, most: usize| match text {
        Some(text) if text.trim().chars().count() > most => Err(format!("{key} may have {most} characters at most")),
        text => Ok(text.as_deref().map(|text| preview(text, most))),
    };
    let name = line("name", &change.name, NAME_CHARS)?;
    if name.as_deref() == Some("") {
        return Err("name must not be empty".into());
    }
    Ok(Persona {
        name: name.unwrap_or(old.name),
        voice_type: change.voice_type.unwrap_or(old.voice_type),
        personality: line("personality", &change.personality, PERSONALITY_CHARS)?.unwrap_or(old.personality),
        speech_speed: change.speech_speed.unwrap_or(old.speech_speed),
    })
}
