//! Hands a handler who asks, and of which agent.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;

use super::front::Refusal;
use crate::protocol::dispatcher::Client;

/// The guard puts it among the request's extensions. A layer inside the guard may exchange its dispatcher, and every
/// route and page then serves that agent.
impl<S: Sync> FromRequestParts<S> for Client {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Refusal> {
        request.extensions.get().cloned().ok_or((StatusCode::UNAUTHORIZED, "nobody is signed in".into()))
    }
}
