//! Agendas, runs, and what waits for the owner.

use askama::Template;
use axum::extract;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::filters;
use super::frame::{Page, Visit};
use crate::protocol::RunId;
use crate::protocol::command::{AgendaCommand, Command, Span};
use crate::protocol::desk::{AgendaRow, DeskCommand, Request, RunList, Slice};
use crate::protocol::dispatcher::Client;
use crate::protocol::effect::Snapshot;
use crate::protocol::view::{Failure, Grant, Letter, State, Why};

const LETTERS: u32 = 30;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    find: String,
    skip: usize,
}

#[derive(Template)]
#[template(path = "pages/agendas.html")]
struct Agendas {
    find: String,
    rows: Slice<AgendaRow>,
}

pub async fn agendas(visit: Visit, Search { find, skip }: Search) -> Result<Page, Failure> {
    let rows = desk!(visit.agent, Agendas { find: find.clone(), skip });
    visit.page("Agendas", &Agendas { find, rows })
}

#[derive(Deserialize)]
pub struct Filter {
    agenda: Option<String>,
    before: Option<RunId>,
}

#[derive(Template)]
#[template(path = "pages/runs.html")]
struct Runs {
    agenda: String,
    names: Vec<String>,
    list: RunList,
    is_latest: bool,
}

pub async fn runs(visit: Visit, Filter { agenda, before }: Filter) -> Result<Page, Failure> {
    let agenda = agenda.filter(|name| !name.is_empty());
    let (list, names) = (desk!(visit.agent, Runs { agenda: agenda.clone(), before }), desk!(visit.agent, AgendaNames));
    visit.page("Runs", &Runs { agenda: agenda.unwrap_or_default(), names, list, is_latest: before.is_none() })
}

#[derive(Deserialize)]
pub struct Which {
    id: RunId,
}

#[derive(Template)]
#[template(path = "pages/run.html")]
struct Run {
    why: Box<Why>,
    requests: Vec<Request>,
}

pub async fn run(visit: Visit, Which { id }: Which) -> Result<Page, Failure> {
    let (why, requests) = (ask!(visit.agent, Command::Why { run: id } => Why), desk!(visit.agent, Requests));
    visit.page(format!("Run {id}"), &Run { why, requests })
}

pub async fn picture(agent: Client, extract::Query(content): extract::Query<Snapshot>) -> Result<Response, Failure> {
    let (media_type, bytes) = desk!(agent, Picture { content });
    Ok(([(header::CONTENT_TYPE, media_type)], bytes).into_response())
}

#[derive(Deserialize)]
pub struct Limit {
    limit: Option<u32>,
}

#[derive(Template)]
#[template(path = "pages/inbox.html")]
struct Inbox {
    requests: Vec<Request>,
    letters: Vec<Letter>,
    more: Option<u32>,
    grants: Vec<Grant>,
}

pub async fn inbox(visit: Visit, Limit { limit }: Limit) -> Result<Page, Failure> {
    let limit = limit.unwrap_or(LETTERS);
    let mut letters = ask!(visit.agent, Command::Messages { limit } => Messages);
    let more = (letters.len() == limit as usize).then(|| limit.saturating_add(LETTERS));
    let (requests, grants) = (desk!(visit.agent, Requests), ask!(visit.agent, Command::Grants => Grants));
    // The request's card says it better than the message that announced it.
    for Request { approval, .. } in &requests {
        letters.retain(|letter| letter.run != approval.run || !letter.text.contains(&approval.reason));
    }
    visit.page("Inbox", &Inbox { requests, letters, more, grants })
}
