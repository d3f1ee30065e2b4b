//! People, keys and the audit log.

use askama::Template;
use axum::Json;
use axum::extract::Query;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::filters;
use super::frame::{Page, Part, Visit};
use crate::protocol::command::Command;
use crate::protocol::dispatcher::Role;
use crate::protocol::people::{AuditEntry, AuditQuery, Issued, KeyCommand, KeyView, UserCommand, UserView, Verdict};
use crate::protocol::view::Failure;

const ENTRIES: usize = 50;

#[derive(Deserialize)]
pub struct Nothing {}

#[derive(Template)]
#[template(path = "pages/people.html")]
struct People<'a> {
    me: &'a str,
    users: Vec<UserView>,
}

pub async fn people(visit: Visit, _: Nothing) -> Result<Page, Failure> {
    let users = ask!(visit.agent, Command::User(UserCommand::List) => Users);
    visit.page("People", &People { me: &visit.agent.actor.name, users })
}

#[derive(Template)]
#[template(path = "pages/keys.html")]
struct Keys {
    keys: Vec<KeyView>,
}

pub async fn keys(visit: Visit, _: Nothing) -> Result<Page, Failure> {
    let keys = ask!(visit.agent, Command::Key(KeyCommand::List) => Keys);
    visit.page("Keys", &Keys { keys })
}

/// The forms that are answered with a secret.
#[derive(Deserialize)]
#[serde(tag = "make", rename_all = "lowercase")]
pub enum Issue {
    User { name: String, role: Role },
    Password { name: String },
    Key { name: String, role: Role },
}

#[derive(Template)]
#[template(path = "panels/issued.html")]
struct Secret {
    issued: Issued,
}

pub async fn issue(visit: Visit, Json(issue): Json<Issue>) -> Part {
    let command = match issue {
        Issue::User { name, role } => Command::User(UserCommand::Add { name, role, password: None }),
        Issue::Password { name } => Command::User(UserCommand::ResetPassword { name, password: None }),
        Issue::Key { name, role } => Command::Key(KeyCommand::Create { role, name }),
    };
    let issued = ask!(visit.agent, command => Issued);
    visit.render(&Secret { issued })
}

/// As the form sends it, with an empty text for what is not chosen.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Filter {
    actor: String,
    action: String,
    verdict: String,
    since: String,
    until: String,
    find: String,
    #[serde(skip_serializing)]
    before: Option<i64>,
}

impl Filter {
    fn query(&self) -> AuditQuery {
        let given = |text: &String| Some(text.clone());
        AuditQuery {
            actor: given(&self.actor),
            action: given(&self.action),
            verdict: self.verdict.parse().ok(),
            since: given(&self.since),
            until: given(&self.until),
            find: given(&self.find),
            before: self.before,
            ..AuditQuery::default()
        }
    }

    /// For a link that keeps it.
    fn encoded(&self) -> String {
        let fields = serde_json::json!(self);
        let pairs = fields.as_object().into_iter().flatten().filter_map(|(name, text)| Some((name, text.as_str()?)));
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    }
}

#[derive(Template)]
#[template(path = "pages/audit.html")]
struct Audit {
    filter: Filter,
    entries: Vec<AuditEntry>,
    /// Where the older ones start, if there are any.
    older: Option<i64>,
}

pub async fn audit(visit: Visit, filter: Filter) -> Result<Page, Failure> {
    let query = AuditQuery { limit: Some(ENTRIES as u32 + 1), ..filter.query() };
    let mut entries = ask!(visit.agent, Command::Audit(query) => Audit);
    let older = entries.get(ENTRIES).map(|next| next.id + 1);
    entries.truncate(ENTRIES);
    visit.page("Audit log", &Audit { filter, entries, older })
}

pub async fn export(visit: Visit, Query(filter): Query<Filter>) -> Result<Response, Failure> {
    let table = ask!(visit.agent, Command::Audit(AuditQuery { csv: true, ..filter.query() }) => Csv);
    let day = visit.overview.now.with_timezone(&visit.overview.zone).date_naive();
    let name = format!("attachment; filename=\"audit-{day}.csv\"");
    Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, &name)], table).into_response())
}
