//! Commands as plain routes. Each answers what its command prints with `--json`.

use axum::Json;
use axum::extract::{Path, Query};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::route::Route;
use crate::protocol::command::{AgendaCommand, Command, Span, ToolCommand};
use crate::protocol::conversation::ConversationCommand;
use crate::protocol::dispatcher::Client;
use crate::protocol::memory::{MemoryCommand, USUAL_HITS};
use crate::protocol::view::{Failure, Response, Why};
use crate::protocol::workflow::{self, WorkflowCommand};

/// A handler that dispatches a command, and answers with the data of one kind of `Response`, whose type the
/// description then has from the compiler.
macro_rules! answer {
    (|$($input:ident: $kind:ty),*| $command:expr => $response:pat => $data:expr) => {
        async |agent: Client $(, $input: $kind)*| match agent.dispatch($command).await? {
            $response => Ok(Json($data)),
            _ => Err(Failure::new("the command gave another kind of answer")),
        }
    };
    (|$($input:ident: $kind:ty),*| $command:expr => Done) => {
        answer!(|$($input: $kind),*| $command => Response::Done { message } => Done { message })
    };
    (|$($input:ident: $kind:ty),*| $command:expr => $variant:ident) => {
        answer!(|$($input: $kind),*| $command => Response::$variant(data) => data)
    };
    ($command:expr => $variant:ident) => {
        answer!(| | $command => $variant)
    };
}
pub(super) use answer;

const PAGE: u32 = 50;
const LONGEST_PAGE: u32 = 10_000;

#[derive(Deserialize, JsonSchema)]
pub struct Id {
    pub id: i64,
}

#[derive(Deserialize, JsonSchema)]
pub struct Name {
    pub name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Of {
    /// An agenda's name.
    agenda: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Page {
    /// How many: 50 unless given, and 10,000 at most.
    limit: Option<u32>,
}

impl Page {
    pub fn size(&self) -> Result<u32, Failure> {
        let size = Some(self.limit.unwrap_or(PAGE)).filter(|size| *size <= LONGEST_PAGE);
        size.ok_or_else(|| Failure::wrong_call(format!("`limit` may be {LONGEST_PAGE} at most")))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Undo {
    /// Even if a file was edited since.
    #[serde(default)]
    force: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Start {
    /// Rehearse: reads are real, effects are only shown.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Approve {
    #[serde(default, rename = "for")]
    span: Span,
}

#[derive(Deserialize, JsonSchema)]
pub struct Words {
    pub text: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Done {
    pub message: String,
}

#[derive(Deserialize, JsonSchema)]
struct Title {
    title: String,
}

#[derive(Deserialize, JsonSchema)]
struct Branch {
    /// The last turn to keep; all of them unless given.
    turn: Option<i64>,
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// Plain words.
    q: String,
    /// How many hits: 10 unless given, and 1,000 at most.
    k: Option<usize>,
    /// Search past conversations and runs instead of the workspace.
    #[serde(default)]
    chats: bool,
}

pub fn routes() -> Vec<Route> {
    [agent(), runs(), approvals(), workflows(), conversations()].into_iter().flatten().collect()
}

fn agent() -> Vec<Route> {
    let status = answer!(Command::Status => Status);
    let soul = answer!(|of: Query<Of>| Command::Soul { agenda: of.0.agenda } => Soul);
    let tools = answer!(Command::Tool(ToolCommand::List) => Tools);
    let messages = answer!(|page: Query<Page>| Command::Messages { limit: page.size()? } => Messages);
    let agendas = answer!(Command::Agenda(AgendaCommand::List) => Agendas);
    let start = answer!(|path: Path<Name>, how: Query<Start>|
        Command::Agenda(AgendaCommand::Run { name: path.0.name, dry_run: how.dry_run }) => Ran);
    let search = answer!(|by: Query<Search>|
        Command::Memory(MemoryCommand::Search { k: by.k.unwrap_or(USUAL_HITS), chats: by.chats, text: by.0.q }) => Hits);
    vec![
        Route::get("/api/status", "Health, problems and the state of each agenda", status),
        Route::get("/api/soul", "The identity that an agenda's runs get, or the owner's chat", soul),
        Route::get("/api/tools", "Every tool, with its group and level", tools),
        Route::get("/api/messages", "What the agent has told you, newest first", messages),
        Route::get("/api/memory/search", "Passages of long-term memory, best first", search),
        Route::get("/api/agendas", "Each agenda's state, next wake and forecast cost", agendas),
        Route::post("/api/agendas/{name}/run", "Run an agenda now, and wait for it", start),
        Route::post("/api/command", "Any command, as the command line sends it", command),
    ]
}

fn runs() -> Vec<Route> {
    let list = answer!(|of: Query<Of>, page: Query<Page>|
        Command::Runs { agenda: of.0.agenda, limit: Some(page.size()?) } => Runs);
    let one = answer!(|run: Path<Id>| Command::Why { run: run.id } => Why);
    let cancel = answer!(|run: Path<Id>| Command::Cancel { run: run.id } => Done);
    vec![
        Route::get("/api/runs", "Past and present runs, newest first", list),
        Route::get("/api/runs/{id}", "One run: why it woke, its steps, diffs and cost", one),
        Route::post("/api/runs/{id}/cancel", "Stop a run", cancel),
        Route::post("/api/runs/{id}/undo", "Restore every file that a run changed", undo),
    ]
}

fn approvals() -> Vec<Route> {
    let list = answer!(Command::Approvals => Approvals);
    let approve =
        answer!(|asked: Path<Id>, how: Query<Approve>| Command::Approve { id: asked.id, span: how.span } => Done);
    let deny = answer!(|asked: Path<Id>| Command::Deny { id: asked.id } => Done);
    let reply =
        answer!(|asked: Path<Id>, words: Json<Words>| Command::Answer { id: asked.id, text: words.0.text } => Done);
    let grants = answer!(Command::Grants => Grants);
    let revoke = answer!(|grant: Path<Id>| Command::Revoke { id: grant.id } => Done);
    vec![
        Route::get("/api/approvals", "The calls and questions that wait for you", list),
        Route::post("/api/approvals/{id}/approve", "Let a waiting call go ahead", approve),
        Route::post("/api/approvals/{id}/deny", "Refuse a waiting call or question", deny),
        Route::post("/api/approvals/{id}/answer", "Answer a question that a run asked", reply),
        Route::get("/api/grants", "The lasting permissions that you gave", grants),
        Route::delete("/api/grants/{id}", "Withdraw a lasting permission", revoke),
    ]
}

fn workflows() -> Vec<Route> {
    let list = answer!(Command::Workflow(WorkflowCommand::List) => Workflows);
    let start = answer!(|path: Path<Name>, start: Json<workflow::Start>|
        Command::Workflow(WorkflowCommand::Run { name: path.0.name, start: start.0 })
        => Response::Flowed(flow) | Response::Flow(flow) => flow);
    let show = answer!(|run: Path<Id>| Command::Workflow(WorkflowCommand::Show { run: run.id }) => Flow);
    vec![
        Route::get("/api/workflows", "Every workflow, with its status, its first fault and its latest runs", list),
        Route::post("/api/workflows/{name}/run", "Run a workflow, and wait for it unless `detach` is true", start),
        Route::get("/api/runs/{id}/workflow", "A workflow's run: each step's status, input, output and cost", show),
    ]
}

fn conversations() -> Vec<Route> {
    use Command::Conversation as Talk;
    use ConversationCommand as Do;
    let list = answer!(|page: Query<Page>| Talk(Do::List { limit: page.size()? }) => Conversations);
    let show = answer!(|talk: Path<Id>, page: Query<Page>|
        Talk(Do::Show { id: talk.id, limit: Some(page.size()?) }) => Transcript);
    let rename =
        answer!(|talk: Path<Id>, new: Json<Title>| Talk(Do::Rename { id: talk.id, title: new.0.title }) => Done);
    let delete = answer!(|talk: Path<Id>| Talk(Do::Delete { id: talk.id }) => Done);
    let branch =
        answer!(|talk: Path<Id>, at: Query<Branch>| Talk(Do::Branch { id: talk.id, turn: at.turn }) => Transcript);
    let compact = answer!(|talk: Path<Id>| Talk(Do::Compact { id: talk.id }) => Done);
    vec![
        Route::get("/api/conversations", "The stored conversations, latest first", list),
        Route::get("/api/conversations/{id}", "A conversation's latest turns, with their receipts", show),
        Route::patch("/api/conversations/{id}", "Rename a conversation", rename),
        Route::delete("/api/conversations/{id}", "Delete a conversation", delete),
        Route::post("/api/conversations/{id}/branch", "Copy a conversation, to go on differently", branch),
        Route::post("/api/conversations/{id}/compact", "Have the model sum up the earlier turns", compact),
    ]
}

/// An undo is a run, but one that was refused must not look like a success.
async fn undo(agent: Client, run: Path<Id>, how: Query<Undo>) -> Result<Json<Box<Why>>, Failure> {
    match agent.dispatch(Command::Undo { run: run.id, force: how.force }).await? {
        Response::Answered(undo) if undo.run.outcome.is_success() => Ok(Json(undo)),
        refused => Err(Failure::new(refused.into_data()["summary"].as_str().unwrap_or_default())),
    }
}

async fn command(agent: Client, Json(command): Json<Value>) -> Result<Json<Value>, Failure> {
    let command = serde_path_to_error::deserialize(command).map_err(|error| Failure::wrong_call(error.to_string()))?;
    Ok(Json(json!(agent.dispatch(command).await?)))
}
