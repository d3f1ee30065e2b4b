//! Pictures from an OpenAI-style images endpoint.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::service;
use crate::protocol::chat::Usage;
use crate::protocol::effect::How;
use crate::protocol::text::preview;
use crate::registry::fetch::Fetched;
use crate::registry::reach::parse_url;
use crate::registry::{Call, CallError, Group, Level, Output, Spec, Tool};
use crate::tools::fail;
use crate::world::net;

/// Make a picture and save it as a new file.
#[derive(Deserialize, JsonSchema)]
pub struct GenerateImage {
    prompt: String,
    /// Such as images/cat.png
    path: Option<String>,
}

impl Tool for GenerateImage {
    const SPEC: Spec = Spec::new("generate_image", Group::Web, Level::Reach);

    async fn call(self, cx: &Call<'_>) -> Result<Output, CallError> {
        let Some(base) = &cx.present.config.settings.tools.images.base_url else {
            return fail("no images endpoint is set up; the owner can set tools.images.base_url");
        };
        let place =
            cx.scope.place(&self.path.unwrap_or_else(|| format!("images/run-{}-{}.png", cx.caller.run, cx.slot())))?;
        // Before the picture is paid for.
        cx.check_place(&place)?;
        if cx.content(&place)?.is_some() {
            return fail(format!("{} exists already; choose another name", place.key));
        }
        if !cx.reach_out("a request for a picture")? {
            return Ok(Output::text(format!("{} was not made, since this is a rehearsal", place.key)));
        }
        let bytes = generate(cx, base, &self.prompt).await.inspect_err(|_| cx.retract()).map_err(CallError::Failed)?;
        cx.retract();
        cx.write(&place, How::Write, None, Some(&bytes))?;
        Ok(Output::text(format!("saved {}", place.key)))
    }
}

async fn generate(cx: &Call<'_>, base: &str, prompt: &str) -> Result<Vec<u8>, String> {
    let (config, settings) = (&cx.present.config, &cx.present.config.settings.tools.images);
    let key = settings
        .api_key
        .as_ref()
        .map(|name| config.secret(name).ok_or(format!("{name} is not set in .env")))
        .transpose()?;
    // No `response_format`: OpenAI's newer models refuse it, so both forms of answer are taken.
    let mut body = json!({ "prompt": prompt, "model": settings.model, "size": settings.size });
    body.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    let url = net::below(base, "images/generations")?;
    let client = net::builder(&url).build().map_err(net::describe)?;
    let request = key.into_iter().fold(client.post(url.clone()).json(&body), reqwest::RequestBuilder::bearer_auth);
    let fetched = Fetched::slowly(url, request).await?;
    let answer: Value = serde_json::from_slice(&fetched.body).unwrap_or_default();
    if !fetched.status.is_success() {
        return Err(format!(
            "the images endpoint answered {}: {}",
            fetched.status,
            preview(answer["error"]["message"].as_str().unwrap_or_default(), 400)
        ));
    }
    let [input, output] = ["input_tokens", "output_tokens"].map(|name| answer["usage"][name].as_u64().unwrap_or(0));
    cx.count("image", settings.model.as_deref().unwrap_or("images"), Usage { input, output, ..Usage::default() });
    let bytes = match (answer["data"][0]["b64_json"].as_str(), answer["data"][0]["url"].as_str().map(parse_url)) {
        (Some(text), _) => BASE64_STANDARD.decode(text).map_err(|_| "the picture is not valid base64")?,
        (None, Some(Ok(url))) if url.origin() == fetched.url.origin() => {
            service(cx, url, |client, url| client.get(url)).await?.body
        }
        (None, Some(Ok(url))) => {
            let route = cx.reach().route(url).await?;
            Fetched::from(route.url.clone(), route.client().build().map_err(net::describe)?.get(route.url.clone()))
                .await?
                .body
        }
        _ => Vec::new(),
    };
    if infer::is_image(&bytes) { Ok(bytes) } else { Err("the images endpoint sent no picture".into()) }
}
