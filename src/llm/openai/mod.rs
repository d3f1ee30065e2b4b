//! The Chat Completions wire, as OpenAI and most others serve it.

mod draft;
mod listing;
mod request;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::home::settings::{Backend, Llm};
use crate::llm::server::{Body, Server};
use crate::llm::{Answer, ModelError, OnText, Profile, Request, Wire};
use draft::Draft;
pub use draft::extend;
pub use listing::{ids, list};
use request::Dialect;

pub struct OpenAi {
    server: Server,
    settings: Llm,
    profile: Profile,
    dialect: Mutex<Dialect>,
}

impl OpenAi {
    /// With `searching`, the server has to show that it is a `backend` and has the model.
    pub async fn connect(
        server: Server,
        settings: &Llm,
        backend: Backend,
        searching: bool,
    ) -> Result<Self, ModelError> {
        let profile = listing::profile(&server, settings, backend, searching).await?;
        Ok(Self { server, settings: settings.clone(), profile, dialect: Mutex::new(Dialect::of(backend)) })
    }

    /// Sends the request, and again in other words as long as the server's refusal teaches some.
    async fn open(&self, request: &Request) -> Result<Body<'_>, ModelError> {
        loop {
            let dialect = *self.dialect.lock();
            let sent =
                self.server.post("chat/completions", &dialect.body(request, &self.profile.model, &self.settings)).await;
            match &sent {
                Err(ModelError::Refused(cause) | ModelError::NoTools(cause)) if dialect.taught(cause) != dialect => {
                    *self.dialect.lock() = dialect.taught(cause);
                }
                _ => return sent,
            }
        }
    }
}

#[async_trait]
impl Wire for OpenAi {
    async fn profile(&self) -> Result<Profile, ModelError> {
        Ok(self.profile.clone())
    }

    async fn send(&self, request: &Request, on_text: OnText<'_>) -> Result<Answer, ModelError> {
        let mut body = self.open(request).await?;
        let mut draft = Draft::default();
        while let Some(line) = body.line().await? {
            match line.split_once(':').map(|(field, value)| (field, value.trim())) {
                Some(("data", "[DONE]")) => {
                    draft.finished = draft.begun;
                    break;
                }
                Some(("event" | "id" | "retry", _) | ("data", "")) => {}
                Some(("data", chunk)) => draft.add(&self.server.parse(chunk)?, on_text),
                Some(("error", error)) => draft.add(&self.server.parse(&format!("{{\"error\":{error}}}"))?, on_text),
                // Not a stream after all: some servers answer with one JSON body whatever was asked.
                _ => {
                    let raw = line + &body.rest().await?;
                    let whole = self.server.parse(&raw)?;
                    if !whole["choices"][0]["message"].is_object() {
                        return Err(self.server.malformed(&raw));
                    }
                    draft.add(&whole, on_text);
                    draft.finished = true;
                }
            }
        }
        if draft.finished { Ok(draft.answer()) } else { Err(self.server.ended_early()) }
    }
}
