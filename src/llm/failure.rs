//! What a server's error means for the next step.

use std::time::Duration;

use chrono::DateTime;
use serde_json::Value;

use crate::llm::ModelError;
use crate::protocol::{Clock, SystemClock};

/// How long an account without credit is left alone.
const TOP_UP: Duration = Duration::from_secs(300);
/// What OpenAI and Anthropic call an empty account, or a spending limit that was reached.
const SPENT: [&str; 7] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "api_key_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "enforced_spend_limit_reached",
];

pub fn unavailable(cause: impl Into<String>) -> ModelError {
    ModelError::Unavailable { cause: cause.into(), retry_after: None }
}

/// A `Retry-After` header: seconds, or a date.
pub fn retry_after(header: &str) -> Option<Duration> {
    match header.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => (DateTime::parse_from_rfc2822(header).ok()?.to_utc() - SystemClock.now()).to_std().ok(),
    }
}

/// The part of an error body that holds its fields.
fn fields(body: &Value) -> &Value {
    // Gemini wraps it in a list.
    let body = body.get(0).unwrap_or(body);
    body.get("error").unwrap_or(body)
}

/// The wait that Gemini asks for in the body.
pub fn retry_delay(body: &Value) -> Option<Duration> {
    retry_after(
        fields(body)["details"]
            .as_array()?
            .iter()
            .find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s'))?,
    )
}

pub fn message(body: &Value) -> String {
    let error = fields(body);
    let text = [&error["message"], &error["Message"], &error["detail"], error].into_iter().find_map(Value::as_str);
    // OpenRouter's own message says only that the provider failed.
    let passed_on = error["metadata"]["raw"].as_str().map(|raw| format!(": {raw}")).unwrap_or_default();
    text.map_or_else(|| error.to_string(), str::to_owned) + &passed_on
}

/// The status of an error that came inside a successful response.
pub fn inner_status(body: &Value) -> u16 {
    let error = fields(body);
    let usual = if error["type"] == "invalid_request_error" { 400 } else { 500 };
    error["code"]
        .as_u64()
        .and_then(|code| code.try_into().ok())
        .filter(|code| (400..600).contains(code))
        .unwrap_or(usual)
}

/// Sorts an error by its status and fields. `cause` is what the owner will read.
pub fn classify(status: u16, body: &Value, cause: String) -> ModelError {
    let error = fields(body);
    let named =
        |name: &str| [&error["code"], &error["type"], &error["details"]["error_code"]].iter().any(|it| *it == name);
    if named("tool_use_failed") {
        return ModelError::Botched(cause);
    }
    // Most servers give a full window and missing support no code, only words. Together says it with a 403.
    let words =
        if matches!(status, 400 | 403 | 404 | 422 | 500 | 501) { message(body).to_lowercase() } else { String::new() };
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    // OpenAI's words for a request that is larger than a whole minute's allowance.
    let never_allowed = status == 429 && message(body).starts_with("Request too large");
    if status == 413
        || never_allowed
        || named("context_length_exceeded")
        || named("exceed_context_size_error")
        || says(&["context length", "context size", "context window", "context limit", "maximum prompt length"])
        || says(&["`inputs` tokens + `max_new_tokens`"])
        || says(&["prompt is too long", "input is too long", "maximum number of tokens", "length of the messages"])
    {
        return ModelError::Overflow(cause);
    }
    if says(&["image", "multimodal", "vision"])
        && says(&["not support", "unsupported", "only supported", "no endpoints", "unknown variant"])
    {
        return ModelError::NoImages(cause);
    }
    if error["param"] == "tools"
        || says(&["tool"]) && says(&["not support", "unsupported", "--jinja", "--enable-auto", "no endpoints"])
    {
        return ModelError::NoTools(cause);
    }
    match status {
        _ if status == 402 || SPENT.into_iter().any(named) || says(&["credit balance", "api usage limits"]) => {
            ModelError::Unavailable {
                cause: format!("{cause}. Top up the account, or raise its limit"),
                retry_after: Some(TOP_UP),
            }
        }
        // OpenRouter's moderation, which no other key would pass.
        403 if error["metadata"]["reasons"].is_array() => ModelError::Refused(cause),
        _ if matches!(status, 401 | 403) || says(&["valid api key", "api key not valid"]) => ModelError::Denied(cause),
        _ if status == 404 || named("model_not_found") => {
            unavailable(format!("{cause}. Load the model there, or check llm.model and llm.base_url"))
        }
        408 | 409 | 424 | 425 | 429 | 498.. => unavailable(cause),
        300..=399 => {
            ModelError::Refused(format!("{cause}. Redirects are not followed: set llm.base_url to the new address"))
        }
        _ => ModelError::Refused(cause),
    }
}
