//! The HTTP face: commands in, answers and events out.

mod client;
mod connection;
mod events;
mod fleet;
mod front;
mod guard;
mod hooks;
mod listen;
pub mod mcp;
mod openai;
mod openapi;
mod pages;
mod passage;
mod rest;
mod route;
mod shared;
mod signin;
mod site;
mod throttle;
mod voice;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn_with_state, map_request};

use self::guard::Guard;
use crate::agent::Agent;
use crate::home::Home;

const BODY_BYTES: usize = 25_000_000;

#[derive(Clone)]
pub struct Server {
    guard: Arc<Guard>,
    router: Router,
}

impl Server {
    /// `door_key` lets in this machine's commands, beside the owner's token.
    pub fn new(agent: Arc<Agent>, home: Home, door_key: String) -> Self {
        let guard = Arc::new(Guard::new(agent, home, door_key));
        let members = route::mount(openapi::guarded())
            .merge(pages::router())
            .route_service("/mcp", mcp::over_http())
            .route_layer(from_fn_with_state(guard.clone(), fleet::forward))
            .route_layer(from_fn_with_state(guard.clone(), guard::admit));
        let anyones = route::mount(openapi::open()).merge(signin::routes()).with_state(guard.clone());
        let router = members
            .merge(anyones)
            .merge(pages::public())
            .layer(DefaultBodyLimit::max(BODY_BYTES))
            .layer(from_fn_with_state(guard.clone(), front::receive));
        Self { guard, router: Router::new().fallback_service(router).layer(map_request(fleet::address)) }
    }
}
