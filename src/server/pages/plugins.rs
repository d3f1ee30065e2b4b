//! Plugins, and the search for skills.

use std::collections::BTreeMap;

use askama::Template;
use axum::Json;
use serde::Deserialize;

use super::filters;
use super::frame::{Page, Part, Visit};
use super::people::Nothing;
use crate::protocol::command::Command;
use crate::protocol::plugins::{Plan, PluginCommand, PluginView, Standing};
use crate::protocol::skills::{Listings, SkillCommand};
use crate::protocol::view::{Failure, Response};

#[derive(Template)]
#[template(path = "pages/plugins.html")]
struct Plugins {
    plugins: Vec<PluginView>,
}

pub async fn plugins(visit: Visit, _: Nothing) -> Result<Page, Failure> {
    let plugins = ask!(visit.agent, Command::Plugin(PluginCommand::List) => Plugins);
    visit.page("Plugins", &Plugins { plugins })
}

#[derive(Deserialize)]
pub struct Addition {
    source: String,
    approve: Option<String>,
    /// Their names are in upper case, and so never one of the above.
    #[serde(flatten)]
    values: BTreeMap<String, String>,
}

#[derive(Template)]
#[template(path = "panels/plan.html")]
struct Review {
    /// Or what came of approving it.
    plan: Result<Box<Plan>, String>,
}

pub async fn add(visit: Visit, Json(Addition { source, approve, values }): Json<Addition>) -> Part {
    let set = values.into_iter().filter(|(_, value)| !value.is_empty()).collect();
    let add = PluginCommand::Add { source: source.trim().into(), approve, set };
    let plan = match visit.agent.dispatch(Command::Plugin(add)).await? {
        Response::Plan(plan) => Ok(plan),
        done => Err(done.into_data()["message"].as_str().unwrap_or_default().into()),
    };
    visit.render(&Review { plan })
}

#[derive(Template)]
#[template(path = "pages/registries.html")]
struct Registries;

pub async fn registries(visit: Visit, _: Nothing) -> Result<Page, Failure> {
    visit.page("Find skills", &Registries)
}

#[derive(Deserialize)]
pub struct Search {
    text: String,
}

#[derive(Template)]
#[template(path = "panels/listings.html")]
struct Found {
    found: Listings,
}

pub async fn search(visit: Visit, Json(Search { text }): Json<Search>) -> Part {
    let found = ask!(visit.agent, Command::Skill(SkillCommand::Search { text }) => Listings);
    visit.render(&Found { found })
}
