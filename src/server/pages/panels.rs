//! The parts of the side columns, which the script loads when they show and again when an event bears on them.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::Query;
use serde::Deserialize;

use super::filters;
use super::frame::{CHATS, Part, Visit};
use crate::protocol::Problem;
use crate::protocol::aams::{Milestone, Paper, Project};
use crate::protocol::command::{Command, ToolCommand};
use crate::protocol::conversation::{Conversation, ConversationCommand};
use crate::protocol::desk::{Overview, Slice};
use crate::protocol::effect::hash;
use crate::protocol::models::{ModelCommand, ModelView, Models};
use crate::protocol::skills::{SkillCommand, SkillView};
use crate::protocol::view::{Feed, Health, ToolView};

#[derive(Template)]
#[template(path = "panels/pulse.html")]
struct Pulse<'a> {
    overview: &'a Overview,
    feed: Feed,
}

pub async fn pulse(visit: Visit) -> Part {
    let feed = desk!(visit.agent, Feed);
    visit.render(&Pulse { overview: &visit.overview, feed })
}

#[derive(Deserialize)]
pub struct Limit {
    limit: Option<u32>,
}

#[derive(Template)]
#[template(path = "panels/chats.html")]
struct Chats {
    chats: Vec<Conversation>,
    limit: u32,
}

pub async fn chats(visit: Visit, Query(Limit { limit }): Query<Limit>) -> Part {
    let limit = limit.unwrap_or(CHATS);
    let chats = ask!(visit.agent, Command::Conversation(ConversationCommand::List { limit }) => Conversations);
    visit.render(&Chats { chats, limit })
}

#[derive(Template)]
#[template(path = "panels/models.html")]
struct Switcher {
    in_use: Option<ModelView>,
    offer: Models,
}

pub async fn models(visit: Visit) -> Part {
    let offer = ask!(visit.agent, Command::Model(ModelCommand::List) => Models);
    visit.render(&Switcher { in_use: offer.models.iter().find(|model| model.in_use).cloned(), offer })
}

#[derive(Template)]
#[template(path = "panels/tools.html")]
struct Tools {
    groups: BTreeMap<String, Vec<ToolView>>,
}

pub async fn tools(visit: Visit) -> Part {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for tool in ask!(visit.agent, Command::Tool(ToolCommand::List) => Tools) {
        groups.entry(tool.group.clone()).or_default().push(tool);
    }
    visit.render(&Tools { groups })
}

#[derive(Template)]
#[template(path = "panels/skills.html")]
struct Skills {
    skills: Vec<SkillView>,
}

pub async fn skills(visit: Visit) -> Part {
    let skills = ask!(visit.agent, Command::Skill(SkillCommand::List) => Skills);
    visit.render(&Skills { skills })
}

#[derive(Template)]
#[template(path = "panels/project.html")]
struct Active {
    project: Result<Option<Project>, Problem>,
}

/// A status is free text, so these are the usual words for it.
fn stage(milestone: &Milestone) -> &'static str {
    match milestone.status.to_lowercase().replace(['-', '_'], " ").as_str() {
        _ if milestone.is_reached() => "done",
        "active" | "in progress" | "doing" | "started" => "running",
        "blocked" => "blocked",
        _ => "resting",
    }
}

pub async fn project(visit: Visit) -> Part {
    let project = desk!(visit.agent, Project);
    visit.render(&Active { project })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Shelf {
    closed: bool,
}

#[derive(Template)]
#[template(path = "panels/workpapers.html")]
struct Workpapers {
    closed: bool,
    papers: Slice<Paper>,
}

pub async fn workpapers(visit: Visit, Query(Shelf { closed }): Query<Shelf>) -> Part {
    let papers = desk!(visit.agent, Workpapers { closed });
    visit.render(&Workpapers { closed, papers })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Stretch {
    path: String,
    skip: usize,
}

#[derive(Template)]
#[template(path = "panels/folder.html")]
struct Folder {
    folder: String,
    paths: Slice<String>,
}

/// An element's id for a stretch of a folder, whatever its name holds.
fn folder_id(path: &str, skip: usize) -> String {
    if path.is_empty() && skip == 0 { "tree".into() } else { format!("folder-{}-{skip}", hash(path)) }
}

pub async fn folder(visit: Visit, Query(Stretch { path, skip }): Query<Stretch>) -> Part {
    let paths = desk!(visit.agent, Folder { path: path.clone(), skip });
    visit.render(&Folder { folder: path, paths })
}
