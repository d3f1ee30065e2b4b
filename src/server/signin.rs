//! Trades the printed link, the token or a password for a cookie, and takes the cookie back.

use std::sync::Arc;

use askama::Template;
use axum::extract::{DefaultBodyLimit, Query, RawQuery, State};
use axum::http::header::{COOKIE, ORIGIN, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use serde::Deserialize;

use super::front::Refusal;
use super::guard::{Guard, Peer, header};
use crate::agent::{STRANGER, user_name};
use crate::home::Home;
use crate::home::signins::LIFETIME;
use crate::protocol::dispatcher::Actor;
use crate::protocol::effect::hash;
use crate::protocol::view::Failure;

pub const PAGE: &str = "/signin";
pub const LINK: &str = "/signin/link";
const FORM_BYTES: usize = 16_000;

pub fn routes() -> Router<Arc<Guard>> {
    let link = async |State(guard): State<Arc<Guard>>, Extension(peer), headers, RawQuery(query)| {
        by_token(&guard, peer, &headers, &field(&query.unwrap_or_default(), "token").unwrap_or_default()).await
    };
    Router::new()
        .route(LINK, get(link))
        .route(PAGE, get(page).post(sign_in).layer(DefaultBodyLimit::max(FORM_BYTES)))
        .route("/signout", post(sign_out))
}

/// Browsers keep cookies by host and not by port, so each home has a name of its own.
fn cookie_name(home: &Home) -> String {
    format!("mantisclaw_{:.12}", hash(home.root().as_os_str().as_encoded_bytes()))
}

/// Every one, since a neighbouring program can set a cookie of the same name.
pub fn passes<'a>(home: &Home, headers: &'a HeaderMap) -> impl Iterator<Item = &'a str> + use<'a> {
    let (lines, home) = (headers.get_all(COOKIE).into_iter(), cookie_name(home));
    let cookies = lines.filter_map(|line| str::from_utf8(line.as_bytes()).ok()).flat_map(|line| line.split(';'));
    cookies.filter_map(move |cookie| cookie.trim().strip_prefix(&home)?.strip_prefix('=')).take(8)
}

fn with_cookie(guard: &Guard, headers: &HeaderMap, pass: &str, then: &str) -> Response {
    let https = guard.rules().config.settings.dashboard.tls.cert.is_some()
        || header(headers, "x-forwarded-proto") == Some("https")
        || header(headers, ORIGIN).is_some_and(|origin| origin.starts_with("https:"));
    let (name, secure) = (cookie_name(&guard.home), if https { "; Secure" } else { "" });
    let age = if pass.is_empty() { 0 } else { LIFETIME.as_secs() };
    // With `Strict`, a link in a mail or a chat would open the dashboard signed out.
    let cookie = format!("{name}={pass}; Path=/; Max-Age={age}; HttpOnly; SameSite=Lax{secure}");
    ([(SET_COOKIE, cookie)], Redirect::to(then)).into_response()
}

#[derive(Clone, Copy, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Fault {
    Token,
    Password,
    Tries,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Asked {
    failed: Option<Fault>,
    /// For the token's form, although there are users.
    owner: bool,
}

#[derive(Template)]
#[template(path = "signin.html")]
struct SignIn {
    failed: Option<Fault>,
    has_users: bool,
    by_password: bool,
}

async fn page(
    State(guard): State<Arc<Guard>>,
    Query(Asked { failed, owner }): Query<Asked>,
) -> Result<Html<String>, Failure> {
    let has_users = guard.agent.has_users();
    let by_password = has_users && !owner && failed != Some(Fault::Token);
    SignIn { failed, has_users, by_password }.render().map(Html).map_err(Failure::new)
}

fn again(fault: Fault) -> Result<Response, Refusal> {
    Ok(Redirect::to(&format!("{PAGE}?failed={fault}")).into_response())
}

fn field(form: &str, wanted: &str) -> Option<String> {
    url::form_urlencoded::parse(form.as_bytes()).find(|(name, _)| name == wanted).map(|(_, value)| value.into())
}

fn new_pass(guard: &Guard, basis: &str) -> Result<String, Refusal> {
    guard.home.sign_in(basis).map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")))
}

async fn sign_in(
    State(guard): State<Arc<Guard>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    form: String,
) -> Result<Response, Refusal> {
    match field(&form, "name").zip(field(&form, "password")) {
        Some((name, password)) => by_password(&guard, peer, &headers, &user_name(&name), &password).await,
        None => by_token(&guard, peer, &headers, &field(&form, "token").unwrap_or_default()).await,
    }
}

/// Always redirects, which takes the token out of the address bar.
async fn by_token(guard: &Guard, peer: Peer, headers: &HeaderMap, given: &str) -> Result<Response, Refusal> {
    let way = peer.by("token");
    match guard.check_token(given.trim(), &way).await {
        Ok(()) => {}
        // The link of an earlier start still leads a signed-in browser home.
        Err(_) if guard.signed_in(headers).is_some() => return Ok(Redirect::to("/").into_response()),
        Err((StatusCode::UNAUTHORIZED, _)) => return again(Fault::Token),
        Err(refusal) => return Err(refusal),
    }
    let token = guard.rules().token.clone().map_err(|why| (StatusCode::INTERNAL_SERVER_ERROR, why))?;
    let pass = new_pass(guard, &token)?;
    guard.agent.note_passage(&Actor::owner(), "sign_in", &way);
    Ok(with_cookie(guard, headers, &pass, "/"))
}

async fn by_password(
    guard: &Guard,
    peer: Peer,
    headers: &HeaderMap,
    name: &str,
    password: &str,
) -> Result<Response, Refusal> {
    // Counted first: a guesser who hangs up early, with ever new names, must not fill the table of tries.
    if guard.throttle.stranger().await.is_err() || !guard.tries.take(name) {
        return again(Fault::Tries);
    }
    let way = peer.by("password");
    match guard.agent.try_password(name, password).await {
        (Some(user), true) => {
            guard.tries.restore(name);
            let pass = new_pass(guard, &user.password_hash)?;
            guard.agent.note_passage(&user.actor(), "sign_in", &way);
            Ok(with_cookie(guard, headers, &format!("{}.{pass}", user.id), "/"))
        }
        (user, _) => {
            guard.agent.note_refusal(if user.is_some() { name } else { STRANGER }, &way);
            again(Fault::Password)
        }
    }
}

async fn sign_out(State(guard): State<Arc<Guard>>, headers: HeaderMap) -> Response {
    for session in passes(&guard.home, &headers).filter_map(|cookie| guard.session(cookie)) {
        guard.home.sign_out(&session.basis, &session.pass);
        guard.agent.note_passage(&session.actor, "sign_out", "");
        guard.agent.access_changed();
    }
    with_cookie(&guard, &headers, "", PAGE)
}
