//! A request in each vendor's dialect.

use serde_json::{Value, json};

use crate::home::settings::{Backend, Llm};
use crate::llm::server::overlay;
use crate::llm::{Request, tools};
use crate::protocol::chat::{Message, Reply, ToolCall};

/// What Gemini takes in place of a thought signature, on a call that another model made.
const UNSIGNED: &str = "skip_thought_signature_validator";

#[derive(Clone, Copy, PartialEq)]
pub struct Dialect {
    backend: Backend,
    /// The field that limits the reply.
    limit: &'static str,
    /// Some of OpenAI's models take tools on this wire only with reasoning off.
    effortless: bool,
    /// It can be held to JSON, but not to a schema.
    schemaless: bool,
}

impl Dialect {
    pub fn of(backend: Backend) -> Self {
        let newer = matches!(backend, Backend::OpenAi | Backend::Groq | Backend::Bedrock);
        let limit = if newer { "max_completion_tokens" } else { "max_tokens" };
        Self { backend, limit, effortless: false, schemaless: backend == Backend::DeepSeek }
    }

    /// With what a refusal asks for. Nothing is ever unlearned, so asking again comes to an end.
    pub fn taught(self, refusal: &str) -> Self {
        Self {
            limit: if refusal.contains("Use 'max_completion_tokens'") { "max_completion_tokens" } else { self.limit },
            effortless: self.effortless || refusal.contains("tools") && refusal.contains("reasoning_effort"),
            schemaless: self.schemaless || refusal.contains("not support response format `json_schema`"),
            ..self
        }
    }

    pub fn body(self, request: &Request, model: &str, settings: &Llm) -> Value {
        let has_tools = !request.tools.is_empty();
        let format = |schema| match self.schemaless {
            true => json!({"type": "json_object"}),
            false => json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}),
        };
        let mut messages = self.messages(&request.messages);
        // `json_object` is refused unless the prompt speaks of JSON, and tells the model nothing of the shape.
        if let Some(schema) = request.schema.as_ref().filter(|_| self.schemaless)
            && let Some(Value::String(text)) =
                messages.iter_mut().map(|turn| &mut turn["content"]).rfind(|it| it.is_string())
        {
            *text += &format!("\n\nReply with JSON that fits this schema: {schema}");
        }
        let caches_on_request = self.backend == Backend::OpenRouter && model.starts_with("anthropic/");
        let mut body = json!({
            "model": model,
            "messages": messages,
            "tools": has_tools.then(|| tools::declare(&request.tools, self.backend != Backend::Gemini)),
            self.limit: request.max_tokens,
            "temperature": settings.temperature,
            "reasoning_effort": (self.effortless && has_tools).then_some("none"),
            "cache_control": (caches_on_request && has_tools).then(|| json!({"type": "ephemeral"})),
            "response_format": request.schema.as_ref().map(format),
            "stream": true,
            // Mistral refuses the field, and counts without being asked.
            "stream_options": (self.backend != Backend::Mistral).then(|| json!({"include_usage": true})),
        });
        overlay(&mut body, &settings.extra_body);
        body
    }

    fn messages(self, messages: &[Message]) -> Vec<Value> {
        let mut turns = Vec::<Value>::new();
        for turn in messages.chunk_by(|a, b| a.is_users() && b.is_users()) {
            // Mistral refuses a user's turn straight after a result.
            if self.backend == Backend::Mistral
                && turn[0].is_users()
                && turns.last().is_some_and(|last| last["role"] == "tool")
            {
                turns.push(json!({"role": "assistant", "content": "…"}));
            }
            turns.push(match turn {
                [Message::System(text)] => json!({"role": "system", "content": text}),
                [Message::User(text)] => json!({"role": "user", "content": text}),
                [Message::Tool { call_id, text, .. }] => {
                    json!({"role": "tool", "tool_call_id": call_id, "content": text})
                }
                [Message::Assistant(reply)] => self.assistant(reply),
                parts => json!({"role": "user", "content": parts.iter().filter_map(part).collect::<Value>()}),
            });
        }
        turns
    }

    fn assistant(self, reply: &Reply) -> Value {
        let mut calls: Vec<_> = reply.calls.iter().map(call).collect();
        if let Some(first) =
            calls.first_mut().filter(|first| self.backend == Backend::Gemini && first["extra_content"].is_null())
        {
            first["extra_content"] = json!({"google": {"thought_signature": UNSIGNED}});
        }
        let mut turn = json!({
            "role": "assistant",
            "content": reply.text,
            "tool_calls": (!calls.is_empty()).then_some(calls),
            // DeepSeek wants the field on every turn, those of other models too.
            "reasoning_content": (self.backend == Backend::DeepSeek).then_some(""),
        });
        overlay(&mut turn, &reply.echo);
        turn
    }
}

fn part(message: &Message) -> Option<Value> {
    match message {
        Message::User(text) => Some(json!({"type": "text", "text": text})),
        Message::Image { media_type, base64 } => {
            Some(json!({"type": "image_url", "image_url": {"url": format!("data:{media_type};base64,{base64}")}}))
        }
        _ => None,
    }
}

fn call(call: &ToolCall) -> Value {
    let function = json!({"name": call.name, "arguments": call.args.to_string()});
    let fields = [("id", json!(call.id)), ("type", json!("function")), ("function", function)];
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(call.echo.clone()).collect()
}
