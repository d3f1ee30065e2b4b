//! The hub's routes, and every other route once more for each of its agents, under `/agents/NAME`.

use std::sync::Arc;

use async_trait::async_trait;
use axum::Json;
use axum::extract::{Path, Query, Request, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use schemars::JsonSchema;
use serde::Deserialize;

use super::front::Refusal;
use super::guard::Guard;
use super::rest::{Done, Id, Page};
use super::route::{JSON, Route};
use crate::protocol::command::Command;
use crate::protocol::dispatcher::{Actor, Answer, Client, Dispatcher, Events};
use crate::protocol::fleet::{FleetCommand, FleetView};
use crate::protocol::view::{self, Failure};

/// The agent that a request is for, if that is not the hub's own.
#[derive(Clone)]
pub struct Addressee(pub String);

/// Before routing: takes `/agents/NAME` off the path.
pub async fn address(mut request: Request) -> Request {
    let whole = request.uri().path_and_query().map_or("", |whole| whole.as_str());
    if let Some(rest) = whole.strip_prefix("/agents/") {
        let (name, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if let Ok(uri) = format!("/{}", rest.strip_prefix('/').unwrap_or(rest)).parse() {
            let addressee = Addressee(name.into());
            request.extensions_mut().insert(addressee);
            *request.uri_mut() = uri;
        }
    }
    request
}

/// Inside the guard, so that no stranger learns a name.
pub async fn forward(State(guard): State<Arc<Guard>>, mut request: Request, next: Next) -> Result<Response, Refusal> {
    if let Some(Addressee(name)) = request.extensions().get().cloned()
        && let Some(client) = request.extensions_mut().get_mut::<Client>()
    {
        let member = guard.agent.fleet().and_then(|fleet| fleet.reach(&name));
        let member = member.map_err(|failure| (StatusCode::NOT_FOUND, failure.error))?;
        let card = Redirect::to(&format!("/fleet?find={name}"));
        client.dispatcher = Arc::new(Through { hub: client.dispatcher.clone(), name, member });
        let is_visit = request.method() == Method::GET && names(request.headers(), ACCEPT, "text/html");
        let response = next.run(request).await;
        // An agent that is away cannot even frame a page. Its card says why.
        let is_bare = response.status() == StatusCode::CONFLICT && names(response.headers(), CONTENT_TYPE, JSON);
        return Ok(if is_visit && is_bare { card.into_response() } else { response });
    }
    Ok(next.run(request).await)
}

fn names(headers: &HeaderMap, header: HeaderName, media: &str) -> bool {
    headers.get(header).and_then(|value| value.to_str().ok()).is_some_and(|value| value.contains(media))
}

/// Commands pass the hub's dispatcher, which checks and records them as it does its own.
struct Through {
    hub: Arc<dyn Dispatcher>,
    name: String,
    member: Arc<dyn Dispatcher>,
}

#[async_trait]
impl Dispatcher for Through {
    async fn carry_out(self: Arc<Self>, actor: &Actor, command: Command) -> Answer {
        self.hub.clone().carry_out(actor, command.to(&self.name)).await
    }

    fn listen(&self, after: Option<u64>) -> Events {
        self.member.listen(after)
    }
}

pub async fn ask(hub: &Client, command: FleetCommand) -> Result<FleetView, Failure> {
    match hub.dispatch(Command::Fleet(command)).await? {
        view::Response::Fleet(view) => Ok(*view),
        _ => Err(Failure::new("the command gave another kind of answer")),
    }
}

/// The value in one kind of `FleetView`.
macro_rules! fleet {
    ($hub:expr, $command:expr => $kind:ident) => {
        match crate::server::fleet::ask(&$hub, $command).await? {
            crate::protocol::fleet::FleetView::$kind(value) => value,
            _ => unreachable!("a command has one kind of answer"),
        }
    };
}
pub(super) use fleet;

#[derive(Deserialize, JsonSchema)]
struct NewTask {
    /// `@name` or `@all` picks the agents; with none, the hub answers.
    text: String,
    /// Answer at once, without the results.
    #[serde(default)]
    detach: bool,
}

pub fn routes() -> Vec<Route> {
    use FleetCommand as Do;
    type Data<T> = Result<Json<T>, Failure>;
    let list = async |hub: Client| -> Data<_> { Ok(Json(fleet!(hub, Do::List => Cards))) };
    let agendas = async |hub: Client| -> Data<_> { Ok(Json(fleet!(hub, Do::Agendas => Agendas))) };
    let tasks = async |hub: Client, page: Query<Page>| -> Data<_> {
        Ok(Json(fleet!(hub, Do::Tasks { limit: page.size()?, before: None } => Tasks)))
    };
    let give = async |hub: Client, Json(NewTask { text, detach }): Json<NewTask>| -> Data<_> {
        Ok(Json(fleet!(hub, Do::Task { text, detach } => Dispatched)))
    };
    let show =
        async |hub: Client, task: Path<Id>| -> Data<_> { Ok(Json(fleet!(hub, Do::Show { id: task.id } => Task))) };
    let cancel = async |hub: Client, task: Path<Id>| -> Data<_> {
        let said = hub.dispatch(Command::Fleet(Do::Cancel { id: task.id })).await?.into_data();
        Ok(Json(Done { message: said["message"].as_str().unwrap_or_default().into() }))
    };
    vec![
        Route::get("/api/fleet", "Each agent's card. Under /agents/NAME, the other routes serve that agent", list),
        Route::get("/api/fleet/agendas", "The agendas of all agents", agendas),
        Route::get("/api/fleet/tasks", "Past and present tasks, newest first", tasks),
        Route::post("/api/fleet/tasks", "Give a task to the agents that it mentions", give),
        Route::get("/api/fleet/tasks/{id}", "One task, with every answer", show),
        Route::post("/api/fleet/tasks/{id}/cancel", "Stop a task at all its agents", cancel),
    ]
}
