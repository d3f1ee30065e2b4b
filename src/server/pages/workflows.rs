//! Workflows: the list, the editor, and a run as it goes.

use askama::Template;
use axum::Json;
use serde::Deserialize;

use super::diagram::Diagram;
use super::filters;
use super::frame::{Page, Part, Visit};
use super::inspect::Verdict;
use crate::protocol::RunId;
use crate::protocol::command::{Command, Span};
use crate::protocol::desk::Request;
use crate::protocol::view::Failure;
use crate::protocol::workflow::{Flow, Node, Sheet, Stage, Start, WorkflowCommand, WorkflowView};

/// How many steps a run's page tells of in full at once.
const TOLD: usize = 50;

#[derive(Deserialize)]
pub struct Nothing {}

#[derive(Template)]
#[template(path = "pages/workflows.html")]
struct List {
    workflows: Vec<WorkflowView>,
}

fn start(workflow: &WorkflowView) -> Command {
    let start = Start { dry_run: workflow.status == Stage::Draft, detach: true, ..Start::default() };
    Command::Workflow(WorkflowCommand::Run { name: workflow.file.clone(), start })
}

pub async fn list(visit: Visit, _: Nothing) -> Result<Page, Failure> {
    let workflows = ask!(visit.agent, Command::Workflow(WorkflowCommand::List) => Workflows);
    visit.page("Workflows", &List { workflows })
}

#[derive(Deserialize)]
pub struct Edit {
    file: String,
    #[serde(default)]
    text: String,
    #[serde(default)]
    version: String,
}

#[derive(Template)]
#[template(path = "pages/workflow.html")]
struct Editor {
    sheet: Box<Sheet>,
}

pub async fn editor(visit: Visit, Edit { file, .. }: Edit) -> Result<Page, Failure> {
    let sheet = ask!(visit.agent, Command::Workflow(WorkflowCommand::Open { file }) => Sheet);
    visit.page(sheet.file.clone(), &Editor { sheet })
}

#[derive(Template)]
#[template(path = "panels/outline.html")]
struct Outline {
    sheet: Box<Sheet>,
}

pub async fn validate(visit: Visit, Json(Edit { file, text, .. }): Json<Edit>) -> Part {
    let sheet = ask!(visit.agent, Command::Workflow(WorkflowCommand::Validate { file, text }) => Sheet);
    visit.render(&Outline { sheet })
}

pub async fn save(visit: Visit, Json(Edit { file, text, version }): Json<Edit>) -> Part {
    let saving = ask!(visit.agent, Command::Workflow(WorkflowCommand::Save { file, text, version }) => Saved);
    visit.render(&Verdict { saving })
}

#[derive(Deserialize)]
pub struct Which {
    id: RunId,
    #[serde(default)]
    skip: usize,
}

#[derive(Template)]
#[template(path = "pages/flow.html")]
struct Live<'a> {
    flow: &'a Flow,
    skip: usize,
    told: Vec<(usize, &'a Node)>,
    requests: Vec<Request>,
}

pub async fn flow(visit: Visit, Which { id, skip }: Which) -> Result<Page, Failure> {
    let flow = &ask!(visit.agent, Command::Workflow(WorkflowCommand::Show { run: id }) => Flow);
    let mut requests = desk!(visit.agent, Requests);
    requests.retain(|request| request.approval.run == flow.root);
    let told = flow.steps.iter().enumerate().skip(skip).take(TOLD).collect();
    visit.page(format!("{}, run {}", flow.workflow, flow.run), &Live { flow, skip, told, requests })
}
