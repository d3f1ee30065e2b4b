//! The hub's overview: cards, tasks, agendas, permissions and templates.

use askama::Template;
use axum::Router;
use axum::extract::Query;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;
use serde_json::json;

use super::filters;
use super::frame::{self, Page, Visit};
use crate::protocol::desk::Slice;
use crate::protocol::dispatcher::Client;
use crate::protocol::fleet::{
    AgentAgendas, Board, Delegation, Deleted, FleetCommand, Life, Listed, Permission, Task, TemplateCommand,
};
use crate::protocol::models::money;
use crate::protocol::view::{AgendaView, Failure};
use crate::server::fleet::fleet;

const ROWS: u32 = 50;
const LATEST: u32 = 3;

pub fn router() -> Router {
    Router::new()
        .route("/fleet", get(frame::page(overview)))
        .route("/fleet/tasks", get(frame::page(tasks)))
        .route("/fleet/task", get(frame::page(task)))
        .route("/fleet/agendas", get(frame::page(agendas)))
        .route("/fleet/permissions", get(frame::page(permissions)))
        .route("/fleet/templates", get(frame::page(templates)))
        .route("/fleet/template.json", get(export))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wanted {
    find: String,
    skip: usize,
    before: Option<i64>,
    id: i64,
    name: String,
}

/// For a button's `data-command`.
fn on(verb: &str, name: &str) -> String {
    json!({ "fleet": { verb: { "name": name } } }).to_string()
}

/// The names of all agents. No card is made, since all are skipped.
async fn names(visit: &Visit) -> Result<Vec<String>, Failure> {
    let board = fleet!(visit.agent, FleetCommand::Board { find: String::new(), skip: usize::MAX } => Board);
    Ok(board.states.into_iter().map(|(name, _)| name).collect())
}

#[derive(Template)]
#[template(path = "fleet/overview.html")]
struct Overview {
    find: String,
    board: Board,
    tasks: Vec<Task>,
    templates: Vec<Listed>,
    deleted: Vec<Deleted>,
}

impl Overview {
    fn running(&self) -> usize {
        self.board.states.iter().filter(|(_, state)| *state == Life::Running).count()
    }
}

async fn overview(visit: Visit, Wanted { find, skip, .. }: Wanted) -> Result<Page, Failure> {
    let page = Overview {
        board: fleet!(visit.agent, FleetCommand::Board { find: find.clone(), skip } => Board),
        tasks: fleet!(visit.agent, FleetCommand::Tasks { limit: LATEST, before: None } => Tasks),
        templates: fleet!(visit.agent, FleetCommand::Template(TemplateCommand::List) => Templates),
        deleted: fleet!(visit.agent, FleetCommand::Deleted => Deleted),
        find,
    };
    visit.page("Fleet", &page)
}

#[derive(Template)]
#[template(path = "fleet/tasks.html")]
struct Tasks {
    tasks: Vec<Task>,
    older: Option<i64>,
}

async fn tasks(visit: Visit, Wanted { before, .. }: Wanted) -> Result<Page, Failure> {
    let tasks = fleet!(visit.agent, FleetCommand::Tasks { limit: ROWS, before } => Tasks);
    visit.page("Tasks", &Tasks { older: tasks.get(ROWS as usize - 1).map(|task| task.id), tasks })
}

#[derive(Template)]
#[template(path = "fleet/task.html")]
struct OneTask {
    task: Task,
}

async fn task(visit: Visit, Wanted { id, .. }: Wanted) -> Result<Page, Failure> {
    visit.page(format!("Task {id}"), &OneTask { task: fleet!(visit.agent, FleetCommand::Show { id } => Task) })
}

#[derive(Template)]
#[template(path = "fleet/agendas.html")]
struct Agendas {
    find: String,
    rows: Slice<(String, AgendaView)>,
    problems: Vec<String>,
}

async fn agendas(visit: Visit, Wanted { find, skip, .. }: Wanted) -> Result<Page, Failure> {
    let (mut rows, mut problems, wanted) = (Vec::new(), Vec::new(), find.trim().to_lowercase());
    for AgentAgendas { agent, agendas, problem } in fleet!(visit.agent, FleetCommand::Agendas => Agendas) {
        let fits = |it: &AgendaView| format!("{agent} {} {}", it.name, it.state).to_lowercase().contains(&wanted);
        rows.extend(agendas.into_iter().filter(fits).map(|agenda| (agent.clone(), agenda)));
        problems.extend(problem);
    }
    visit.page("All agendas", &Agendas { find, rows: Slice::of(rows, skip, ROWS as usize), problems })
}

#[derive(Template)]
#[template(path = "fleet/permissions.html")]
struct Permissions {
    names: Vec<String>,
    permissions: Vec<Permission>,
    history: Vec<Delegation>,
}

async fn permissions(visit: Visit, _: Wanted) -> Result<Page, Failure> {
    let page = Permissions {
        names: names(&visit).await?,
        permissions: fleet!(visit.agent, FleetCommand::Permissions => Permissions),
        history: fleet!(visit.agent, FleetCommand::Delegations { limit: ROWS } => Delegations),
    };
    visit.page("Delegation", &page)
}

#[derive(Template)]
#[template(path = "fleet/templates.html")]
struct Templates {
    names: Vec<String>,
    templates: Vec<Listed>,
}

async fn templates(visit: Visit, _: Wanted) -> Result<Page, Failure> {
    let templates = fleet!(visit.agent, FleetCommand::Template(TemplateCommand::List) => Templates);
    visit.page("Templates", &Templates { names: names(&visit).await?, templates })
}

async fn export(hub: Client, Query(Wanted { name, .. }): Query<Wanted>) -> Result<Response, Failure> {
    let template = fleet!(hub, FleetCommand::Template(TemplateCommand::Export { name }) => Template);
    Ok(([(CONTENT_TYPE, "application/json")], format!("{:#}\n", json!(template))).into_response())
}
