//! What new agents are made from.

use super::*;

async fn import(rig: &Rig, content: impl AsRef<[u8]>) -> Result<Value, String> {
    rig.write("import.json", content);
    let file = rig.path("import.json");
    rig.attempt(&["fleet", "template", "import", file.to_str().unwrap()]).await.map_err(|failure| failure.error)
}

#[tokio::test]
async fn a_template_carries_an_agent_to_another_hub_without_its_secrets() {
    let (here, there) = (hub_of(&["ann"]).await, hub_of(&[]).await);
    here.write(".env", "OPENAI_API_KEY=sk-of-the-hub-0123\n");
    here.write("agents/ann/.env", "ITS_TOKEN=tulip-4711-tulip\n");
    here.write(
        "agents/ann/identity/base.md",
        "- **Name:** ann\n\nReview code. Use tulip-4711-tulip, sk-of-the-hub-0123.\n",
    );
    here.write("agents/ann/identity/agenda.md", "## Later\n- at: 2030-01-01 09:00\n- message: Hello\n");
    here.write("agents/ann/identity/social.md", "### Ada\n- address: 123456789\n");
    here.write("agents/ann/config/local.yaml", "llm: {model: 'big: one', extra_headers: {x-key: header-secret}}\n");
    here.write(
        "agents/ann/WORKSPACE/WORKING/TOOLS/skills/lint/SKILL.md",
        "---\nname: lint\ndescription: Lint\n---\nLint.\n",
    );
    here.run(&["fleet", "template", "save", "reviewer", "--from", "ann"]).await;
    let exported = here.run(&["fleet", "template", "export", "reviewer"]).await.to_string();
    for private in ["tulip", "sk-of", "header-secret", "123456789", &here.model.url, "daily-digest"] {
        assert!(
            !exported.contains(private) && !here.read("config/templates/reviewer.json").contains(private),
            "{private}"
        );
    }

    let as_windows_saves_it: Vec<_> = format!("\u{feff}{exported}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    import(&there, as_windows_saves_it).await.unwrap();
    there.run(&["fleet", "spawn", "bob", "--template", "Reviewer"]).await;
    assert_eq!(at(&there, "bob", &["ask", "Hello"]).await["summary"], "bob");
    let asked = there.model.requests().remove(0);
    assert!(asked.0["model"] == "big: one" && asked.text().contains("Review code."));
    assert_eq!(column(&at(&there, "bob", &["agenda", "list"]).await, "name"), ["Later"]);
    assert!(column(&at(&there, "bob", &["skill", "list"]).await, "name").contains(&"lint".into()));
}

#[tokio::test]
async fn a_bad_template_is_refused_with_its_cause_and_replaces_nothing() {
    let rig = hub_of(&[]).await;
    let said = import(&rig, r#"{"name": "Code reviewer", "systemPrompt": "Review.", "apiKey": "sk-1"}"#).await.unwrap();
    assert!(said["message"].as_str().unwrap().contains("Left out: apiKey"));
    for (json, cause) in [
        (r#"{"name": "code-reviewer"}"#, "already"),
        ("{\n\"name\": \"a\",\n}", "line 3"),
        ("[]", "not a JSON object"),
        (r#"{"name": "../a"}"#, "cannot be a name"),
        (r#"{"name": "a", "backend": "olama"}"#, "ollama"),
        (r#"{"name": "a", "files": {".env": ""}}"#, "but not .env"),
        (r#"{"name": "a", "files": {"WORKSPACE/WORKING/TOOLS/skills/../../../../.env": ""}}"#, "but not"),
    ] {
        let refusal = import(&rig, json).await.unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
    rig.run(&["fleet", "template", "save", "code-reviewer", "--model", "big"]).await;
    rig.write("config/templates/torn.json", "{");
    let list = rig.run(&["fleet", "template", "list"]).await;
    assert_eq!((&list[0]["prompt"], &list[0]["model"]), (&json!("Review."), &json!("big")));
    assert!(list[1]["problem"].as_str().unwrap().contains("torn.json"));
    rig.run(&["fleet", "template", "remove", "torn"]).await;
    assert_eq!(column(&rig.run(&["fleet", "template", "list"]).await, "name"), ["Code-reviewer"]);
}
