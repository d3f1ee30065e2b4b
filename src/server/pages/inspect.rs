//! Looking inside: identity, soul, prompts, log and files.

use askama::Template;
use axum::Json;
use serde::Deserialize;
use strum::VariantArray;

use super::frame::{Page, Part, Visit};
use super::{filters, prose};
use crate::protocol::chat::Message;
use crate::protocol::command::Command;
use crate::protocol::desk::{IdentityFile, LogLevel, LogLine, Preview, Prompts, Saving, Source};
use crate::protocol::dispatcher::Role;
use crate::protocol::view::{Failure, SoulView};

#[derive(Deserialize)]
pub struct Tab {
    file: Option<IdentityFile>,
}

#[derive(Template)]
#[template(path = "pages/identity.html")]
struct Editor {
    files: &'static [IdentityFile],
    file: IdentityFile,
    source: Source,
    may_save: bool,
}

pub async fn identity(visit: Visit, Tab { file }: Tab) -> Result<Page, Failure> {
    let file = file.unwrap_or(IdentityFile::Base);
    let source = desk!(visit.agent, Identity { file });
    visit.page(
        format!("{file}.md"),
        &Editor { files: IdentityFile::VARIANTS, file, source, may_save: visit.agent.actor.role == Role::Admin },
    )
}

#[derive(Deserialize)]
pub struct Edit {
    file: IdentityFile,
    text: String,
    version: String,
}

#[derive(Template)]
#[template(path = "panels/verdict.html")]
pub struct Verdict {
    pub saving: Saving,
}

pub async fn save(visit: Visit, Json(Edit { file, text, version }): Json<Edit>) -> Part {
    let saving = desk!(visit.agent, Save { file, text, version });
    visit.render(&Verdict { saving })
}

#[derive(Deserialize)]
pub struct Whose {
    agenda: Option<String>,
}

#[derive(Template)]
#[template(path = "pages/soul.html")]
struct Soul {
    files: &'static [IdentityFile],
    agenda: String,
    names: Vec<String>,
    soul: SoulView,
}

pub async fn soul(visit: Visit, Whose { agenda }: Whose) -> Result<Page, Failure> {
    let soul = ask!(visit.agent, Command::Soul { agenda: agenda.clone() } => Soul);
    let names = desk!(visit.agent, AgendaNames);
    visit.page("Soul", &Soul { files: IdentityFile::VARIANTS, agenda: agenda.unwrap_or_default(), names, soul })
}

#[derive(Deserialize)]
pub struct Call {
    at: Option<u64>,
}

#[derive(Template)]
#[template(path = "pages/prompts.html")]
struct Inspector {
    prompts: Box<Prompts>,
}

pub async fn prompts(visit: Visit, Call { at }: Call) -> Result<Page, Failure> {
    let prompts = desk!(visit.agent, Prompts { at });
    visit.page("Prompts", &Inspector { prompts })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    find: String,
    level: LogLevel,
}

#[derive(Template)]
#[template(path = "pages/log.html")]
struct Log {
    filter: Filter,
    lines: Vec<LogLine>,
}

pub async fn log(visit: Visit, filter: Filter) -> Result<Page, Failure> {
    let lines = desk!(visit.agent, Log { find: filter.find.clone(), level: filter.level });
    visit.page("Log", &Log { filter, lines })
}

#[derive(Deserialize)]
pub struct Place {
    path: String,
    #[serde(default)]
    source: bool,
}

#[derive(Template)]
#[template(path = "pages/file.html")]
struct File<'a> {
    preview: &'a Preview,
    is_markdown: bool,
    html: Option<String>,
}

pub async fn file(visit: Visit, Place { path, source }: Place) -> Result<Page, Failure> {
    let preview = &desk!(visit.agent, Preview { path });
    let (folder, name) = preview.path.split_at(preview.path.rfind('/').map_or(0, |slash| slash + 1));
    let is_markdown = name.to_lowercase().ends_with(".md");
    let html = preview.text.as_ref().filter(|_| is_markdown && !source).map(|text| prose::render(text, folder));
    visit.page(name, &File { preview, is_markdown, html })
}
