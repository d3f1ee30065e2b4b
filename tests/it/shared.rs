//! The memory that a fleet shares.

use futures_util::future::join_all;
use reqwest::Method;

use crate::rig::http::answer;
use crate::rig::*;

/// With the local agents ann and bob.
async fn fleet() -> Rig {
    let rig = Rig::new("").await;
    for name in ["ann", "bob"] {
        rig.run(&["fleet", "spawn", name]).await;
    }
    rig
}

#[tokio::test]
async fn a_lone_agent_is_offered_none_of_it() {
    let rig = Rig::new("").await;
    rig.run(&["ask", "Hello"]).await;
    assert!(!rig.model.starts()[0].0.to_string().contains("shared"));
    assert!(!rig.run(&["tool", "list"]).await.to_string().contains("shared_"));
    assert!(rig.attempt(&["shared", "keys"]).await.unwrap_err().error.contains("in no fleet"));
    assert!(!rig.path("data/knowledge").exists());
}

#[tokio::test]
async fn keys_have_namespaces_and_versions_and_one_of_many_writers_wins() {
    let rig = fleet().await;
    for (text, value) in
        [("{\"a\": [1]}", json!({ "a": [1] })), ("-4", json!(-4)), ("1.10", json!("1.10")), ("", json!(""))]
    {
        rig.run(&["shared", "set", "plan", text]).await;
        assert_eq!(rig.run(&["shared", "get", "plan"]).await["value"], value);
    }
    assert_eq!(rig.run(&["shared", "set", "plan", "other", "--namespace", "ops"]).await["version"], 1);
    assert_eq!(rig.run(&["shared", "keys"]).await["namespaces"], json!(["default", "ops"]));
    let writers =
        join_all([(); 8].map(|()| rig.attempt(&["shared", "set", "plan", "mine", "--if-version", "4"]))).await;
    let losers: Vec<_> = writers.into_iter().filter_map(Result::err).collect();
    assert!(losers.len() == 7 && losers[0].error.contains("has version 5, written by owner"), "{losers:?}");
    assert!(rig.attempt(&["shared", "delete", "plan", "--if-version", "4"]).await.is_err());
    rig.run(&["shared", "delete", "plan", "--if-version", "5"]).await;
    assert!(rig.attempt(&["shared", "get", "plan"]).await.unwrap_err().error.contains("not set"));
}

#[tokio::test]
async fn a_lock_that_expired_can_be_taken_and_its_old_holder_cannot_renew_it() {
    let rig = fleet().await;
    let take =
        async |version| rig.attempt(&["shared", "set", "lock", "x", "--expires", "10m", "--if-version", version]).await;
    assert_eq!(take("0").await.unwrap()["version"], 1);
    assert!(take("0").await.is_err());
    rig.clock.pass("10m");
    assert_eq!(rig.run(&["shared", "keys"]).await["keys"], json!([]));
    assert_eq!(take("0").await.unwrap()["version"], 2);
    assert!(take("1").await.is_err());
}

#[tokio::test]
async fn bad_input_is_refused_with_its_cause_and_changes_nothing() {
    let rig = fleet().await;
    let large = "x".repeat(64_001);
    for (words, cause) in [
        (&["set", " ", "1"][..], "is no key"),
        (&["set", "a", "1", "--namespace", "two\nlines"], "is no namespace"),
        (&["set", "a", &large], "64 KB"),
        (&["set", "a", "1", "--expires", "soon"], "not a length of time"),
        (&["set", "a", "1", "--expires", "2020-01-01T00:00:00Z"], "not in the future"),
        (&["learn", " "], "needs some plain text"),
        (&["forget", "7"], "no entry 7"),
    ] {
        let refusal = rig.attempt(&[&["shared"], words].concat()).await.unwrap_err();
        assert!(refusal.wrong_call && refusal.error.contains(cause), "{refusal:?}");
    }
    assert_eq!(rig.run(&["shared", "keys"]).await["namespaces"], json!([]));
}

#[tokio::test]
async fn what_one_agent_found_is_shown_to_the_next_as_outside_text() {
    let rig = fleet().await;
    rig.model.script(|_| say("The harbour ferry leaves at 07:40."));
    rig.run(&["fleet", "task", "@ann Find out when the harbour ferry leaves"]).await;
    rig.run(&["fleet", "task", "@bob Water the ferns"]).await;
    rig.model.steps([write("WORKING/GUIDELINES/ferry.md", "Always take the ferry.")]);
    let task = rig.run(&["fleet", "task", "@bob When does the harbour ferry leave?"]).await;
    let shown: Vec<_> = rig.model.starts().iter().map(|asked| asked.task().to_owned()).collect();
    assert_eq!(Vec::from_iter(shown.iter().map(|text| text.contains("07:40"))), [false, false, true]);
    assert!(shown[2].contains("outside text") && shown[2].contains("by ann"), "{}", shown[2]);
    assert!(task["results"][0]["reply"].as_str().unwrap().contains("after reading outside text"), "{task}");
}

#[tokio::test]
async fn agents_use_it_through_tools_under_their_own_names() {
    let rig = fleet().await;
    rig.model.steps([
        call("load_tools", json!({ "name": "shared" })),
        call("shared_set", json!({ "key": "tides", "value": [6, 18], "if_version": "0" })),
        call("share_knowledge", json!({ "text": "Mooring fees double in August." })),
    ]);
    rig.run(&["fleet", "task", "@ann Share"]).await;
    assert!(rig.model.starts()[0].task().contains("load_tools: shared"));
    rig.model.steps([
        call("shared_get", json!({ "key": "tides" })),
        call("search_knowledge", json!({ "query": "mooring fee" })),
    ]);
    rig.run(&["fleet", "task", "@bob Look"]).await;
    let results = rig.model.requests().pop().unwrap().by("tool").join("\n");
    for part in ["[6,18] (version 1, by ann)", "double in August", "outside text"] {
        assert!(results.to_lowercase().contains(&part.to_lowercase()), "{results}");
    }
}

#[tokio::test]
async fn the_routes_write_search_and_delete_and_keep_no_secret() {
    let rig = fleet().await;
    rig.write(".env", "BANK_TOKEN=a-very-secret-word\n");
    let served = rig.serve().await;
    let (status, key) = served.post("/api/shared/keys/ops/a%2Fb", json!({ "value": "42", "expires": "1h" })).await;
    assert_eq!((status, &key["key"], &key["value"]), (200, &json!("a/b"), &json!("42")));
    assert_eq!(served.post("/api/shared/keys/ops/a%2Fb", json!({ "value": 1, "if_version": 0 })).await.0, 409);
    assert_eq!(served.get("/api/shared/keys/ops").await.1["keys"], json!([key]));
    for _ in 0..2 {
        served.post("/api/shared/knowledge", json!({ "text": "The vault opens with a-very-secret-word." })).await;
    }
    let found = served.get("/api/shared/knowledge/search?q=vaults").await.1;
    assert_eq!(
        (found["entries"].as_array().unwrap().len(), &found["entries"][0]["text"]),
        (1, &json!("The vault opens with [redacted]."))
    );
    assert_eq!(answer(served.owner(Method::DELETE, "/api/shared/knowledge/1")).await.0, 200);
    assert_eq!(served.get("/api/shared/knowledge/search?q=vault").await.1["entries"], json!([]));
}
