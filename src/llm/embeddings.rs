//! Texts as vectors, from a child process or from the model server.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::json;

use crate::home::settings::{Backend, Llm};
use crate::llm::choose;
use crate::llm::embedded::{Meter, engine_env};
use crate::llm::keys::Keys;
use crate::llm::server::Server;
use crate::protocol::embedding::{Answer, Order};
use crate::protocol::engine::Event;
use crate::protocol::{Env, Redactor, text};
use crate::world::child::{Spec, Supervisor};

const IDLE: Duration = Duration::from_secs(60);
/// Longer than the hub's own patience, so that its better message comes first.
const SILENCE: Duration = Duration::from_secs(180);

pub struct Embedder {
    pub model: String,
    backend: Place,
}

enum Place {
    Child(Arc<Supervisor>),
    Server(Server, Backend),
}

pub struct Embedded {
    pub vectors: Vec<Vec<f32>>,
    /// What a server counted. The child process costs none.
    pub tokens: u64,
}

/// `program` is the `mantisclaw` binary. Nothing is started until the first call.
pub fn child(program: &Path, env: &Env) -> Arc<Supervisor> {
    let mut env = engine_env(env);
    // One core, so that the chat model and the owner keep the rest.
    env.insert("RAYON_NUM_THREADS".into(), "1".into());
    Arc::new(Supervisor::new(Spec { program: program.into(), args: vec!["embed".into()], env, idle: IDLE }))
}

impl Embedder {
    pub fn local(model: &str, child: Arc<Supervisor>) -> Result<Self> {
        ensure!(cfg!(feature = "embedded"), "this build has no embedded models; name one of the server's instead");
        Ok(Self { model: model.into(), backend: Place::Child(child) })
    }

    pub fn on_server(model: &str, llm: &Llm, keys: &[String], redactor: &Redactor) -> Result<Self> {
        let address = choose::address(llm).map_err(|_| {
            anyhow!("\"{model}\" is taken for a server's model, so llm.backend or llm.base_url must name the server")
        })?;
        let server = Server::new(&address, llm, Arc::new(Keys::new(keys)), redactor)?;
        Ok(Self { model: model.into(), backend: Place::Server(server, llm.backend) })
    }

    /// How many texts to send at once. A query waits behind the child's batch, so that is small.
    pub fn batch(&self) -> usize {
        match self.backend {
            Place::Child(_) => 4,
            // It takes 16,384 tokens in one request.
            Place::Server(_, Backend::Mistral) => 16,
            Place::Server(..) => 64,
        }
    }

    pub fn is_local(&self) -> bool {
        matches!(self.backend, Place::Child(_))
    }

    /// None if the model is not there and may not be downloaded. It must be awaited to its end.
    pub async fn embed(&self, texts: Vec<String>, may_download: bool) -> Result<Option<Embedded>> {
        let count = texts.len();
        let embedded = match &self.backend {
            Place::Child(child) => ask_child(child, Order { model: self.model.clone(), texts, may_download }).await?,
            Place::Server(server, backend) => Some(self.ask_server(server, *backend, texts).await?),
        };
        if let Some(Embedded { vectors, .. }) = &embedded {
            let is_sound = |vector: &Vec<f32>| !vector.is_empty() && vector.len() == vectors[0].len();
            ensure!(
                vectors.len() == count && vectors.iter().all(is_sound),
                "{} gave no vector for each text",
                self.model
            );
        }
        Ok(embedded)
    }

    async fn ask_server(&self, server: &Server, backend: Backend, texts: Vec<String>) -> Result<Embedded> {
        #[derive(Deserialize)]
        struct Item {
            #[serde(default)]
            index: usize,
            embedding: Vec<f32>,
        }
        let route = if backend == Backend::Ollama { "/api/embed" } else { "embeddings" };
        let raw = server.post(route, &json!({ "model": self.model, "input": texts })).await?.rest().await?;
        let reply = server.parse(&raw)?;
        let (vectors, counted) = if backend == Backend::Ollama {
            (Vec::deserialize(&reply["embeddings"]), &reply["prompt_eval_count"])
        } else {
            let in_order = |mut items: Vec<Item>| {
                items.sort_by_key(|item| item.index);
                items.into_iter().map(|item| item.embedding).collect()
            };
            (Vec::deserialize(&reply["data"]).map(in_order), &reply["usage"]["prompt_tokens"])
        };
        let estimate = || texts.iter().map(|text| text::tokens(text) as u64).sum();
        let tokens = counted.as_u64().filter(|&tokens| tokens > 0).unwrap_or_else(estimate);
        Ok(Embedded { vectors: vectors.map_err(|_| server.malformed(&raw))?, tokens })
    }
}

async fn ask_child(child: &Supervisor, order: Order) -> Result<Option<Embedded>> {
    let lost = |error| anyhow!("the embedding process {error}");
    let (mut lease, mut meter) = (child.lease().await.map_err(lost)?, None);
    lease.send(&order).map_err(lost)?;
    loop {
        let answer = tokio::time::timeout(SILENCE, lease.receive()).await;
        if answer.is_err() {
            lease.kill().await;
        }
        match answer.context("the embedding process fell silent and was stopped")?.map_err(lost)? {
            Answer::Vectors(vectors) => return Ok(Some(Embedded { vectors, tokens: 0 })),
            Answer::NotDownloaded => {
                lease.kill().await;
                return Ok(None);
            }
            Answer::Failed(cause) => bail!(cause),
            Answer::Event(Event::Notice(notice)) => tracing::info!("{notice}"),
            Answer::Event(Event::Progress { done, total }) => {
                meter.get_or_insert_with(|| Meter::new(total)).show(done, total);
            }
            Answer::Event(_) => {}
        }
    }
}
