//! What a server says of its models.

use serde_json::Value;

use crate::home::settings::{Backend, Llm, Planner};
use crate::llm::server::Server;
use crate::llm::{ModelError, Profile};

/// For a server that does not tell its window.
const USUAL_WINDOW: usize = 8192;
const CLOUD_WINDOW: usize = 128_000;
/// What LM Studio gives a model that it loads on demand.
const ON_DEMAND_WINDOW: usize = 4096;

pub async fn profile(
    server: &Server,
    settings: &Llm,
    backend: Backend,
    searching: bool,
) -> Result<Profile, ModelError> {
    let settled = settings.model.is_some() && settings.context_window.is_some() && settings.planner != Planner::Auto;
    let tells_nothing = matches!(backend, Backend::OpenAi | Backend::Gemini | Backend::Bedrock);
    let models = if (settled || tells_nothing) && !searching {
        Vec::new()
    } else {
        list(server, backend, settings.model.is_none()).await?
    };
    let entry = match &settings.model {
        Some(name) => entry_of(&models, name),
        None => models.iter().filter(|model| chats(model)).min_by_key(|model| !loaded(model)).cloned(),
    };
    let entry = &entry.unwrap_or_default();
    let llama = models.iter().any(is_llama);
    let model = settings.model.as_deref().or(entry["id"].as_str());
    let proven = !entry.is_null() && (llama || backend != Backend::LlamaCpp);
    let Some(model) = model.filter(|_| proven || !searching) else {
        return Err(server.fault("offers no usable chat model. Load one there, or set llm.model"));
    };
    let ask = !settled && (llama || backend == Backend::LlamaCpp);
    let props = if ask { server.ask_if_known(&props_route(entry, model)).await? } else { None }.unwrap_or_default();
    let usual = match backend {
        _ if entry["state"] == "not-loaded" => ON_DEMAND_WINDOW,
        _ if backend.is_cloud() => CLOUD_WINDOW,
        _ => USUAL_WINDOW,
    };
    let window = settings.context_window.or(window(entry, &props, backend)).unwrap_or(usual);
    Ok(Profile { model: model.into(), window, native_tools: takes_tools(entry, &props) })
}

/// Hugging Face takes one of a model's providers, or a rule for choosing one, after a colon.
fn entry_of(models: &[Value], name: &str) -> Option<Value> {
    let listed = |id: &str| models.iter().find(|model| model["id"] == id).cloned();
    listed(name).or_else(|| {
        let (id, chosen) = name.rsplit_once(':')?;
        let mut entry = listed(id)?;
        let providers = entry.get_mut("providers")?.as_array_mut()?;
        if providers.iter().any(|it| it["provider"] == chosen) {
            providers.retain(|it| it["provider"] == chosen);
        }
        Some(entry)
    })
}

/// A llama.cpp that routes to several models lists each with a status, and describes only the one that is named.
fn props_route(entry: &Value, model: &str) -> String {
    if !entry["status"].is_object() {
        return "/props".into();
    }
    // Loading can take longer than a description may.
    format!("/props?autoload=false&model={}", String::from_iter(url::form_urlencoded::byte_serialize(model.as_bytes())))
}

fn window(entry: &Value, props: &Value, backend: Backend) -> Option<usize> {
    let size = |size: &Value| usize::try_from(size.as_u64()?).ok().filter(|&size| size > 0);
    let told = ["loaded_context_length", "max_model_len", "context_length", "context_window"].map(|it| &entry[it]);
    // LM Studio has this field too, for a window that the model is seldom loaded with.
    let most = Some(&entry["max_context_length"]).filter(|_| backend.is_cloud());
    // Hugging Face may route to any of a model's providers.
    let least = || entry["providers"].as_array()?.iter().filter_map(|it| size(&it["context_length"])).min();
    [&props["default_generation_settings"]["n_ctx"]].into_iter().chain(told).chain(most).find_map(size).or_else(least)
}

/// llama.cpp drops the tools without a word when the chat template has no place for them.
fn takes_tools(entry: &Value, props: &Value) -> bool {
    let providers = entry["providers"].as_array().into_iter().flatten();
    let told = [
        props["chat_template_caps"]["supports_tools"].as_bool(),
        props["chat_template"].as_str().map(|template| template.contains("tool")),
        entry["capabilities"]["function_calling"].as_bool(),
        entry["supported_parameters"].as_array().map(|all| all.iter().any(|it| it == "tools")),
        providers.filter_map(|it| it["supports_tools"].as_bool()).max(),
    ];
    told.into_iter().flatten().next().unwrap_or(true)
}

/// Unless the listing is `needed`, a server that has none counts as listing nothing.
pub async fn list(server: &Server, backend: Backend, needed: bool) -> Result<Vec<Value>, ModelError> {
    let entries = |mut listing: Value| serde_json::from_value(listing["data"].take()).ok();
    // Only LM Studio's own listing says what is loaded, and with which window.
    if matches!(backend, Backend::LmStudio | Backend::Auto)
        && let Some(models) = server.ask_if_known("/api/v0/models").await?.and_then(entries)
    {
        return Ok(models);
    }
    let listing = if needed { Some(server.ask("models", None).await?) } else { server.ask_if_known("models").await? };
    Ok(listing.and_then(entries).unwrap_or_default())
}

/// The names of the chat models among `entries`.
pub fn ids(entries: &Value, llama_only: bool) -> Vec<String> {
    let wanted =
        entries.as_array().into_iter().flatten().filter(|model| chats(model) && (is_llama(model) || !llama_only));
    // Gemini lists `models/NAME`, and takes either.
    wanted
        .filter_map(|model| {
            Some(
                model["id"]
                    .as_str()?
                    .trim_start_matches(if model["owned_by"] == "google" { "models/" } else { "" })
                    .into(),
            )
        })
        .collect()
}

fn is_llama(model: &Value) -> bool {
    model["owned_by"] == "llamacpp"
}

fn chats(model: &Value) -> bool {
    let id = model["id"].as_str().unwrap_or_default().to_lowercase();
    !id.is_empty()
        && model["type"] != "embeddings"
        && !["embed", "rerank", "whisper", "tts", "dall-e", "moderation"].iter().any(|it| id.contains(it))
}

fn loaded(model: &Value) -> bool {
    model["state"] == "loaded" || model["status"]["value"] == "loaded"
}
