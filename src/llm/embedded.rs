//! The embedded model, served by a child process so that the daemon stays small.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use tokio::sync::OnceCell;

use crate::home::settings::Llm;
use crate::llm::failure::unavailable;
use crate::llm::{Answer, ModelError, OnText, Profile, Request, Wire};
use crate::protocol::Env;
use crate::protocol::chat::{Message, Reply, Usage};
use crate::protocol::engine::{Event, Failure, Job, Order, Role, Tally, Task, Turn, Update, window};
use crate::protocol::event::{self, Bus, Progress};
use crate::world::child::{ChildError, Lease, Spec, Supervisor};

pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";

const IDLE: Duration = Duration::from_secs(300);

/// The child, which serves one order at a time, for whichever model and agent.
pub struct Engine {
    child: Supervisor,
    orders: AtomicU64,
}

impl Engine {
    /// `program` is the `mantisclaw` binary. Nothing is started until the first call.
    pub fn new(program: &Path, env: &Env) -> Arc<Self> {
        let spec = Spec { program: program.into(), args: vec!["engine".into()], env: engine_env(env), idle: IDLE };
        Arc::new(Self { child: Supervisor::new(spec), orders: AtomicU64::new(0) })
    }
}

pub struct Embedded {
    settings: Llm,
    model: String,
    engine: Arc<Engine>,
    window: OnceCell<usize>,
    events: Option<Arc<Bus>>,
}

impl Embedded {
    pub fn on(engine: Arc<Engine>, settings: &Llm) -> Self {
        Self {
            settings: settings.clone(),
            model: settings.model.clone().unwrap_or_else(|| DEFAULT_MODEL.into()),
            engine,
            window: OnceCell::new(),
            events: None,
        }
    }

    /// Publishes the progress of a download there.
    pub fn telling(self, events: Arc<Bus>) -> Self {
        Self { events: Some(events), ..self }
    }

    /// What [`Wire::send`] does, with the engine's full count of tokens.
    pub async fn generate(&self, request: &Request, on_text: OnText<'_>) -> Result<(String, Tally), ModelError> {
        if !request.tools.is_empty() {
            return Err(no_tools());
        }
        let job = Job {
            turns: request.messages.iter().map(turn).collect::<Result<_, _>>()?,
            schema: request.schema.clone(),
            temperature: self.settings.temperature.unwrap_or(0.0),
            max_tokens: self.settings.max_tokens.min(request.max_tokens.unwrap_or(usize::MAX)),
            window: self.settings.context_window,
        };
        let mut call = self.order(Task::Generate { model: self.model.clone(), job }).await?;
        let mut text = String::new();
        loop {
            match call.next().await? {
                Event::Text(piece) => {
                    on_text(&piece);
                    text += &piece;
                }
                Event::Done(tally) => return Ok((text, tally)),
                _ => {}
            }
        }
    }

    /// The event that answers [`Task::Transcribe`] or [`Task::Speak`].
    pub async fn speech(&self, task: Task) -> Result<Event, ModelError> {
        let mut call = self.order(task).await?;
        loop {
            if let answer @ (Event::Heard(_) | Event::Spoken(_) | Event::Unusable(_)) = call.next().await? {
                return Ok(answer);
            }
        }
    }

    async fn describe(&self) -> Result<usize, ModelError> {
        let mut call = self.order(Task::Describe { model: self.model.clone() }).await?;
        loop {
            if let Event::Described { window } = call.next().await? {
                return Ok(window);
            }
        }
    }

    async fn order(&self, task: Task) -> Result<Call<'_>, ModelError> {
        if !cfg!(feature = "embedded") {
            let cause = "this build has no embedded model. Start a model server, or build with the `embedded` feature";
            return Err(ModelError::Refused(cause.into()));
        }
        let engine = self.engine.child.lease().await?;
        let id = self.next_id();
        engine.send(&Order { id, task })?;
        Ok(Call { owner: self, engine, id, meter: None, progress: None })
    }

    fn next_id(&self) -> u64 {
        self.engine.orders.fetch_add(1, Ordering::Relaxed)
    }
}

#[async_trait]
impl Wire for Embedded {
    async fn profile(&self) -> Result<Profile, ModelError> {
        let own = *self.window.get_or_try_init(|| self.describe()).await?;
        let window = window(own, self.settings.context_window);
        Ok(Profile { model: self.model.clone(), window, native_tools: false })
    }

    async fn send(&self, request: &Request, on_text: OnText<'_>) -> Result<Answer, ModelError> {
        let (text, Tally { input, cached, output, cut_off }) = self.generate(request, on_text).await?;
        tracing::debug!(input, cached, output, "the embedded model answered");
        let usage = Usage { input: input as u64, output: output as u64, cached: cached as u64, ..Usage::default() };
        Ok(Answer { reply: Reply { text, cut_off, ..Reply::default() }, usage: Some(usage), failure: None })
    }
}

/// One order in flight. Dropping it tells the engine to rest.
struct Call<'a> {
    owner: &'a Embedded,
    engine: Lease<'a>,
    id: u64,
    meter: Option<Meter>,
    /// As last published.
    progress: Option<Progress>,
}

impl Call<'_> {
    /// The next event of this order, having shown the owner what is meant for them.
    async fn next(&mut self) -> Result<Event, ModelError> {
        let event = self.receive().await?;
        if let Event::Progress { done, total } = event {
            self.meter.get_or_insert_with(|| Meter::new(total)).show(done, total);
        } else {
            self.meter = None;
        }
        match (&event, &self.progress) {
            (Event::Notice(what), _) => self.publish(Some(Progress { what: what.clone(), ..Progress::default() })),
            (&Event::Progress { done, total }, Some(last)) if done.abs_diff(last.done) >= total / 200 => {
                self.publish(Some(Progress { what: last.what.clone(), done, total }));
            }
            (Event::Progress { .. }, _) => {}
            _ => self.publish(None),
        }
        match event {
            Event::Failed(failure) => return Err(failure.into()),
            Event::Notice(ref notice) => tracing::info!("{notice}"),
            _ => {}
        }
        Ok(event)
    }

    fn publish(&mut self, progress: Option<Progress>) {
        if let Some(events) = self.owner.events.as_ref().filter(|_| progress != self.progress) {
            events.publish(event::Event::Progress { progress: progress.clone() });
        }
        self.progress = progress;
    }

    async fn receive(&mut self) -> Result<Event, ModelError> {
        let patience = self.owner.settings.timeout;
        while let Ok(update) = tokio::time::timeout(patience, self.engine.receive()).await {
            let Update { id, event } = update?;
            if id == self.id {
                return Ok(event);
            }
        }
        self.engine.kill().await;
        let time = humantime::format_duration(patience);
        Err(unavailable(format!(
            "the embedded model was silent for {time} and was stopped; llm.timeout sets the limit"
        )))
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.publish(None);
        self.engine.send(&Order { id: self.owner.next_id(), task: Task::Rest }).ok();
    }
}

/// A bar on a terminal; elsewhere a log line for each fifth.
pub(super) struct Meter {
    bar: ProgressBar,
    fifths: u64,
}

impl Meter {
    pub(super) fn new(total: u64) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")
            .expect("the template is well formed");
        Self { bar: ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear), fifths: 0 }
    }

    pub(super) fn show(&mut self, done: u64, total: u64) {
        let resumed = self.bar.position() == 0;
        self.bar.set_position(done);
        if resumed {
            self.bar.reset_eta();
        }
        let fifths = done * 5 / total.max(1);
        if self.bar.is_hidden() && fifths > self.fifths {
            self.fifths = fifths;
            tracing::info!("{} of {}", HumanBytes(done), HumanBytes(total));
        }
    }
}

pub(super) fn engine_env(all: &Env) -> Env {
    let mut env = all.clone();
    env.retain(|name, _| engine_needs(name));
    // candle starts a busy-waiting thread for each core of the host, even in a container that may use only a few.
    let allowed = num_cpus::get();
    if allowed < num_cpus::get_physical() {
        env.entry("RAYON_NUM_THREADS".into()).or_insert(allowed.to_string());
    }
    env
}

/// Where the cache is, how to reach the hub, and how many threads to use. Never another service's key.
fn engine_needs(variable: &str) -> bool {
    const NAMES: [&str; 9] = [
        "HOME",
        "XDG_CACHE_HOME",
        "LOCALAPPDATA",
        "SYSTEMROOT",
        "HTTP_PROXY",
        "HTTPS_PROXY",
        "ALL_PROXY",
        "NO_PROXY",
        "RAYON_NUM_THREADS",
    ];
    let name = variable.to_ascii_uppercase();
    NAMES.contains(&name.as_str()) || ["HF_", "SSL_CERT_", "CANDLE_"].iter().any(|start| name.starts_with(start))
}

fn turn(message: &Message) -> Result<Turn, ModelError> {
    let (role, content) = match message {
        Message::System(text) => (Role::System, text),
        Message::User(text) => (Role::User, text),
        Message::Image { .. } => return Err(ModelError::NoImages("the embedded model reads only text".into())),
        Message::Assistant(reply) if reply.calls.is_empty() => (Role::Assistant, &reply.text),
        Message::Assistant(_) | Message::Tool { .. } => return Err(no_tools()),
    };
    Ok(Turn { role, content: content.clone() })
}

fn no_tools() -> ModelError {
    ModelError::NoTools("the embedded model plans under a schema".into())
}

impl From<ChildError> for ModelError {
    fn from(error: ChildError) -> Self {
        unavailable(format!("the embedded model {error}"))
    }
}

impl From<Failure> for ModelError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Unavailable(cause) => unavailable(cause),
            Failure::Overflow(cause) => Self::Overflow(cause),
            Failure::Refused(cause) => Self::Refused(cause),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_engine_is_told_how_to_reach_the_hub_and_no_other_secret() {
        let needed = ["HF_TOKEN", "https_proxy", "SSL_CERT_FILE", "HOME"];
        let private = ["OPENAI_API_KEY", "TELEGRAM_TOKEN", "SSH_AUTH_SOCK"];
        let env = engine_env(&needed.iter().chain(&private).map(|&name| (name.into(), "x".into())).collect());
        assert!(needed.iter().all(|&name| env.contains_key(name)));
        assert!(!private.iter().any(|&name| env.contains_key(name)));
    }
}
