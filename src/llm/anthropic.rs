//! Anthropic's Messages wire, as Anthropic and Bedrock serve it.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::home::settings::Llm;
use crate::llm::openai::extend;
use crate::llm::server::{Body, Server, overlay};
use crate::llm::{Answer, ModelError, OnText, Profile, Request, Wire, tools};
use crate::protocol::chat::{DISPLAY, Message, Reply, ToolCall, ToolDef, Usage};

/// The least that a current Claude model has.
const USUAL_WINDOW: usize = 200_000;
/// Where a reply's `echo` keeps its signed thinking blocks.
const THINKING: &str = "thinking";

pub struct Anthropic {
    server: Server,
    settings: Llm,
    profile: Profile,
}

impl Anthropic {
    pub fn new(server: Server, settings: &Llm, model: &str) -> Self {
        let profile = Profile {
            model: model.into(),
            window: settings.context_window.unwrap_or(USUAL_WINDOW),
            native_tools: true,
        };
        Self { server, settings: settings.clone(), profile }
    }

    /// The type and the beta of the model's own computer tool. A model that is not known to have one gets an ordinary tool.
    fn computer_tool(&self) -> Option<(&'static str, &'static str)> {
        let is = |name: &&str| self.profile.model.contains(name);
        if ["opus-4-5", "opus-4-6", "opus-4-7", "sonnet-4-6"].iter().any(is) {
            return Some(("computer_20251124", "computer-use-2025-11-24"));
        }
        let earlier = [
            "sonnet-4-5",
            "haiku-4-5",
            "opus-4-1",
            "opus-4-0",
            "opus-4-2025",
            "sonnet-4-0",
            "sonnet-4-2025",
            "3-7-sonnet",
        ];
        earlier.iter().any(is).then_some(("computer_20250124", "computer-use-2025-01-24"))
    }

    async fn post(&self, request: &Request, with_thinking: bool) -> Result<Body<'_>, ModelError> {
        let uses_computer = request.tools.iter().any(|tool| tool.parameters.get(DISPLAY).is_some());
        let beta = self.computer_tool().filter(|_| uses_computer).map(|(_, beta)| beta);
        self.server.post_in_beta("/v1/messages", &self.body(request, with_thinking), beta).await
    }

    fn body(&self, request: &Request, with_thinking: bool) -> Value {
        let (mut system, mut turns) = (Vec::new(), Vec::<(&str, Vec<Value>)>::new());
        for message in &request.messages {
            match (blocks(message, with_thinking), turns.last_mut()) {
                (("system", blocks), _) => system.extend(blocks),
                ((_, blocks), _) if blocks.is_empty() => {}
                ((role, blocks), Some((last, earlier))) if *last == role => earlier.extend(blocks),
                (turn, _) => turns.push(turn),
            }
        }
        // The first mark caches what all runs share. The second caches this run so far, if it can have a next round.
        let history = turns.last_mut().filter(|_| !request.tools.is_empty()).and_then(|(_, blocks)| blocks.last_mut());
        for block in system.last_mut().into_iter().chain(history) {
            block["cache_control"] = json!({"type": "ephemeral"});
        }
        let tool = |tool: &ToolDef| match (tool.parameters.get(DISPLAY), self.computer_tool()) {
            (Some(size), Some((kind, _))) if tool.name == "computer" => {
                json!({"type": kind, "name": tool.name, "display_width_px": size[0], "display_height_px": size[1]})
            }
            _ => json!({"name": tool.name, "description": tool.description, "input_schema": tools::parameters(tool)}),
        };
        let mut body = json!({
            "model": self.profile.model,
            "max_tokens": request.max_tokens,
            "system": (!system.is_empty()).then_some(system),
            "messages": turns.iter().map(|(role, blocks)| json!({"role": role, "content": blocks})).collect::<Value>(),
            "tools": (!request.tools.is_empty()).then(|| request.tools.iter().map(tool).collect::<Value>()),
            "output_config": request.schema.as_ref().map(|schema| json!({"format": {"type": "json_schema", "schema": schema}})),
            "temperature": self.settings.temperature,
            "stream": true,
        });
        overlay(&mut body, &self.settings.extra_body);
        // A thinking budget has to be below the reply's limit, which short calls lower.
        if body["thinking"]["budget_tokens"].as_u64() >= body["max_tokens"].as_u64()
            && let Some(fields) = body.as_object_mut()
        {
            fields.shift_remove("thinking");
        }
        body
    }
}

fn blocks(message: &Message, with_thinking: bool) -> (&'static str, Vec<Value>) {
    // An empty text block is refused.
    let text = |text: &str| Vec::from_iter((!text.trim().is_empty()).then(|| json!({"type": "text", "text": text})));
    match message {
        Message::System(words) => ("system", text(words)),
        Message::User(words) => ("user", text(words)),
        Message::Image { media_type, base64 } => (
            "user",
            vec![json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": base64}})],
        ),
        Message::Tool { call_id, text, .. } => {
            ("user", vec![json!({"type": "tool_result", "tool_use_id": call_id, "content": text})])
        }
        Message::Assistant(reply) => {
            let thinking = reply.echo.get(THINKING).and_then(Value::as_array).filter(|_| with_thinking);
            let call =
                |call: &ToolCall| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.args});
            let thinking = thinking.into_iter().flatten().cloned();
            ("assistant", thinking.chain(text(&reply.text)).chain(reply.calls.iter().map(call)).collect())
        }
    }
}

#[async_trait]
impl Wire for Anthropic {
    async fn profile(&self) -> Result<Profile, ModelError> {
        Ok(self.profile.clone())
    }

    async fn send(&self, request: &Request, on_text: OnText<'_>) -> Result<Answer, ModelError> {
        let mut body = match self.post(request, true).await {
            // A signature can be bound to the history before it, which changes when old rounds shrink.
            Err(ModelError::Refused(cause)) if cause.contains("signature") || cause.contains("`thinking`") => {
                self.post(request, false).await?
            }
            body => body?,
        };
        let mut draft = Draft::default();
        while let Some(line) = body.line().await? {
            match line.split_once(':') {
                Some(("data", event)) if draft.add(&self.server.parse(event)?, on_text) => return Ok(draft.answer()),
                Some(("data" | "event" | "id" | "retry", _)) => {}
                _ => return Err(self.server.malformed(&line)),
            }
        }
        Err(self.server.ended_early())
    }
}

/// A message, put together from its events.
#[derive(Default)]
struct Draft {
    blocks: BTreeMap<Option<u64>, Value>,
    usage: Value,
    stop: Value,
}

impl Draft {
    /// True at the end of the message.
    fn add(&mut self, event: &Value, on_text: OnText<'_>) -> bool {
        let (index, delta) = (event["index"].as_u64(), &event["delta"]);
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => on_text(""),
            "content_block_start" if event["content_block"].is_object() => {
                self.blocks.insert(index, event["content_block"].clone());
            }
            "content_block_delta" => {
                on_text(delta["text"].as_str().unwrap_or_default());
                for field in ["text", "thinking", "signature", "partial_json"]
                    .into_iter()
                    .filter(|field| !delta[field].is_null())
                {
                    extend(&mut self.blocks.entry(index).or_default()[field], &delta[field]);
                }
            }
            "message_delta" => self.stop = delta.clone(),
            "message_stop" => return true,
            _ => {}
        }
        // Later counts are totals, and replace the earlier ones.
        let counts = [&event["message"]["usage"], &event["usage"]].into_iter().filter_map(Value::as_object).flatten();
        counts.filter(|(_, count)| !count.is_null()).for_each(|(name, count)| self.usage[name] = count.clone());
        false
    }

    fn answer(self) -> Answer {
        let reason = self.stop["stop_reason"].as_str().unwrap_or_default();
        let mut reply =
            Reply { cut_off: matches!(reason, "max_tokens" | "model_context_window_exceeded"), ..Reply::default() };
        for block in self.blocks.values() {
            let text = |field: &str| block[field].as_str().unwrap_or_default();
            match text("type") {
                "text" => reply.text += text("text"),
                "thinking" | "redacted_thinking" => {
                    reply.reasoning += text("thinking");
                    extend(reply.echo.entry(THINKING).or_insert(Value::Null), &json!([block]));
                }
                "tool_use" => {
                    let args = if text("partial_json").is_empty() { &block["input"] } else { &block["partial_json"] };
                    reply.calls.push(ToolCall {
                        id: text("id").into(),
                        name: text("name").into(),
                        args: args.clone(),
                        ..ToolCall::default()
                    });
                }
                _ => {}
            }
        }
        let count = |name: &str| self.usage[name].as_u64().unwrap_or(0);
        let (cached, cache_write) = (count("cache_read_input_tokens"), count("cache_creation_input_tokens"));
        // `input_tokens` counts only what the cache had no part in.
        let input = count("input_tokens").saturating_add(cached).saturating_add(cache_write);
        let reasoning = self.usage["output_tokens_details"]["thinking_tokens"].as_u64().unwrap_or(0);
        let usage =
            (input > 0).then(|| Usage { input, output: count("output_tokens"), cached, cache_write, reasoning });
        let details = ["explanation", "category"].iter().find_map(|field| self.stop["stop_details"][field].as_str());
        let failure = (reason == "refusal")
            .then(|| ModelError::Refused(format!("it declined to answer ({})", details.unwrap_or("its safety rules"))));
        Answer { reply, usage, failure }
    }
}
