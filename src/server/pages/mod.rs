//! The dashboard: pages and panels rendered from what commands answer.

/// The value in one kind of answer.
macro_rules! ask {
    ($agent:expr, $command:expr => $kind:ident) => {
        match $agent.dispatch($command).await? {
            crate::protocol::view::Response::$kind(value) => value,
            _ => unreachable!("a command has one kind of answer"),
        }
    };
}

/// The value in the answer to a `DeskCommand`, which has the command's name.
macro_rules! desk {
    ($agent:expr, $name:ident $($fields:tt)?) => {{
        use crate::protocol::desk::{DeskCommand, DeskView};
        match *ask!($agent, crate::protocol::command::Command::Desk(DeskCommand::$name $($fields)?) => Desk) {
            DeskView::$name(value) => value,
            _ => unreachable!("a command has one kind of answer"),
        }
    }};
}

mod assets;
mod chart;
mod chat;
mod diagram;
mod filters;
mod fleet;
mod frame;
mod inspect;
mod memory;
mod panels;
mod people;
mod plugins;
mod prose;
mod shared;
mod voice;
mod work;
mod workflows;

use axum::Router;
use axum::routing::{get, post};

pub use self::assets::public;

/// Everything here is behind the guard.
pub fn router() -> Router {
    fleet::router()
        .route("/", get(frame::page(chat::conversation)))
        .route("/agendas", get(frame::page(work::agendas)))
        .route("/runs", get(frame::page(work::runs)))
        .route("/run", get(frame::page(work::run)))
        .route("/workflows", get(frame::page(workflows::list)))
        .route("/workflow", get(frame::page(workflows::editor)))
        .route("/flow", get(frame::page(workflows::flow)))
        .route("/inbox", get(frame::page(work::inbox)))
        .route("/usage", get(frame::page(chart::usage)))
        .route("/memory", get(frame::page(memory::search)))
        .route("/fleet/keys", get(frame::page(shared::keys)))
        .route("/fleet/knowledge", get(frame::page(shared::knowledge)))
        .route("/identity", get(frame::page(inspect::identity)))
        .route("/soul", get(frame::page(inspect::soul)))
        .route("/prompts", get(frame::page(inspect::prompts)))
        .route("/log", get(frame::page(inspect::log)))
        .route("/file", get(frame::page(inspect::file)))
        .route("/people", get(frame::page(people::people)))
        .route("/keys", get(frame::page(people::keys)))
        .route("/audit", get(frame::page(people::audit)))
        .route("/audit.csv", get(people::export))
        .route("/plugins", get(frame::page(plugins::plugins)))
        .route("/registries", get(frame::page(plugins::registries)))
        .route("/panel/issue", post(people::issue))
        .route("/panel/plugin", post(plugins::add))
        .route("/panel/listings", post(plugins::search))
        .route("/picture", get(work::picture))
        .route("/panel/pulse", get(panels::pulse))
        .route("/panel/chats", get(panels::chats))
        .route("/panel/embedding", get(memory::embedding))
        .route("/panel/models", get(panels::models))
        .route("/panel/tools", get(panels::tools))
        .route("/panel/skills", get(panels::skills))
        .route("/panel/project", get(panels::project))
        .route("/panel/workpapers", get(panels::workpapers))
        .route("/panel/folder", get(panels::folder))
        .route("/panel/voice", get(voice::panel))
        .route("/panel/prose", post(chat::prose))
        .route("/panel/workflow/validate", post(workflows::validate))
        .route("/panel/workflow/save", post(workflows::save))
        .route("/panel/save", post(inspect::save))
}
