//! Who gets in: the holder of the token or of a key, or a browser that has signed in.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, AsHeaderName};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;

use super::front::{Refusal, is_api};
use super::passage::{Passage, Proof};
use super::signin;
use super::throttle::{Throttle, Tries};
use crate::agent::{Agent, STRANGER};
use crate::home::{Config, Home};
use crate::protocol::dispatcher::Actor;
use crate::protocol::effect::hash;

/// How long requests share one look at the settings' files.
const FRESH: Duration = Duration::from_millis(50);

pub struct Guard {
    pub agent: Arc<Agent>,
    pub home: Home,
    pub throttle: Throttle,
    pub tries: Tries,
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

/// A browser that is signed in.
pub struct Session {
    pub actor: Actor,
    /// What its pass was made under, and ends with: the owner's token, or the hash of a user's password.
    pub basis: String,
    pub pass: String,
}

impl Guard {
    pub fn new(agent: Arc<Agent>, home: Home, door_key: String) -> Self {
        let unproven = Semaphore::new(4);
        Self {
            agent,
            home,
            unproven,
            door_key,
            throttle: Throttle::default(),
            tries: Tries::default(),
            rules: Mutex::default(),
        }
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

    /// `way` says in the audit log how it came.
    pub async fn check_token(&self, given: &str, way: &str) -> Result<(), Refusal> {
        let rules = self.rules();
        let keys = rules.token.iter().chain([&rules.link_key, &self.door_key]);
        let opened = keys.map(String::as_str).find(|key| same(key, given));
        if opened.is_none() {
            self.agent.note_refusal(STRANGER, way);
        }
        self.throttle.judge(given, opened, "this is neither the owner's token nor a key").await
    }

    async fn check_bearer(&self, given: &str, way: &str) -> Result<(Actor, Proof), Refusal> {
        match self.agent.try_key(given) {
            None => self.check_token(given, way).await.map(|()| (Actor::owner(), Proof::Token)),
            Some(key) if key.revoked.is_none() => Ok((key.actor(), Proof::Key(given.into()))),
            Some(key) => {
                self.agent.note_refusal(&key.actor().name, way);
                self.throttle.stranger().await?;
                Err((StatusCode::UNAUTHORIZED, format!("key {} is revoked", key.id)))
            }
        }
    }

    /// The owner's cookie is a pass. A user's is their id, a dot and a pass.
    pub fn session(&self, cookie: &str) -> Option<Session> {
        let (actor, basis, pass) = match cookie.split_once('.') {
            None => (Actor::owner(), self.rules().token.clone().ok()?, cookie),
            Some((id, pass)) => {
                let user = self.agent.user_by_id(id.parse().ok()?)?;
                (user.actor(), user.password_hash, pass)
            }
        };
        self.home.is_signed_in(&basis, pass).then(|| Session { actor, basis, pass: pass.into() })
    }

    pub fn signed_in(&self, headers: &HeaderMap) -> Option<(Actor, Proof)> {
        let holder = |cookie: &str| Some((self.session(cookie)?.actor, Proof::Cookie(cookie.into())));
        signin::passes(&self.home, headers).find_map(holder)
    }
}

/// The address that a request came from.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

impl Peer {
    /// For the audit log.
    pub fn by(self, way: &str) -> String {
        format!("with={way} from={}", self.0)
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

/// Gives the request its `Client`.
pub async fn admit(
    State(guard): State<Arc<Guard>>,
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let (headers, changes) = (request.headers(), guard.agent.access_changes());
    let opens_page = request.method() == Method::GET
        && !is_api(request.uri().path())
        && header(headers, "sec-fetch-dest").is_none_or(|place| place == "document");
    // To SameSite, every port of localhost is one site. From elsewhere, the cookie serves only to follow a link.
    let ours = header(headers, "sec-fetch-site").is_none_or(|site| ["same-origin", "none"].contains(&site));
    let (actor, proof) = match (guard.signed_in(headers).filter(|_| ours || opens_page), bearer(headers)) {
        (Some(signed_in), _) => signed_in,
        (None, Some(given)) => guard.check_bearer(given, &peer.by("bearer")).await?,
        (None, None) if opens_page => return Ok(Redirect::to(signin::PAGE).into_response()),
        (None, None) => {
            guard.throttle.stranger().await?;
            let why = "this needs the owner's token or a key: sign in, or send it as `Authorization: Bearer`";
            return Err((StatusCode::UNAUTHORIZED, why.into()));
        }
    };
    Passage { guard, actor, proof, changes }.serve(request, next).await
}
