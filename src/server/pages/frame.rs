//! What every page shares: the visit that it is rendered for, and the three columns around it.

use std::any::Any;
use std::sync::Arc;

use askama::Template;
use axum::extract::{FromRequestParts, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use strum::VariantArray;

use super::filters;
use crate::protocol::command::Command;
use crate::protocol::conversation::{Conversation, ConversationCommand};
use crate::protocol::desk::{IdentityFile, Overview};
use crate::protocol::dispatcher::{Actor, Client};
use crate::protocol::view::{Failure, Feed, Health};
use crate::server::fleet::Addressee;
use crate::server::front::status;

pub type Part = Result<Html<String>, Failure>;

/// How many conversations the history lists at first.
pub const CHATS: u32 = 8;

#[derive(Clone)]
pub struct Visit {
    pub agent: Client,
    pub overview: Arc<Overview>,
    /// The dashboard's script asks, and has the frame already.
    partial: bool,
    is_member: bool,
}

impl<S: Sync> FromRequestParts<S> for Visit {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self, Failure> {
        let agent = Client::from_request_parts(request, state).await.map_err(|(_, why)| Failure::forbidden(why))?;
        let overview = Arc::new(desk!(agent, Overview));
        let is_member = request.extensions.get::<Addressee>().is_some();
        Ok(Self { agent, overview, is_member, partial: request.headers.contains_key("x-partial") })
    }
}

impl Visit {
    /// The filters get the agent's clock and zone from the overview.
    pub fn render(&self, template: &impl Template) -> Part {
        let values = ("overview", &*self.overview as &dyn Any);
        template.render_with_values(&values).map(Html).map_err(Failure::new)
    }

    pub fn page(&self, title: impl Into<String>, template: &impl Template) -> Result<Page, Failure> {
        Ok(Page { title: title.into(), html: self.render(template)?.0 })
    }

    async fn frame(&self, page: &Page) -> Part {
        let (overview, title) = (&*self.overview, &format!("{} · {}", page.title, self.overview.name));
        if self.partial {
            return self.render(&Main { page, title });
        }
        let (feed, limit) = (desk!(self.agent, Feed), CHATS);
        let chats = ask!(self.agent, Command::Conversation(ConversationCommand::List { limit }) => Conversations);
        self.render(&Frame {
            actor: &self.agent.actor,
            in_fleet: self.is_member || overview.agents > 0,
            page,
            title,
            overview,
            feed,
            chats,
            limit,
            files: IdentityFile::VARIANTS,
        })
    }
}

/// The centre column.
pub struct Page {
    title: String,
    html: String,
}

#[derive(Template)]
#[template(path = "main.html")]
struct Main<'a> {
    page: &'a Page,
    title: &'a str,
}

#[derive(Template)]
#[template(path = "frame.html")]
struct Frame<'a> {
    actor: &'a Actor,
    page: &'a Page,
    title: &'a str,
    overview: &'a Overview,
    feed: Feed,
    chats: Vec<Conversation>,
    limit: u32,
    in_fleet: bool,
    files: &'a [IdentityFile],
}

#[derive(Template)]
#[template(path = "pages/missing.html")]
struct Missing {
    why: String,
}

/// Makes a handler of a page, which shows even a failure inside the frame.
pub fn page<Q: Send + 'static, F: Future<Output = Result<Page, Failure>> + Send + 'static>(
    make: fn(Visit, Q) -> F,
) -> impl Fn(Visit, Query<Q>) -> BoxFuture<'static, Result<Response, Failure>> + Clone {
    move |visit, Query(query)| {
        let made = make(visit.clone(), query);
        let framed = async move {
            let (status, page) = match made.await {
                Ok(page) => (StatusCode::OK, page),
                Err(failure) => (
                    if failure.wrong_call { StatusCode::NOT_FOUND } else { status(&failure, StatusCode::CONFLICT) },
                    visit.page("Not available", &Missing { why: failure.error })?,
                ),
            };
            Ok((status, visit.frame(&page).await?).into_response())
        };
        framed.boxed()
    }
}
