//! Builds the agent's model, with the meter that counts and logs every call.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::body::PromptLog;
use crate::home::Home;
use crate::home::settings::Llm;
use crate::journal::Journal;
use crate::llm::embedded::Engine;
use crate::llm::{self, Meter, Metered, Model, Wire};
use crate::protocol::Clock;
use crate::protocol::chat::Message;
use crate::protocol::event::Bus;
use crate::registry::{MakeModel, Present};

fn logged(message: &Message) -> Value {
    match message {
        Message::Image { media_type, base64 } => {
            json!({ "image": { "media_type": media_type, "bytes": base64.len() / 4 * 3 } })
        }
        other => json!(other),
    }
}

pub fn factory(
    home: &Home,
    journal: Arc<Journal>,
    clock: Arc<dyn Clock>,
    events: Arc<Bus>,
    child: Arc<Engine>,
) -> MakeModel {
    let (log, home) = (PromptLog::new(home), home.clone());
    let meter: Meter = Arc::new(move |call: &Metered<'_>| {
        let (now, tag) = (clock.now(), call.tag);
        // A journal that fails here fails the run's next write too, and that stops it.
        _ = journal.write(|db| db.spend(tag.run, tag.purpose, call.model, call.usage, call.price, now));
        let line = json!({
            "time": now, "run": tag.run, "agenda": tag.agenda, "purpose": tag.purpose, "model": call.model,
            "usage": call.usage, "cost": call.price.map(|price| price.of(call.usage)), "ms": call.elapsed.as_millis() as u64,
            "messages": call.request.messages.iter().map(logged).collect::<Vec<_>>(),
            "tools": call.request.tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(),
            "reply": call.result.as_ref().ok(),
            "error": call.result.as_ref().err().map(ToString::to_string),
        });
        if let Err(error) = log.add(&line) {
            tracing::warn!("a model call is missing from prompt_log.jsonl: {error}");
        }
    });
    let setup = move |present: &Present, block: &Llm| {
        let region =
            || ["AWS_REGION", "AWS_DEFAULT_REGION"].iter().find_map(|name| present.config.secret(name)).map(Into::into);
        let settings = Llm { region: block.region.clone().or_else(region), fallback: Vec::new(), ..block.clone() };
        // A folder in the settings is relative to the home; `owner/name` is on the hub.
        let folder = settings.model.as_deref().filter(|model| model.starts_with("./")).map(|model| home.expand(model));
        let engine = Llm {
            model: folder.map(|folder| folder.display().to_string()).or(settings.model.clone()),
            ..settings.clone()
        };
        let embedded = cfg!(feature = "embedded").then(|| {
            Arc::new(llm::embedded::Embedded::on(child.clone(), &engine).telling(events.clone())) as Arc<dyn Wire>
        });
        let retries = present.config.settings.runtime.max_retries;
        llm::Setup {
            settings,
            keys: present.config.keys(block),
            redactor: present.redactor.clone(),
            retries,
            meter: meter.clone(),
            embedded,
        }
    };
    Box::new(move |present, name| {
        let llm = &present.config.settings.llm;
        let llm = name.map_or_else(|| llm.clone(), |name| llm.named(name));
        llm.fallback.iter().fold(Model::new(setup(present, &llm)), |model, block| model.or(setup(present, block)))
    })
}
