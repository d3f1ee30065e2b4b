//! Each vendor's requests, and replies in the shapes that it documents.

use super::*;
use crate::llm::choose::address;

/// Each block as its start and its deltas.
fn claude_says(blocks: &[(Value, Vec<Value>)], stop: Value) -> Response {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 30, "output_tokens": 1});
    let mut events =
        vec![json!({"type": "message_start", "message": {"content": [], "usage": usage}}), json!({"type": "ping"})];
    for (index, (start, deltas)) in blocks.iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": stop, "usage": {"input_tokens": null, "output_tokens": 50}}));
    sse(events.into_iter().chain([json!({"type": "message_stop"})]))
}

fn claude_thinks_and_calls() -> Response {
    let thoughts = vec![
        json!({"type": "thinking_delta", "thinking": "Look first."}),
        json!({"type": "signature_delta", "signature": "c2ln"}),
    ];
    let pieces =
        ["", "{\"path\":", "\"a.md\"}"].map(|piece| json!({"type": "input_json_delta", "partial_json": piece}));
    let blocks = [
        (json!({"type": "thinking", "thinking": "", "signature": ""}), thoughts),
        (json!({"type": "redacted_thinking", "data": "b3BhcXVl"}), vec![]),
        (json!({"type": "text", "text": ""}), vec![json!({"type": "text_delta", "text": "One moment."})]),
        (json!({"type": "tool_use", "id": "toolu_1", "name": "read_file", "input": {}}), pieces.into()),
    ];
    claude_says(&blocks, json!({"stop_reason": "tool_use"}))
}

fn image() -> Message {
    Message::Image { media_type: "image/png".into(), base64: "AAAA".into() }
}

/// The history after `reply`, as it comes back from the journal.
fn after(reply: &Reply) -> Vec<Message> {
    let stored = serde_json::from_value(json!(reply)).unwrap();
    vec![
        Message::System("Be brief.".into()),
        user("Go"),
        Message::Assistant(stored),
        result(&reply.calls[0].id, "read_file", "ok"),
    ]
}

#[tokio::test]
async fn claude_gets_its_signed_thinking_back_and_its_cache_is_counted() {
    for (backend, model) in [(Backend::Anthropic, "claude"), (Backend::Bedrock, "eu.anthropic.claude")] {
        let mock = Mock::replying([claude_thinks_and_calls(), claude_thinks_and_calls()]).await;
        let rig = vendor(&mock, backend, model);
        let reply = rig.ask("Go").await.unwrap();
        assert_eq!(
            (&*reply.text, &*reply.reasoning, &reply.calls[0].args),
            ("One moment.", "Look first.", &json!({"path": "a.md"}))
        );
        assert_eq!(rig.shown.lock().concat(), "One moment.");
        assert_eq!(*rig.bills.lock(), [Usage { input: 240, output: 50, cached: 200, cache_write: 30, reasoning: 0 }]);
        vendor(&mock, backend, model).send([after(&reply), vec![image()]].concat()).await.unwrap();
        let (headers, body) = &mock.chats.lock()[1];
        assert!(
            headers["x-api-key"] == SECRET
                && headers["anthropic-version"] == "2023-06-01"
                && !headers.contains_key("authorization")
        );
        let (said, results) = (&body["messages"][1]["content"], &body["messages"][2]["content"]);
        assert_eq!(said[0], json!({"type": "thinking", "thinking": "Look first.", "signature": "c2ln"}));
        assert!(
            said[1]["data"] == "b3BhcXVl"
                && said[3]["id"] == results[0]["tool_use_id"]
                && results[1]["source"]["data"] == "AAAA"
        );
        assert!(body["system"][0]["cache_control"].is_object() && results[1]["cache_control"].is_object());
        assert!(body["tools"][0]["input_schema"].is_object() && body["max_tokens"] == 4096);
    }
}

#[tokio::test]
async fn a_claude_that_has_a_computer_tool_of_its_own_gets_that() {
    let parameters = json!({"type": "object", crate::protocol::chat::DISPLAY: [1280, 720]});
    let tools = vec![ToolDef { name: "computer".into(), description: String::new(), parameters }];
    for (model, version) in
        [("claude-sonnet-4-5", "2025-01-24"), ("claude-sonnet-4-6", "2025-11-24"), ("claude-unknown", "")]
    {
        let (own, kind) = (!version.is_empty(), format!("computer_{}", version.replace('-', "")));
        let mock = Mock::replying([claude_thinks_and_calls()]).await;
        let request = Request { messages: vec![user("Go")], tools: tools.clone(), ..Request::default() };
        let tag = Tag { run: None, agenda: "Test".into(), purpose: "plan" };
        vendor(&mock, Backend::Anthropic, model).model.complete(request, &tag, &|_| {}).await.unwrap();
        let (headers, body) = &mock.chats.lock()[0];
        let tool = &body["tools"][0];
        assert_eq!(headers.get("anthropic-beta").is_some_and(|beta| *beta == format!("computer-use-{version}")), own);
        assert_eq!(tool["type"] == kind && tool["display_width_px"] == 1280, own);
        assert_eq!(tool["input_schema"].is_object(), !own);
    }
}

#[tokio::test]
async fn thinking_whose_signature_no_longer_holds_is_left_out() {
    let stale = json!({"type": "error", "error": {"type": "invalid_request_error", "message": "Invalid `signature` in `thinking` block"}});
    let mock = Mock::replying([claude_thinks_and_calls(), status(400, stale), claude_thinks_and_calls()]).await;
    let rig = vendor(&mock, Backend::Anthropic, "claude");
    rig.send(after(&rig.ask("Go").await.unwrap())).await.unwrap();
    assert!(!mock.body(2).to_string().contains("c2ln"));
}

#[tokio::test]
async fn a_refusal_in_a_reply_names_its_cause_and_is_paid_for() {
    let declined = json!({"stop_reason": "refusal", "stop_details": {"type": "refusal", "category": "cyber", "explanation": null}});
    for (backend, reply, cause, input) in [
        (Backend::Anthropic, claude_says(&[], declined), "cyber", 240),
        (Backend::OpenAi, stream([json!({"refusal": "I will not."})], "stop"), "I will not.", 70),
        (Backend::Gemini, stream([json!({"content": "So"})], "content_filter"), "content filter", 70),
    ] {
        let rig = vendor(&Mock::replying([reply]).await, backend, "any");
        assert!(matches!(rig.ask("Go").await, Err(ModelError::Refused(told)) if told.contains(cause)), "{backend}");
        assert_eq!(rig.bills.lock()[0].input, input);
    }
}

#[tokio::test]
async fn each_vendors_errors_are_sorted_by_what_happens_next() {
    let claude = |kind: &str, message: &str| json!({"type": "error", "error": {"type": kind, "message": message}});
    let delay = json!([{"error": {"code": 429, "message": "Quota", "details": [{"retryDelay": "41s"}]}}]);
    for (backend, reply, sorted) in [
        (Backend::Anthropic, status(529, claude("overloaded_error", "Overloaded")), "Unavailable"),
        (Backend::Anthropic, sse([claude("overloaded_error", "Overloaded")]), "Unavailable"),
        (
            Backend::Anthropic,
            status(400, claude("invalid_request_error", "prompt is too long: 3 tokens > 2 maximum")),
            "Overflow",
        ),
        (Backend::Anthropic, status(400, claude("invalid_request_error", "Your credit balance is too low")), "Top up"),
        (Backend::OpenAi, status(429, json!({"error": {"message": "Quota", "code": "insufficient_quota"}})), "Top up"),
        (Backend::DeepSeek, status(402, json!({"error": {"message": "Insufficient Balance"}})), "Top up"),
        (Backend::Gemini, status(429, delay), "Some(4"),
        (
            Backend::Gemini,
            status(400, json!([{"error": {"code": 400, "message": "API key not valid."}}])),
            "Check GEMINI_API_KEY",
        ),
        (Backend::Bedrock, status(403, json!({"Message": "Authentication failed"})), "403: Authentication failed"),
        (Backend::Groq, status(498, json!({"error": {"message": "No capacity"}})), "Unavailable"),
        (
            Backend::Mistral,
            status(422, json!({"object": "error", "message": {"detail": [{"msg": "Extra inputs"}]}})),
            "Extra inputs",
        ),
        (
            Backend::OpenRouter,
            status(400, json!({"error": {"message": "Provider error", "metadata": {"raw": "context length"}}})),
            "Overflow",
        ),
    ] {
        let error = vendor(&Mock::replying([reply]).await, backend, "any").ask("Go").await.unwrap_err();
        assert!(format!("{error:?}").contains(sorted), "{backend}: {error:?}");
    }
}

#[tokio::test]
async fn each_vendor_gets_its_own_words_and_its_usage_is_split() {
    let details =
        json!({"prompt_tokens_details": {"cached_tokens": 60}, "completion_tokens_details": {"reasoning_tokens": 5}});
    for (backend, limit, extra, (output, cached, reasoning)) in [
        (Backend::OpenAi, "max_completion_tokens", details.clone(), (7, 60, 5)),
        (Backend::Bedrock, "max_completion_tokens", json!({}), (7, 0, 0)),
        (Backend::Groq, "max_completion_tokens", details.clone(), (7, 60, 5)),
        (Backend::Gemini, "max_tokens", json!({"total_tokens": 100}), (30, 0, 23)),
        (
            Backend::DeepSeek,
            "max_tokens",
            json!({"prompt_cache_hit_tokens": 64, "prompt_cache_miss_tokens": 6}),
            (7, 64, 0),
        ),
        (Backend::Together, "max_tokens", json!({"cached_tokens": 9, "reasoning_tokens": 2}), (7, 9, 2)),
        (Backend::Mistral, "max_tokens", json!({"total_tokens": 77}), (7, 0, 0)),
        (Backend::OpenRouter, "max_tokens", details.clone(), (7, 60, 5)),
        (Backend::HuggingFace, "max_tokens", json!({}), (7, 0, 0)),
    ] {
        let mut chunk = json!({"usage": extra});
        (chunk["usage"]["prompt_tokens"], chunk["usage"]["completion_tokens"]) = (70.into(), 7.into());
        chunk = if backend == Backend::Groq { json!({"x_groq": chunk}) } else { chunk };
        chunk["choices"] = json!([{"index": 0, "delta": {"content": "Hi"}, "finish_reason": "stop"}]);
        let mock = Mock::replying([sse([chunk])]).await;
        let rig = vendor(&mock, backend, "anthropic/any");
        rig.send(vec![user("What is this?"), image()]).await.unwrap();
        assert_eq!(*rig.bills.lock(), [Usage { input: 70, output, cached, reasoning, cache_write: 0 }], "{backend}");
        let (headers, body) = &mock.chats.lock()[0];
        assert!(headers["authorization"] == format!("Bearer {SECRET}") && body[limit] == 4096, "{backend}");
        assert_eq!(body["messages"][0]["content"][1]["image_url"]["url"], "data:image/png;base64,AAAA");
        assert_eq!(body["stream_options"].is_null(), backend == Backend::Mistral);
        assert_eq!(body["cache_control"].is_object(), backend == Backend::OpenRouter);
    }
}

#[tokio::test]
async fn reasoning_goes_back_after_a_restart_and_never_to_another_vendor() {
    let call = |extra: Value| json!({"tool_calls": [{"index": 0, "id": "fn.read:0", "function": {"name": "read_file", "arguments": "{}"}, "extra_content": extra}]});
    let detail =
        |field: &str, text: &str| json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, field: text}]});
    let parts = json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "private"}]}]});
    for (backend, deltas, pointer) in [
        (
            Backend::Gemini,
            vec![call(json!({"google": {"thought_signature": "private"}}))],
            "/tool_calls/0/extra_content/google/thought_signature",
        ),
        (Backend::DeepSeek, vec![json!({"reasoning_content": "private"}), call(Value::Null)], "/reasoning_content"),
        (Backend::Mistral, vec![parts, call(Value::Null)], "/content/0/thinking/0/text"),
        (
            Backend::OpenRouter,
            vec![detail("text", "pri"), detail("text", "vate"), detail("signature", "s"), call(Value::Null)],
            "/reasoning_details/0/text",
        ),
    ] {
        let (own, other) = tokio::join!(
            Mock::replying([stream(deltas, "tool_calls"), say("Done.")]),
            Mock::replying([say("A."), say("B.")])
        );
        let reply = vendor(&own, backend, "any").ask("Go").await.unwrap();
        vendor(&own, backend, "any").send(after(&reply)).await.unwrap();
        assert_eq!(own.body(1)["messages"][2].pointer(pointer), Some(&json!("private")), "{backend}");
        for stranger in [Backend::Mistral, Backend::Gemini] {
            vendor(&other, stranger, "any").send([after(&reply), vec![user("And?")]].concat()).await.unwrap();
        }
        let (mistral, gemini) = (&other.body(0)["messages"], &other.body(1)["messages"]);
        assert!(!format!("{mistral}{gemini}").contains("private"));
        let id = mistral[3]["tool_call_id"].as_str().unwrap();
        assert!(id.len() == 9 && id.chars().all(char::is_alphanumeric) && mistral[2]["tool_calls"][0]["id"] == id);
        assert!(mistral[4]["role"] == "assistant" && gemini[2]["tool_calls"][0]["extra_content"].is_object());
    }
}

#[tokio::test]
async fn a_refusal_that_says_how_to_ask_is_heeded_from_then_on() {
    let refusal = |message: &str| status(400, json!({"error": {"message": message}}));
    let replies = [
        refusal(
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
        ),
        refusal("Function tools with reasoning_effort are not supported for this model in /v1/chat/completions."),
        say("One."),
        say("Two."),
    ];
    let mock = Mock::replying(replies).await;
    let rig = mock.rig();
    rig.ask("Go").await.unwrap();
    rig.ask("Go").await.unwrap();
    let body = mock.body(3);
    assert!(body["max_tokens"].is_null() && body["reasoning_effort"] == "none" && body["tools"].is_array());
}

#[test]
fn gemini_gets_neither_references_nor_unions() {
    let parameters = json!({
        "$defs": {"Unit": {"oneOf": [{"const": "km"}, {"const": "mi"}]}},
        "properties": {"unit": {"$ref": "#/$defs/Unit"}, "far": {"anyOf": [{"type": "null"}, {"type": "number"}]}, "via": {"type": "array"}},
    });
    let sent =
        crate::llm::tools::declare(&[ToolDef { name: "walk".into(), description: String::new(), parameters }], false);
    let plain = json!({"unit": {"enum": ["km", "mi"], "type": "string"}, "far": {"type": "number"}, "via": {"type": "array", "items": {"type": "string"}}});
    assert_eq!(sent[0]["function"]["parameters"]["properties"], plain);
}

#[tokio::test]
async fn a_listing_tells_the_window_and_whether_there_are_tools() {
    for (backend, listing) in [
        (Backend::Together, json!([{"id": "any", "context_length": 9000}])),
        (Backend::Groq, json!({"data": [{"id": "any", "context_window": 9000}]})),
        (
            Backend::Mistral,
            json!({"data": [{"id": "any", "max_context_length": 9000, "capabilities": {"function_calling": true}}]}),
        ),
        (
            Backend::HuggingFace,
            json!({"data": [{"id": "any", "providers": [{"context_length": 9000}, {"context_length": 90_000}]}]}),
        ),
    ] {
        let rig = vendor(&Mock::new(json!({"/v1/models": listing}), []).await, backend, "any");
        assert_eq!(rig.model.profile().await.unwrap().window, 9000, "{backend}");
    }
    let listing = json!({"/v1/models": {"data": [{"id": "any", "supported_parameters": ["temperature"]}]}});
    assert!(
        !vendor(&Mock::new(listing, []).await, Backend::OpenRouter, "any").model.profile().await.unwrap().native_tools
    );
}

#[tokio::test]
async fn a_model_without_eyes_is_told_that_there_was_an_image() {
    let blind = status(500, json!({"error": {"message": "image input is not supported - hint: provide the mmproj"}}));
    let mock = Mock::replying([blind, say("I cannot see it.")]).await;
    mock.rig().send(vec![user("What is this?"), image()]).await.unwrap();
    assert!(mock.body(1)["messages"][0]["content"].as_str().unwrap().contains("cannot see images"));
    let mock =
        Mock::new(ollama_routes(&["completion", "tools", "vision"]), [ollama_says(json!({"content": "A cat."}), 90)])
            .await;
    vendor(&mock, Backend::Ollama, "tiny").send(vec![image(), user("What is this?")]).await.unwrap();
    assert_eq!(mock.body(0)["messages"], json!([{"role": "user", "content": "What is this?", "images": ["AAAA"]}]));
}

#[test]
fn bedrock_is_found_by_region_and_model() {
    let at = |region: &str, model: &str| {
        address(&Llm {
            backend: Backend::Bedrock,
            region: Some(region.into()),
            model: Some(model.into()),
            ..Llm::default()
        })
    };
    assert_eq!(
        at("eu-west-1", "eu.anthropic.claude").unwrap(),
        "https://bedrock-runtime.eu-west-1.amazonaws.com/anthropic"
    );
    assert_eq!(at("us-west-2", "openai.gpt-oss").unwrap(), "https://bedrock-runtime.us-west-2.amazonaws.com/openai/v1");
    assert_unavailable(at("EU (Ireland)", "any"), "llm.region");
}
