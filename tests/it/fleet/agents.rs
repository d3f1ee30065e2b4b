//! Homes in the hub's process: their life, their settings and their addresses.

use reqwest::Method;

use super::*;
use crate::rig::http::answer;

const TASK: &str = "## Errands\n- [ ] Write it\n";

async fn ticked(rig: &Rig, agent: &str) {
    until("the box", async || rig.read(&format!("agents/{agent}/identity/agenda.md")).contains("[x]")).await;
}

#[tokio::test]
async fn a_spawned_agent_rests_until_its_own_agenda_has_work_and_hears_of_that_at_once() {
    let mut rig = Rig::new("").await;
    rig.set("runtime", "heartbeat_interval", "12h");
    rig.model.steps([append("out.md", "noted\n")]);
    for name in ["ann", "bob"] {
        rig.run(&["fleet", "spawn", name]).await;
    }
    assert_eq!(at(&rig, "ann", &["agenda", "list"]).await, json!([]));
    rig.write("agents/ann/identity/agenda.md", TASK);
    ticked(&rig, "ann").await;
    assert_eq!(rig.read("agents/ann/WORKSPACE/out.md"), "noted\n");
    assert_eq!((at(&rig, "bob", &["runs"]).await, rig.run(&["runs"]).await), (json!([]), json!([])));
    let (cards, agendas) = (rig.run(&["fleet", "list"]).await, rig.run(&["fleet", "agendas"]).await);
    assert_eq!((&cards[0]["model"], &cards[0]["tokens_today"]), (&json!("scripted"), &json!(2000)));
    assert!(cards[0]["last_seen"].is_string() && cards[0]["host"]["memory_total"].as_u64() > Some(0));
    assert_eq!(column(&agendas, "agent"), ["hub", "ann", "bob"]);
    assert_eq!(agendas[1]["agendas"][0]["name"], "Errands");
}

#[tokio::test]
async fn an_agent_inherits_the_model_and_its_key_and_its_own_win() {
    let mut rig = hub_of(&["ann"]).await;
    rig.set("llm", "api_keys", json!(["MODEL_KEY"]));
    rig.set("security", "permission_level", 1);
    rig.write(".env", "MODEL_KEY=key-of-the-hub\nBANK_TOKEN=not-for-members\n");
    let env = [("MANTISCLAW_LLM_MAX_TOKENS".into(), "77".into())].into();
    let store = mantisclaw::home::ConfigStore::new(rig.home.member("ann"), env, Value::Null, false);
    let config = store.current();
    assert_eq!(config.keys(&config.settings.llm), ["key-of-the-hub"]);
    assert_eq!((config.secret("BANK_TOKEN"), config.settings.llm.max_tokens), (None, 77));
    assert_eq!((config.settings.security.permission_level, &config.problems[..]), (1, &[][..]));

    rig.write("agents/ann/.env", "MODEL_KEY=key-of-its-own\n");
    rig.write("agents/ann/config/local.yaml", "llm: {model: mine, max_tokens: 99}\n");
    let config = store.current();
    assert_eq!(
        (config.keys(&config.settings.llm), config.settings.llm.max_tokens),
        (vec!["key-of-its-own".into()], 99)
    );
    at(&rig, "ann", &["ask", "Hello"]).await;
    assert_eq!(rig.model.requests()[0].0["model"], "mine");

    rig.write("agents/ann/config/local.yaml", "llm: {backend: ollama}\n");
    let llm = store.current().settings.llm.clone();
    assert_eq!((llm.base_url, llm.model, llm.api_keys.len()), (None, None, 0), "none of them fits another server");
}

#[tokio::test]
async fn a_stopped_agent_stays_stopped_across_restarts_and_can_still_be_read() {
    let rig = hub_of(&["ann", "bob"]).await;
    rig.model.steps([append("out.md", "noted\n")]);
    rig.run(&["fleet", "stop", "ANN"]).await;
    rig.stop().await;
    ["ann", "bob"].iter().for_each(|name| rig.write(&format!("agents/{name}/identity/agenda.md"), TASK));
    rig.agent().await;
    ticked(&rig, "bob").await;
    assert_eq!(states(&rig).await, ["stopped", "running"]);
    let status = at(&rig, "ann", &["status"]).await;
    assert_eq!((&status["running"], &status["agendas"][0]["state"]), (&json!(false), &json!("due")));
    rig.run(&["fleet", "start", "ann"]).await;
    ticked(&rig, "ann").await;
    rig.run(&["fleet", "restart", "ann"]).await;
    assert_eq!(states(&rig).await, ["running", "running"]);
}

#[tokio::test]
async fn a_deleted_agent_comes_back_whole_but_without_its_permissions() {
    let rig = hub_of(&["ann", "bob"]).await;
    rig.write("agents/ann/WORKSPACE/notes.md", "mine\n");
    at(&rig, "ann", &["ask", "Hello"]).await;
    rig.run(&["fleet", "allow", "ann", "bob"]).await;
    rig.run(&["fleet", "delete", "ann"]).await;
    assert!(!rig.path("agents/ann").exists() && states(&rig).await.len() == 1);
    assert_eq!(column(&rig.run(&["fleet", "deleted"]).await, "name"), ["ann"]);
    rig.run(&["fleet", "spawn", "ann"]).await;
    assert!(refusal(&rig, &["fleet", "restore", "ann"]).await.contains("already"));
    rig.clock.pass("1s");
    rig.run(&["fleet", "delete", "ann"]).await;
    let older = column(&rig.run(&["fleet", "deleted"]).await, "folder").remove(1);
    rig.run(&["fleet", "restore", &older]).await;
    assert_eq!(rig.read("agents/ann/WORKSPACE/notes.md"), "mine\n");
    assert_eq!(at(&rig, "ann", &["runs"]).await[0]["summary"], "ann");
    assert_eq!(rig.run(&["fleet", "permissions"]).await, json!([]));
}

#[tokio::test]
async fn a_bad_name_is_refused_and_makes_nothing() {
    let rig = hub_of(&["ann"]).await;
    for name in ["../x", "a b", ".deleted", "", "Hub", "all", "ANN", &"x".repeat(41)] {
        assert!(rig.attempt(&["fleet", "spawn", name]).await.is_err(), "{name}");
    }
    assert!(refusal(&rig, &["fleet", "spawn", "bob", "--template", "none"]).await.contains("no template"));
    assert!(refusal(&rig, &["fleet", "stop", "anne"]).await.contains("Did you mean \"ann\""));
    assert_eq!(std::fs::read_dir(rig.path("agents")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_broken_home_is_held_with_its_cause_and_no_other_notices() {
    let rig = hub_of(&["ann", "bob", "cyd"]).await;
    rig.stop().await;
    std::fs::rename(rig.path("agents/ann/identity"), rig.path("agents/ann/mislaid")).unwrap();
    rig.write("agents/cyd/config/local.yaml", "llm: [\n");
    let task = rig.run(&["fleet", "task", "@ann @bob Who are you?"]).await;
    assert_eq!(column(&task["results"], "outcome"), ["failed", "done"]);
    assert!(column(&task["results"], "reply")[0].contains("identity/"));
    at(&rig, "cyd", &["status"]).await;
    let problems = column(&rig.run(&["fleet", "list"]).await, "problem");
    assert!(problems[0].contains("identity/") && problems[1].is_empty() && problems[2].contains("local.yaml"));
    assert_eq!((states(&rig).await[0].as_str(), &rig.run(&["status"]).await["health"]), ("held", &json!("healthy")));
    std::fs::rename(rig.path("agents/ann/mislaid"), rig.path("agents/ann/identity")).unwrap();
    rig.run(&["fleet", "start", "ann"]).await;
    assert_eq!(states(&rig).await, ["running"; 3]);
}

#[tokio::test]
async fn no_tool_of_the_hub_reaches_an_agents_home_nor_one_of_an_agent_the_hubs_secrets() {
    let mut rig = hub_of(&["ann"]).await;
    rig.set("tools", "filesystem", json!({ "allowed_paths": ["."] }));
    let order = json!({ "path": rig.path("agents/ann/identity/agenda.md"), "content": TASK });
    assert!(rig.use_tool("append_file", order).await.unwrap_err().contains("out of reach"));
    rig.write(".env", "A=b\n");
    rig.write("agents/ann/config/local.yaml", "tools: {filesystem: {allowed_paths: [../..]}}\n");
    let read = at(&rig, "ann", &["tool", "call", "read_file", &json!({ "path": rig.path(".env") }).to_string()]).await;
    assert!(read["summary"].as_str().unwrap().contains("out of reach"));
}

#[tokio::test]
async fn each_agent_has_the_same_routes_and_pages_under_its_name() {
    let rig = hub_of(&[]).await;
    let served = rig.serve().await;
    let has_link = async |path| served.get(path).await.1.as_str().unwrap().contains("href=\"/fleet\"");
    assert!(!has_link("/").await, "a lone agent sees none of it");
    rig.run(&["fleet", "spawn", "ann"]).await;
    assert!(has_link("/").await && has_link("/agents/ann").await && has_link("/agents/ann/runs?agenda=").await);
    assert_eq!(served.post("/agents/ann/api/chat", json!({ "message": "Hello" })).await.1["reply"], "ann");
    assert_eq!(served.get("/api/runs").await, (200, json!([])));
    assert_eq!(served.post("/api/fleet/tasks", json!({ "text": "@ann Hello" })).await.1["summary"], "ann");
    assert_eq!(served.get("/agents/anne/api/status").await.0, 404);
    for path in ["/agents/ann/api/status", "/agents/anne/api/status"] {
        assert_eq!(answer(served.stranger(Method::GET, path)).await.0, 401);
    }

    rig.write("agents/ann/.env", "HOOK=secret-of-the-hook\n");
    rig.write("agents/ann/identity/hook.md", "## Bell\n- on: webhook bell\n- secret: .env:HOOK\nNote it.\n");
    let ring = async |path| answer(served.stranger(Method::POST, path).bearer_auth("secret-of-the-hook")).await.0;
    assert_eq!((ring("/agents/ann/api/hooks/bell").await, ring("/api/hooks/bell").await), (202, 401));
}

#[cfg(unix)]
#[tokio::test]
async fn a_command_reaches_an_agent_by_name_or_by_folder_with_the_hub_up_or_down() {
    let rig = hub_of(&["ann"]).await;
    rig.stop().await;
    let (hub, folder) = (rig.home.root(), rig.path("agents/ann"));
    let both_answer = async || {
        assert_eq!(cli(hub, &["--agent", "ann", "ask", "Hello"]).await.1["summary"], "ann");
        assert_eq!(cli(&folder, &["ask", "Hello"]).await.1["summary"], "ann");
        assert_eq!(cli(hub, &["fleet", "task", "@ann Hello"]).await.1["summary"], "ann");
        assert_eq!(cli(hub, &["--agent", "anne", "status"]).await.0, 2);
    };
    both_answer().await;
    let _daemon = daemon(hub, 0).await;
    both_answer().await;
    assert!(cli(&folder, &["run"]).await.2.contains("already running"));

    rig.write("agents/ann/.env", "ITS_TOKEN=tulip-4711-tulip\n");
    rig.write("agents/ann/identity/agenda.md", "## Say\n- every: 1h\n- message: It is tulip-4711-tulip\n");
    let log = |home: &str| rig.read(&format!("{home}WORKSPACE/WORKING/LOGS/mantisclaw.log"));
    until("its own log", async || log("agents/ann/").contains("It is [redacted]")).await;
    assert!(!log("").contains("It is"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn further_agents_take_no_further_inotify_instance() {
    let rig = hub_of(&["ann", "bob", "cyd"]).await;
    rig.stop().await;
    let child = daemon(rig.home.root(), 0).await;
    let seen = async || column(&cli(rig.home.root(), &["fleet", "list"]).await.1, "last_seen");
    until("a tick of each", async || !seen().await.contains(&String::new())).await;
    let files = std::fs::read_dir(format!("/proc/{}/fd", child.id().unwrap())).unwrap();
    let links = files.flat_map(|file| std::fs::read_link(file.unwrap().path()));
    assert_eq!(links.filter(|link| link.to_string_lossy().contains("inotify")).count(), 1);
}

#[cfg(all(target_os = "linux", feature = "embedded"))]
#[tokio::test]
async fn all_agents_share_one_child_for_the_embedded_model() {
    use std::process::Stdio;

    let rig = hub_of(&["ann", "bob"]).await;
    rig.stop().await;
    std::fs::create_dir(rig.path("no-model")).unwrap();
    rig.write("config/local.yaml", "llm: {backend: embedded, model: ./no-model, base_url: null, planner: auto}\n");
    let mut run = program::program(rig.home.root(), &["run"]);
    let child =
        run.env("XDG_CACHE_HOME", rig.path("cache")).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    until("the daemon", async || rig.home.door().is_some()).await;
    let task = cli(rig.home.root(), &["fleet", "task", "@ann @bob @hub Hello"]).await.1;
    let folder = rig.path("no-model").display().to_string();
    assert!(column(&task["results"], "reply").iter().all(|reply| reply.contains(&folder)), "{task}");
    let parent = format!("PPid:\t{}\n", child.id().unwrap());
    let all = std::fs::read_dir("/proc").unwrap().flatten();
    let statuses = all.flat_map(|process| std::fs::read_to_string(process.path().join("status")));
    assert_eq!(statuses.filter(|status| status.contains(&parent)).count(), 1);
}
