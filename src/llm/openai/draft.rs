//! A reply, put together from its pieces.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::llm::failure::unavailable;
use crate::llm::{Answer, ModelError, OnText};
use crate::protocol::chat::{ToolCall, Usage};
use crate::protocol::text::preview;

/// The names under which servers give reasoning as text.
const REASONING: [&str; 3] = ["reasoning_content", "reasoning", "thinking"];

#[derive(Default)]
pub struct Draft {
    answer: Answer,
    /// The position of the latest call under each of the server's indices.
    slots: HashMap<Option<u64>, usize>,
    refusal: String,
    /// Reasoning came as parts of the content, as Mistral sends it.
    in_parts: bool,
    pub begun: bool,
    pub finished: bool,
}

impl Draft {
    pub fn add(&mut self, chunk: &Value, on_text: OnText<'_>) {
        self.answer.usage = usage(&chunk["usage"]).or_else(|| usage(&chunk["x_groq"]["usage"])).or(self.answer.usage);
        if let Some(cause) = chunk["x_groq"]["error"].as_str() {
            self.answer.failure = Some(gave_up(cause));
        }
        let Some(choice) = chunk["choices"].get(0) else { return };
        self.begun = true;
        let (reply, delta) = (&mut self.answer.reply, choice.get("message").unwrap_or(&choice["delta"]));
        let piece = text(&delta["content"]);
        on_text(&piece);
        reply.text += &piece;
        self.refusal += &text(&delta["refusal"]);
        for part in delta["content"].as_array().into_iter().flatten().filter(|part| part["type"] == "thinking") {
            reply.reasoning += &text(&part["thinking"]);
            self.in_parts = true;
        }
        reply.reasoning.extend(REASONING.iter().find_map(|name| delta[name].as_str()));
        for name in
            REASONING.into_iter().chain(["reasoning_details", "extra_content"]).filter(|name| !delta[name].is_null())
        {
            extend(reply.echo.entry(name).or_insert(Value::Null), &delta[name]);
        }
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            reply.cut_off |= matches!(reason, "length" | "model_length");
            self.finished = true;
            if reason.starts_with("content_filter") {
                let cause = choice["native_finish_reason"].as_str().unwrap_or(reason);
                self.answer.failure =
                    Some(ModelError::Refused(format!("a content filter stopped the reply ({cause})")));
            } else if reason.starts_with("function_call_filter") {
                self.answer.failure = Some(ModelError::Botched(preview(reason, 300)));
            } else if matches!(reason, "error" | "insufficient_system_resource") {
                self.answer.failure = Some(gave_up(reason));
            }
        }
        for piece in delta["tool_calls"].as_array().into_iter().flatten() {
            self.add_call(piece);
        }
    }

    pub fn answer(mut self) -> Answer {
        let reply = &mut self.answer.reply;
        if self.in_parts {
            let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": reply.reasoning}]});
            let said = (!reply.text.is_empty()).then(|| json!({"type": "text", "text": reply.text}));
            reply.echo.insert("content".into(), [thinking].into_iter().chain(said).collect());
        }
        if let Some(Value::Array(details)) = reply.echo.get_mut("reasoning_details") {
            details.dedup_by(joins);
        }
        if !self.refusal.is_empty() {
            self.answer.failure = Some(ModelError::Refused(preview(&self.refusal, 2000)));
        }
        self.answer
    }

    fn add_call(&mut self, piece: &Value) {
        let calls = &mut self.answer.reply.calls;
        let (index, function) = (piece["index"].as_u64(), &piece["function"]);
        let [id, name] = [&piece["id"], &function["name"]].map(|field| field.as_str().unwrap_or_default());
        // Some servers number every call 0, or none at all; a name under another id then starts the next.
        let is_next = |call: &ToolCall| {
            !name.is_empty() && !call.name.is_empty() && if id.is_empty() { index.is_none() } else { id != call.id }
        };
        let at = self.slots.get(&index).copied().filter(|&at| !is_next(&calls[at])).unwrap_or_else(|| {
            calls.push(ToolCall { id: id.into(), ..ToolCall::default() });
            calls.len() - 1
        });
        self.slots.insert(index, at);
        let call = &mut calls[at];
        if call.name != name {
            call.name += name;
        }
        extend(&mut call.args, &function["arguments"]);
        for (field, value) in piece.as_object().into_iter().flatten() {
            if !value.is_null() && !["index", "id", "type", "function"].contains(&field.as_str()) {
                call.echo.insert(field.clone(), value.clone());
            }
        }
    }
}

fn gave_up(cause: &str) -> ModelError {
    unavailable(format!("the model server gave up on its reply ({})", preview(cause, 300)))
}

/// Adds the next piece of a streamed field.
pub fn extend(field: &mut Value, piece: &Value) {
    match (field, piece) {
        (_, Value::Null) => {}
        (Value::String(text), Value::String(more)) => text.push_str(more),
        (Value::Array(items), Value::Array(more)) => items.extend_from_slice(more),
        (field, _) => *field = piece.clone(),
    }
}

/// A string, or the text in a list of parts.
fn text(content: &Value) -> String {
    match content {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        text => text.as_str().unwrap_or_default().into(),
    }
}

/// OpenRouter streams a block of reasoning in pieces, and its signature holds only for the whole.
fn joins(piece: &mut Value, block: &mut Value) -> bool {
    let readable = piece["type"] == "reasoning.text" || piece["type"] == "reasoning.summary";
    let same = readable && piece["type"] == block["type"] && piece["index"] == block["index"];
    for field in ["text", "summary", "signature"].into_iter().filter(|field| same && !piece[field].is_null()) {
        extend(&mut block[field], &piece[field]);
    }
    same
}

fn usage(counts: &Value) -> Option<Usage> {
    let count = |paths: &[&str]| paths.iter().find_map(|path| counts.pointer(path)?.as_u64()).unwrap_or(0);
    let (input, output) = (count(&["/prompt_tokens"]), count(&["/completion_tokens"]));
    // Gemini counts its thinking in the total alone.
    let unseen = count(&["/total_tokens"]).saturating_sub(input).saturating_sub(output);
    (input > 0).then(|| Usage {
        input,
        output: output + unseen,
        cached: count(&["/prompt_tokens_details/cached_tokens", "/prompt_cache_hit_tokens", "/cached_tokens"]),
        cache_write: count(&["/prompt_tokens_details/cache_write_tokens"]),
        reasoning: count(&["/completion_tokens_details/reasoning_tokens", "/reasoning_tokens"]).max(unseen),
    })
}
