//! Server-sent events: the whole feed, and one chat message's run.

use std::pin::pin;
use std::sync::Arc;

use axum::Json;
use axum::extract::Query;
use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::mpsc;

use super::guard::header;
use super::route::{EVENTS, JSON, Route};
use crate::protocol::command::Command;
use crate::protocol::conversation::{Chat, Chatted};
use crate::protocol::dispatcher::Client;
use crate::protocol::event::Event;
use crate::protocol::run::Outcome;
use crate::protocol::view::{self, Failure, RunView};

pub fn routes() -> Vec<Route> {
    let feed = Route::get("/api/events", "What happens, as it happens; `Last-Event-ID` resumes it", feed);
    let chat = Route::post("/api/chat", "Say something, and get the reply or the run's events", chat);
    let routes = [feed, chat.with(|it| it.gives::<Chatted>("200", JSON))];
    routes.map(|route| route.with(|it| it.gives::<Event>("200", EVENTS))).into()
}

/// Kept alive by a comment every 15 seconds, and marked so that proxies neither hold it back nor compress it.
pub fn respond(events: impl Stream<Item = Result<sse::Event, axum::Error>> + Send + 'static) -> Response {
    let headers = [("cache-control", "no-store, no-transform"), ("x-accel-buffering", "no")];
    (headers, Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}

fn frame((id, event): (u64, Arc<Event>)) -> Result<sse::Event, axum::Error> {
    sse::Event::default().id(id.to_string()).event(event.name()).json_data(event.data())
}

#[derive(Deserialize, JsonSchema)]
struct Resume {
    /// An event's id, for a first connection, on which a browser cannot send `Last-Event-ID`.
    after: Option<u64>,
}

async fn feed(agent: Client, resume: Query<Resume>, headers: HeaderMap) -> Response {
    // An id that is none of ours is a lost one, which gets a `reset`.
    let last = header(&headers, "last-event-id").filter(|id| !id.is_empty()).map(|id| id.parse().unwrap_or(0));
    respond(agent.events(last.or(resume.after)).map(frame))
}

pub async fn say(agent: &Client, chat: Chat) -> Result<Chatted, Failure> {
    match agent.dispatch(Command::Chat(chat)).await? {
        view::Response::Chatted(chatted) => Ok(*chatted),
        _ => Err(Failure::new("the command gave another kind of answer")),
    }
}

async fn chat(agent: Client, headers: HeaderMap, Json(chat): Json<Chat>) -> Result<Response, Failure> {
    if !(chat.wait && header(&headers, ACCEPT).is_some_and(|accepted| accepted.contains(EVENTS))) {
        return Ok(Json(say(&agent, chat).await?).into_response());
    }
    // Listening first, so that the run's first events are not missed.
    let events = agent.events(None);
    let started = say(&agent, Chat { wait: false, ..chat }).await?;
    // A slow reader would fall out of the shared ring. This queue holds one run's events at most.
    let (queue, mut queued) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        tokio::select! {
            () = follow(&agent, &started, events, |event| _ = queue.send(event)) => {}
            () = queue.closed() => {}
        }
    });
    Ok(respond(stream::poll_fn(move |cx| queued.poll_recv(cx)).map(frame)))
}

/// Until the run has finished or waits.
async fn follow(
    agent: &Client,
    started: &Chatted,
    events: impl Stream<Item = (u64, Arc<Event>)>,
    send: impl Fn((u64, Arc<Event>)),
) {
    let mut events = pin!(events);
    while let Some((id, event)) = events.next().await {
        if *event == (Event::Reset {}) {
            send((id, event));
            if let Some(ending) = ending(agent, started).await {
                return send((id, ending.into()));
            }
        } else if event.run() == Some(started.run) {
            let last = matches!(*event, Event::RunFinished { .. } | Event::RunWaiting { .. });
            send((id, event));
            if last {
                return;
            }
        }
    }
}

/// From the journal, in case the event itself was lost.
async fn ending(agent: &Client, &Chatted { run, conversation, .. }: &Chatted) -> Option<Event> {
    let view::Response::Why(why) = agent.dispatch(Command::Why { run }).await.ok()? else { return None };
    let RunView { agenda, outcome, summary, tokens, .. } = why.run;
    match outcome {
        Outcome::Running => None,
        Outcome::Waiting => Some(Event::RunWaiting { run, reason: summary }),
        _ => Some(Event::RunFinished { run, agenda, outcome, summary, tokens, conversation }),
    }
}
