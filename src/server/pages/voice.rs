//! The voice assistant's panel: the latest that was said, and its settings.

use askama::Template;

use super::filters;
use super::frame::{Part, Visit};
use crate::protocol::command::Command;
use crate::protocol::view::{Failure, Response};
use crate::protocol::voice::{History, Persona, Speed, VoiceCommand, VoiceType, VoiceView};

#[derive(Template)]
#[template(path = "panels/voice.html")]
struct Panel {
    persona: Result<Persona, Failure>,
    history: History,
}

pub async fn panel(visit: Visit) -> Part {
    let persona = visit.agent.dispatch(Command::Voice(VoiceCommand::Persona)).await.map(|answer| match answer {
        Response::Voice(VoiceView::Persona(persona)) => persona,
        _ => unreachable!("a command has one kind of answer"),
    });
    let VoiceView::History(history) = ask!(visit.agent, Command::Voice(VoiceCommand::History { limit: 1 }) => Voice)
    else {
        unreachable!("a command has one kind of answer")
    };
    visit.render(&Panel { persona, history })
}
