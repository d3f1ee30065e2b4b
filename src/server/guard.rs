//! Who gets in: the holder of a token, or a browser that has signed in.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, AsHeaderName};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;

use super::front::{Refusal, is_api};
use super::signin;
use super::throttle::Throttle;
use crate::agent::Agent;
use crate::home::{Config, Home};
use crate::protocol::dispatcher::{Actor, Client};
use crate::protocol::effect::hash;

/// How long requests share one look at the settings' files.
const FRESH: Duration = Duration::from_millis(50);

pub struct Guard {
    pub agent: Arc<Agent>,
    pub home: Home,
    pub throttle: Throttle,
    /// Permits to read a large body before its signature is known to be right.
    pub unproven: Semaphore,
    door_key: String,
    rules: Mutex<Option<(Instant, Arc<Rules>)>>,
}

pub struct Rules {
    pub config: Arc<Config>,
    /// The owner's token, or why there is none.
    pub token: Result<String, String>,
    /// Stands in for the token in the printed link, and dies with the process, as a service's output may be kept.
    pub link_key: String,
}

impl Guard {
    pub fn new(agent: Arc<Agent>, home: Home, door_key: String) -> Self {
        let unproven = Semaphore::new(4);
        Self { agent, home, unproven, door_key, throttle: Throttle::default(), rules: Mutex::default() }
    }

    pub fn rules(&self) -> Arc<Rules> {
        let fresh = self.rules.lock().clone().filter(|(looked, _)| looked.elapsed() < FRESH);
        fresh.map_or_else(|| self.read_rules(), |(_, rules)| rules)
    }

    pub fn read_rules(&self) -> Arc<Rules> {
        let mut kept = self.rules.lock();
        let config = self.agent.present().config.clone();
        let old = kept.take().map(|(_, rules)| rules);
        let rules = old.filter(|old| Arc::ptr_eq(&old.config, &config) && old.token.is_ok()).unwrap_or_else(|| {
            let token = self.home.token(&config).map_err(|error| format!("{error:#}"));
            let link_key = hash(format!("{}\n{}", self.door_key, token.as_deref().unwrap_or_default()));
            Arc::new(Rules { config, token, link_key })
        });
        kept.insert((Instant::now(), rules)).1.clone()
    }

    pub async fn check_token(&self, given: &str) -> Result<(), Refusal> {
        let rules = self.rules();
        let keys = rules.token.iter().chain([&rules.link_key, &self.door_key]);
        let opened = keys.map(String::as_str).find(|key| same(key, given));
        self.throttle.judge(given, opened, "this is not the owner's token").await
    }

    pub fn is_signed_in(&self, headers: &HeaderMap) -> bool {
        let rules = self.rules();
        let Ok(token) = &rules.token else { return false };
        signin::passes(&self.home, headers).any(|pass| self.home.is_signed_in(token, pass))
    }
}

/// In a time that tells nothing of the secret, not even its length.
pub fn same(secret: &str, given: &str) -> bool {
    blake3::hash(secret.as_bytes()).as_bytes().ct_eq(blake3::hash(given.as_bytes()).as_bytes()).into()
}

/// A header that is there but is not text reads as empty, so that it matches nothing.
pub fn header(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| str::from_utf8(value.as_bytes()).unwrap_or_default())
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header(headers, AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Gives the request its [`Client`].
pub async fn admit(State(guard): State<Arc<Guard>>, mut request: Request, next: Next) -> Result<Response, Refusal> {
    let headers = request.headers();
    let opens_page = request.method() == Method::GET
        && !is_api(request.uri().path())
        && header(headers, "sec-fetch-dest").is_none_or(|place| place == "document");
    // To SameSite, every port of localhost is one site. From elsewhere, the cookie serves only to follow a link.
    let ours = header(headers, "sec-fetch-site").is_none_or(|site| ["same-origin", "none"].contains(&site));
    if !((ours || opens_page) && guard.is_signed_in(headers)) {
        match bearer(headers) {
            Some(given) => guard.check_token(given).await?,
            None if opens_page => return Ok(Redirect::to(signin::PAGE).into_response()),
            None => {
                guard.throttle.stranger().await?;
                let why = "this needs the owner's token: sign in, or send it as `Authorization: Bearer`";
                return Err((StatusCode::UNAUTHORIZED, why.into()));
            }
        }
    }
    request.extensions_mut().insert(Client { actor: Actor::owner(), dispatcher: guard.agent.clone() });
    Ok(next.run(request).await)
}
