//! A request lasts only as long as what let it in: a revoked key or an ended session also ends its open feeds.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::Response;
use futures_util::StreamExt;
use tokio::sync::watch;

use super::front::Refusal;
use super::guard::{Guard, header};
use super::route::EVENTS;
use crate::protocol::dispatcher::{Actor, Client};

pub enum Proof {
    /// The owner's. A new one closes every connection.
    Token,
    Key(String),
    Cookie(String),
}

pub struct Passage {
    pub guard: Arc<Guard>,
    pub actor: Actor,
    pub proof: Proof,
    /// From before the proof was checked.
    pub changes: watch::Receiver<()>,
}

impl Passage {
    fn holds(&self) -> bool {
        match &self.proof {
            Proof::Token => true,
            Proof::Key(key) => self.guard.agent.try_key(key).is_some_and(|key| key.revoked.is_none()),
            Proof::Cookie(cookie) => self.guard.session(cookie).is_some_and(|session| session.actor == self.actor),
        }
    }

    async fn end(mut self) {
        while self.changes.changed().await.is_ok() && self.holds() {}
    }

    pub async fn serve(self, mut request: Request, next: Next) -> Result<Response, Refusal> {
        request.extensions_mut().insert(Client { actor: self.actor.clone(), dispatcher: self.guard.agent.clone() });
        let mut end = Box::pin(self.end());
        let response = tokio::select! {
            // So that whoever ends their own access is told that it worked.
            biased;
            response = next.run(request) => response,
            () = &mut end => return Err((StatusCode::UNAUTHORIZED, "this key or session has ended".into())),
        };
        if !header(response.headers(), CONTENT_TYPE).is_some_and(|kind| kind.starts_with(EVENTS)) {
            return Ok(response);
        }
        Ok(response.map(|events| Body::from_stream(events.into_data_stream().take_until(end))))
    }
}
