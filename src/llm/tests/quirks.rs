//! Where one server differs from the rest.

use super::*;
use crate::llm::embeddings::Embedder;

fn refusal(code: u16, error: Value) -> Response {
    status(code, json!({ "error": error }))
}

#[tokio::test]
async fn a_botched_call_is_asked_for_again_but_never_waited_for() {
    let groq = || refusal(400, json!({"message": "Failed to call a function.", "code": "tool_use_failed"}));
    let gemini = || stream([], "function_call_filter: MALFORMED_FUNCTION_CALL");
    let mock = Mock::replying([groq(), say("Done."), gemini(), gemini()]).await;
    let rig = Rig::new(Setup { retries: 1, ..setup(mock.settings(Backend::Compatible)) });
    assert_eq!(rig.ask("Go").await.unwrap().text, "Done.");
    assert!(matches!(rig.ask("Go").await, Err(ModelError::Botched(_))));
    assert_eq!(mock.chats.lock().len(), 4);
}

#[tokio::test]
async fn an_error_is_not_taken_for_what_its_status_usually_means() {
    let stopped = json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "x_groq": {"error": "over_capacity"}});
    for (reply, sorted) in [
        (refusal(400, json!({"message": "You have reached your specified workspace API usage limits"})), "Top up"),
        (refusal(429, json!({"details": {"error_code": "enforced_spend_limit_reached"}})), "Top up"),
        (refusal(429, json!({"code": "project_spend_limit_exceeded"})), "Top up"),
        (refusal(429, json!({"message": "Request too large for any on tokens per min"})), "Overflow"),
        (refusal(403, json!({"message": "`inputs` tokens + `max_new_tokens` must be <= 9"})), "Overflow"),
        (refusal(400, json!({"message": "This model's maximum prompt length is 9"})), "Overflow"),
        (refusal(403, json!({"message": "Flagged", "metadata": {"reasons": ["violence"]}})), "Refused"),
        (refusal(403, json!({"message": "Not for this key"})), "Denied"),
        (sse([stopped]), "gave up on its reply (over_capacity)"),
    ] {
        let error = Mock::replying([reply]).await.rig().ask("Go").await.unwrap_err();
        assert!(format!("{error:?}").contains(sorted), "{error:?}");
    }
}

#[tokio::test]
async fn a_model_that_cannot_be_held_to_a_schema_is_shown_it() {
    let unable = refusal(400, json!({"message": "This model does not support response format `json_schema`."}));
    for (backend, replies) in [(Backend::DeepSeek, vec![say("{}")]), (Backend::Groq, vec![unable, say("{}")])] {
        let mock = Mock::replying(replies).await;
        let schema = Some(json!({"required": ["city"]}));
        let request = Request { messages: vec![user("Where?")], schema, ..Request::default() };
        let tag = Tag { run: None, agenda: "Test".into(), purpose: "plan" };
        vendor(&mock, backend, "any").model.complete(request, &tag, &|_| {}).await.unwrap();
        let (_, body) = mock.chats.lock().pop().unwrap();
        let asked = body["messages"][0]["content"].as_str().unwrap();
        assert!(body["response_format"]["type"] == "json_object" && asked.contains("JSON") && asked.contains("city"));
    }
}

#[test]
fn keywords_that_say_nothing_are_not_sent() {
    let fields = json!({"when": {"type": ["string", "object"], "properties": {}, "required": ["day"]}});
    let tool = |parameters| ToolDef { name: "wait".into(), description: String::new(), parameters };
    let sent = crate::llm::tools::declare(&[tool(json!({"properties": fields, "required": []}))], false);
    assert_eq!(
        sent[0]["function"]["parameters"],
        json!({"type": "object", "properties": {"when": {"type": "string"}}})
    );
}

#[tokio::test]
async fn a_router_tells_the_window_of_the_model_or_the_provider_that_is_named() {
    let providers = json!([{"provider": "a", "context_length": 9000}, {"provider": "b", "context_length": 90_000}]);
    let hub = Mock::new(json!({"/v1/models": {"data": [{"id": "any", "providers": providers}]}}), []).await;
    let routes = json!({
        "/v1/models": {"data": [{"id": "own/any", "owned_by": "llamacpp", "status": {"value": "loaded"}}]},
        "/props?autoload=false&model=own%2Fany": {"default_generation_settings": {"n_ctx": 65_536}},
    });
    let llama = Mock::new(routes, []).await;
    for (mock, backend, model, window) in [
        (&hub, Backend::HuggingFace, "any:b", 90_000),
        (&hub, Backend::HuggingFace, "any:cheapest", 9000),
        (&llama, Backend::LlamaCpp, "own/any", 65_536),
    ] {
        assert_eq!(vendor(mock, backend, model).model.profile().await.unwrap().window, window, "{model}");
    }
}

#[test]
fn mistral_gets_fewer_passages_to_embed_at_once() {
    let batch = |backend| {
        let llm = Llm { backend, base_url: Some("http://models.invalid".into()), ..Llm::default() };
        Embedder::on_server("any", &llm, &[], &Redactor::default()).unwrap().batch()
    };
    assert_eq!([Backend::Mistral, Backend::OpenAi].map(batch), [16, 64]);
}
