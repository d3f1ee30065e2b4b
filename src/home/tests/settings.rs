use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::{Scratch, env};
use crate::home::ConfigStore;
use crate::home::settings::{Backend, Llm};
use crate::protocol::text::encode_like;

const DEFAULT: &str = "config/default.yaml";
const LOCAL: &str = "config/local.yaml";

#[test]
fn each_layer_overrides_the_one_before() {
    let scratch = Scratch::new();
    scratch
        .write(DEFAULT, "budget: {planner: 1, analyze: 1, summarize: 1, tokens_per_run: 1, tokens_per_day: 1}")
        .write(LOCAL, "budget: {analyze: 2, summarize: 2}")
        .write(".env", "MANTISCLAW_BUDGET_SUMMARIZE=3\nMANTISCLAW_BUDGET_TOKENS_PER_RUN=3\nLLM_BACKEND=ollama");
    let env = env(&[
        ("MANTISCLAW_BUDGET__TOKENS_PER_RUN", "4"),
        ("MANTISCLAW_BUDGET_TOKENS_PER_DAY", "4"),
        ("MANTISCLAW_LLM_API_KEYS", "ONE, TWO"),
        ("MANTISCLAW_HOME", "/h"),
        ("MANTISCLAW_API_KEY", "0123456789"),
        ("MANTISCLAW_LOG", "debug"),
        ("TZ", ":Asia/Kathmandu"),
    ]);
    let config = ConfigStore::new(scratch.home.clone(), env, json!({"budget": {"tokens_per_day": 5}}), false).current();
    let (b, llm) = (&config.settings.budget, &config.settings.llm);
    assert_eq!((b.planner, b.analyze, b.summarize, b.tokens_per_run, b.tokens_per_day), (1, 2, 3, 4, 5));
    assert_eq!((llm.backend, llm.api_keys.len(), config.zone.name()), (Backend::Ollama, 2, "Asia/Kathmandu"));
    assert_eq!(config.problems, []);
    assert!(!scratch.home.data().exists());
}

#[test]
fn settings_read_the_same_however_they_are_saved() {
    let clean =
        "runtime:\n  settle: 60\nbudget:\n  tokens_per_day: 1500000\nllm:\n  backend: llamacpp\n  api_keys: [K]\n";
    let expected = Scratch::new().write(DEFAULT, clean).config();
    let edits = [
        ("\n", "\r\n"),
        ("60", "\"60\""),
        ("60", "1m"),
        ("1500000", "1_500_000"),
        ("1500000", "1,500,000"),
        ("1500000", "1.5M"),
        ("llamacpp", "Llama.cpp"),
        ("[K]", "K"),
        (
            "llm:",
            "security:\n  # permission_level: 3\nmemory: {embeddings: auto}\nchannels: {slack: {account: }}\nllm:",
        ),
    ];
    let encoded = [&b"\xef\xbb\xbf"[..], b"\xff\xfe"].map(|mark| encode_like(mark, clean));
    for bytes in edits.map(|(old, new)| clean.replace(old, new).into_bytes()).into_iter().chain(encoded) {
        let config = Scratch::new().write(DEFAULT, &bytes).write(LOCAL, "# nothing yet\n").config();
        assert!(config == expected && config.problems.is_empty(), "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn a_problem_names_the_line_the_key_and_the_way_out() {
    for (text, line, words) in [
        ("runtime:\n  settle: 1\n  heartbeat_interval: 0", 3, "runtime.heartbeat_interval: It must be at least"),
        ("runtime:\n  session_timeout: 1e18", 2, "100 years"),
        ("runtime:\n  timezone: Europe/Berln", 2, "\"Europe/Berlin\""),
        ("reflection: {max_retries: 1}\n\nruntime: {max_retries: -1}", 3, "whole number"),
        ("budget:\n  tokens_per_run: 200.000", 2, "without a point"),
        ("llm:\n  modle: x", 2, "\"llm.model\""),
        ("llm:\nmodel: x", 2, "\"llm.model\""),
        ("llm:\n  backend: antropic", 2, "\"anthropic\""),
        ("llm:\n  price: {input: 3}", 2, "a million tokens"),
        ("llm:\n  fallback: [{backend: groq, modle: x}]", 2, "In block 1"),
        ("{\n \"dashboard\": {\n  \"port\": 70000\n }\n}", 3, "65535"),
        ("llm: {}\nchannels:\n  telegram: {acount: x}", 3, "\"channels.telegram.account\""),
        ("llm:\n\tmodel: x", 2, "spaces"),
    ] {
        let config = Scratch::new().write(DEFAULT, text).config();
        let [problem] = &config.problems[..] else { panic!("{text}: {:?}", config.problems) };
        assert!(problem.line == Some(line) && problem.message.contains(words), "{text}: {problem}");
    }
}

#[test]
fn an_unknown_key_is_skipped_and_the_rest_applies() {
    let config = Scratch::new().write(DEFAULT, "colour: green\ndashboard: {port: 9}").config();
    let settings = &config.settings;
    assert_eq!((config.problems.len(), settings.dashboard.port, settings.security.permission_level), (1, 9, 2));
}

#[test]
fn a_broken_file_leaves_the_last_good_settings_in_force_across_restarts() {
    for file in [DEFAULT, LOCAL] {
        let scratch = Scratch::new();
        let store = scratch.write(file, "security: {permission_level: 1}\ndashboard: {port: 9}").store(&[]);
        let good = store.current();
        for broken in [
            "",
            "runtime: [",
            "runtime: {settle: often}",
            "security: {permision_level: 1}",
            "security:\n  permission_level:1",
            "security:\npermission_level: 1",
            "secuirty: {level: 1}",
            "limits: {tokens_per_day: 5}",
            "llm: {}\nllm: {}",
        ] {
            scratch.write(file, broken);
            for config in [store.current(), scratch.config()] {
                assert_eq!(config.settings, good.settings, "{broken}");
                assert!(config.problems[0].file == file && config.problems[0].message.contains("last good"));
            }
            assert_eq!(scratch.read(file).unwrap(), broken);
        }
        scratch.write(file, "dashboard: {port: 10}");
        assert_eq!((store.current().settings.dashboard.port, store.current().problems.len()), (10, 0));
    }
}

#[test]
fn a_limit_that_cannot_be_read_is_never_loosened() {
    let limits = |text: &str, variables: &[(&str, &str)]| {
        let settings = Scratch::new().write(DEFAULT, text).store(variables).current().settings.clone();
        (settings.security.permission_level, settings.budget.tokens_per_day, settings.dashboard.port)
    };
    assert_eq!(limits("security: {level: 1}\ndashboard: {port: 9}", &[]), (1, 2_000_000, 9));
    assert_eq!(limits("budgets: {daily: 5}", &[]), (1, 0, 8080));
    assert_eq!(limits(&(0..200).map(|n| format!("key{n}: 1\n")).collect::<String>(), &[]), (1, 0, 8080));
    assert_eq!(limits("budget: [", &[]), (1, 0, 8080));
    assert_eq!(limits("{}", &[("MANTISCLAW_SECURITY_LEVEL", "1")]), (1, 2_000_000, 8080));
    assert_eq!(limits("{}", &[("MANTISCLAW_BUDGET_TOKENS_PER_DAY", "few")]), (1, 0, 8080));
}

#[test]
fn a_deleted_override_is_forgotten() {
    let scratch = Scratch::new();
    let store = scratch.write(LOCAL, "security: {permission_level: 3}").store(&[]);
    let level = || store.current().settings.security.permission_level;
    assert_eq!(level(), 3);
    scratch.remove(LOCAL);
    assert_eq!(level(), 2);
    scratch.write(LOCAL, "");
    assert_eq!((level(), store.current().problems.len()), (2, 1));
}

#[test]
fn the_settings_are_the_same_until_a_file_changes() {
    let scratch = Scratch::new();
    let store = scratch.write(DEFAULT, "dashboard: {port: 1}").store(&[]);
    assert!(Arc::ptr_eq(&store.current(), &store.current()));
    scratch.write(DEFAULT, "dashboard: {port: 2}").write(".env", "A=b");
    assert_eq!((store.current().settings.dashboard.port, store.current().secret("A")), (2, Some("b")));
}

#[test]
fn a_model_block_deserialises_by_the_same_rules() {
    let llm: Llm = serde_json::from_value(json!({"backend": "LM Studio", "timeout": "2m"})).unwrap();
    assert_eq!(llm, Llm { backend: Backend::LmStudio, timeout: Duration::from_secs(120), ..Llm::default() });
    assert!(serde_json::from_value::<Llm>(json!({"max_tokens": 0})).is_err());
}
