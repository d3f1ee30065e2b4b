//! One block of the settings at work: redacted, repaired, retried and metered.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::home::settings::{Backend, Llm, Planner};
use crate::llm::bill::Bill;
use crate::llm::choose::{Choice, choose};
use crate::llm::keys::Keys;
use crate::llm::repair::{self, Screen};
use crate::llm::size::{reply_tokens, request_tokens};
use crate::llm::{Meter, ModelError, OnText, Profile, Purse, Quote, Request, Tag, Wire, schema};
use crate::protocol::Redactor;
use crate::protocol::chat::{Message, Reply, Usage};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// A longer wait is the caller's business.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// The same, when a fallback stands ready.
const HURRIED_WAIT: Duration = Duration::from_millis(700);

pub struct Setup {
    pub settings: Llm,
    /// The keys themselves, in order.
    pub keys: Vec<String>,
    pub redactor: Redactor,
    pub retries: usize,
    pub meter: Meter,
    /// None in a build without it.
    pub embedded: Option<Arc<dyn Wire>>,
}

pub struct Route {
    pub(super) setup: Setup,
    pub(super) keys: Arc<Keys>,
    patience: Duration,
    state: tokio::sync::Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Dropped at an outage, after which the backend is chosen again.
    link: Option<Link>,
    /// The last choice that was logged.
    announced: String,
}

#[derive(Clone)]
struct Link {
    wire: Arc<dyn Wire>,
    profile: Profile,
    /// The model and where it runs.
    source: String,
    /// Until the server says otherwise.
    sees: bool,
}

/// What every request of one turn shares.
#[derive(Clone, Copy)]
struct Turn<'a> {
    link: &'a Link,
    purse: Purse<'a>,
    tag: &'a Tag,
}

impl Route {
    pub(super) fn new(setup: Setup) -> Self {
        Self { keys: Arc::new(Keys::new(&setup.keys)), setup, patience: LONGEST_WAIT, state: Default::default() }
    }

    pub(super) fn hurry(&mut self) {
        self.patience = HURRIED_WAIT;
    }

    pub fn settings(&self) -> &Llm {
        &self.setup.settings
    }

    pub fn label(&self) -> String {
        match self.settings() {
            Llm { name: Some(name), .. } => name.clone(),
            Llm { model: Some(model), backend: Backend::Auto, .. } => model.clone(),
            Llm { model: Some(model), backend, .. } => format!("{model} on {backend}"),
            Llm { backend: Backend::Auto, .. } => "the model".into(),
            Llm { backend, .. } => format!("the model on {backend}"),
        }
    }

    pub async fn profile(&self) -> Result<Profile, ModelError> {
        let mut profile = self.link().await?.profile;
        if !profile.native_tools {
            profile.window = profile.window.saturating_sub(schema::preamble_tokens());
        }
        Ok(profile)
    }

    pub async fn complete(
        &self,
        purse: Purse<'_>,
        mut request: Request,
        tag: &Tag,
        on_text: OnText<'_>,
    ) -> Result<Reply, ModelError> {
        request.messages = repair::history(request.messages);
        for message in &mut request.messages {
            match message {
                Message::System(text) | Message::User(text) | Message::Tool { text, .. } => {
                    self.setup.redactor.scrub(text)
                }
                Message::Assistant(reply) => self.redact(reply),
                Message::Image { .. } => {}
            }
        }
        request.tools.iter_mut().for_each(|tool| self.setup.redactor.scrub(&mut tool.description));
        let mut link = self.retrying(|| self.link()).await?;
        repair::adopt(&mut request.messages, &link.source);
        let mut reply = loop {
            if !link.sees {
                request.messages = repair::without_images(request.messages);
            }
            let may_plan_otherwise = link.profile.native_tools && self.setup.settings.planner == Planner::Auto;
            match self.plan(Turn { link: &link, purse, tag }, &request, on_text).await {
                Err(ModelError::NoTools(cause)) if may_plan_otherwise && !request.tools.is_empty() => {
                    tracing::info!("planning under a schema from now on: {cause}");
                    link.profile.native_tools = false;
                }
                Err(ModelError::NoImages(cause)) if link.sees => {
                    tracing::warn!("images are left out from now on: {cause}");
                    link.sees = false;
                }
                Err(error @ ModelError::Unavailable { .. }) => {
                    self.state.lock().await.link = None;
                    return Err(error);
                }
                result => break result?,
            }
            self.state.lock().await.link = Some(link.clone());
        };
        repair::ids(&mut reply, &request.messages);
        reply.source = link.source;
        Ok(reply)
    }

    async fn plan(&self, turn: Turn<'_>, request: &Request, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let Profile { window, native_tools, .. } = turn.link.profile;
        let preamble = if native_tools || request.tools.is_empty() { 0 } else { schema::preamble_tokens() };
        let request = repair::squeezed(request, window.saturating_sub(preamble));
        if request.tools.is_empty() {
            // Some servers refuse past calls of tools that are not offered, and some templates have no place for them.
            return self.send(turn, schema::without_calls(&request), on_text).await;
        }
        if native_tools {
            return self.send(turn, request, on_text).await;
        }
        schema::plan(&request, |request, aloud| self.send(turn, request, if aloud { on_text } else { &|_| {} })).await
    }

    async fn link(&self) -> Result<Link, ModelError> {
        let mut state = self.state.lock().await;
        if let Some(link) = &state.link {
            return Ok(link.clone());
        }
        let Choice { wire, place, .. } = choose(&self.setup, &self.keys).await.map_err(|error| self.redacted(error))?;
        let mut profile = wire.profile().await.map_err(|error| self.redacted(error))?;
        profile.native_tools = match self.setup.settings.planner {
            Planner::Auto => profile.native_tools,
            planner => planner == Planner::Tools,
        };
        let source = format!("{} at {place}", profile.model);
        if state.announced != source {
            tracing::info!(window = profile.window, native_tools = profile.native_tools, "using {source}");
            state.announced.clone_from(&source);
        }
        Ok(state.link.insert(Link { wire, profile, source, sees: true }).clone())
    }

    async fn send(&self, turn: Turn<'_>, request: Request, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let (prompt, window, settings) = (request_tokens(&request), turn.link.profile.window, &self.setup.settings);
        if prompt >= window {
            return Err(ModelError::Overflow(format!("about {prompt} tokens, and llm.context_window is {window}")));
        }
        let reply = settings.max_tokens.min(window - prompt).min(request.max_tokens.unwrap_or(usize::MAX));
        let (quote, request) = (Quote { prompt: prompt as u64, reply: reply as u64, price: settings.price }, &request);
        self.retrying(|| async move {
            let max_tokens = Some((turn.purse)(quote)? as usize);
            self.attempt(turn, &Request { max_tokens, ..request.clone() }, on_text).await
        })
        .await
    }

    async fn retrying<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, ModelError>
    where
        F: Future<Output = Result<T, ModelError>>,
    {
        let (mut retries, mut spare_keys) = (0, self.setup.keys.len().saturating_sub(1));
        loop {
            let began = Instant::now();
            let result = attempt().await;
            let retry_after = match result {
                Err(ModelError::Unavailable { retry_after, .. }) => retry_after,
                Err(ModelError::Botched(_)) => None,
                _ => return result,
            };
            if retry_after == Some(Duration::ZERO) && spare_keys > 0 {
                spare_keys -= 1;
                continue;
            }
            let wait = retry_after.unwrap_or_else(|| backoff(retries));
            // A model that used up its time once would most likely do so again.
            if retries == self.setup.retries || wait > self.patience || began.elapsed() >= self.setup.settings.timeout {
                return result;
            }
            retries += 1;
            sleep(wait).await;
        }
    }

    async fn attempt(
        &self,
        Turn { link, tag, .. }: Turn<'_>,
        request: &Request,
        on_text: OnText<'_>,
    ) -> Result<Reply, ModelError> {
        let (setup, screen) = (&self.setup, Mutex::new(Screen::new(&self.setup.redactor, on_text)));
        let mut bill = Bill {
            setup,
            model: &link.profile.model,
            request,
            tag,
            screen: &screen,
            began: Instant::now(),
            paid: false,
        };
        let answer = link.wire.send(request, &|piece| screen.lock().push(piece)).await;
        let usage = match &answer {
            Ok(answer) => {
                answer.usage.filter(is_credible).unwrap_or_else(|| bill.estimate(reply_tokens(&answer.reply)))
            }
            Err(_) => bill.wasted(bill.began.elapsed() >= setup.settings.timeout),
        };
        let reply = answer.and_then(|answer| answer.failure.map_or(Ok(answer.reply), Err));
        let result = reply.map_err(|error| self.redacted(error)).map(|reply| {
            let mut reply = repair::reply(reply, &request.tools);
            self.redact(&mut reply);
            screen.lock().close(&reply.text);
            reply
        });
        bill.pay(&result, usage);
        result
    }

    fn redact(&self, reply: &mut Reply) {
        let redactor = &self.setup.redactor;
        redactor.scrub(&mut reply.text);
        redactor.scrub(&mut reply.reasoning);
        reply.echo.values_mut().for_each(|field| redactor.json(field));
        reply.calls.iter_mut().for_each(|call| redactor.json(&mut call.args));
    }

    pub(super) fn redacted(&self, mut error: ModelError) -> ModelError {
        self.setup.redactor.scrub(error.cause_mut());
        error
    }
}

/// No model takes this much at once, and one wild count would use up the day's budget.
fn is_credible(usage: &Usage) -> bool {
    usage.input.saturating_add(usage.output) < 20_000_000
}

/// Doubles with each retry, give or take a quarter, so that agents that share a server do not return in step.
fn backoff(retries: usize) -> Duration {
    let jitter = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
    (FIRST_BACKOFF * (1 << retries.min(6))).mul_f64(0.75 + jitter / 2.0)
}
