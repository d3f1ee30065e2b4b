//! Agents on other machines: a real nats-server, and the real binary for the hub and for each agent.
#![cfg(unix)]

mod site;

use std::sync::Arc;

use async_nats::ConnectOptions;
use parking_lot::Mutex;
use reqwest::Method;
use tokio::sync::Semaphore;

use self::site::Site;
use crate::rig::http::{Feed, answer};
use crate::rig::*;

/// A task's last word is written to done.md, and then the model holds its answer back until the gate opens.
fn script(site: &Site) -> Arc<Semaphore> {
    let gate = Arc::new(Semaphore::new(0));
    let held = gate.clone();
    site.rig.model.script(move |asked| {
        let word = asked.task().rsplit(' ').next().unwrap();
        match asked.round() {
            0 => append("done.md", &format!("{word}\n")),
            _ => Reply::After(held.clone(), say(&format!("did {word}")).into()),
        }
    });
    gate
}

#[tokio::test]
async fn nothing_is_lost_or_repeated_when_the_agent_the_hub_or_the_broker_dies_in_mid_task() {
    let Some(mut site) = Site::new().await else { return };
    let mut ann = site.agent("ann").await;
    let victims = ["agent", "hub", "broker", "store", "all"];
    for victim in victims {
        let gate = script(&site);
        let task = site.begin(&format!("@ann Survive {victim}")).await;
        until("the first step", async || ann.read("WORKSPACE/done.md").contains(victim)).await;
        let [agent, hub, broker] =
            [["agent"; 2], ["hub"; 2], ["broker", "store"]].map(|dies| victim == "all" || dies.contains(&victim));
        if agent {
            ann.kill().await;
        }
        if hub {
            site.hub.kill().await;
        }
        if broker {
            site.kill_broker().await;
        }
        if victim == "store" {
            std::fs::remove_dir_all(site.broker_file("jetstream")).unwrap();
        }
        gate.close();
        if agent {
            ann.start().await;
        }
        until("the run's end", async || ann.run(&["runs"]).await[0]["outcome"] == "done").await;
        if hub {
            site.hub.start().await;
        }
        if broker {
            site.start_broker().await;
        }
        let ended = site.end_of(&task).await;
        assert_eq!(
            (&ended["outcome"], &ended["summary"]),
            (&json!("done"), &json!(format!("did {victim}"))),
            "{ended}"
        );
    }
    assert_eq!(Vec::from_iter(ann.read("WORKSPACE/done.md").lines()), victims);
    assert_eq!(ann.run(&["runs"]).await.as_array().unwrap().len(), victims.len());
}

#[tokio::test]
async fn commands_wait_for_an_agent_that_is_away_and_one_that_is_cut_off_keeps_working() {
    let Some(mut site) = Site::new().await else { return };
    let mut ann = site.agent("ann").await;
    script(&site).close();
    ann.kill().await;
    let refusal = site.hub.attempt(&["--agent", "ann", "status"]).await.unwrap_err();
    assert!(refusal.contains("ann is offline"), "{refusal}");
    let visit = site.hub.request(Method::GET, "/agents/ann/runs").header("accept", "text/html").send().await.unwrap();
    assert_eq!((visit.url().path(), visit.url().query()), ("/fleet", Some("find=ann")));
    let call = json!({ "path": "done.md", "content": "call\n" }).to_string();
    let told = site.hub.attempt(&["--agent", "ann", "tool", "call", "append_file", &call]).await.unwrap_err();
    assert!(told.contains("carried out once it is back"), "{told}");
    let (unwanted, wanted) = (site.begin("@ann Do unwanted").await, site.begin("@ann Do wanted").await);
    site.hub.run(&["fleet", "cancel", &unwanted]).await;
    site.hub.kill().await;
    site.hub.start().await;
    ann.start().await;
    assert_eq!(site.end_of(&wanted).await["outcome"], "done");
    assert_eq!(site.end_of(&unwanted).await["outcome"], "cancelled");

    let mut feed = Feed::open(site.hub.request(Method::GET, "/agents/ann/api/events")).await;
    site.kill_broker().await;
    site.until_state("ann", "offline").await;
    ann.write("identity/agenda.md", "## Errands\n- [ ] Work alone\n");
    until("the box", async || ann.read("identity/agenda.md").contains("[x]")).await;
    site.start_broker().await;
    while feed.next().await.map(|heard| heard.name != "run_finished" || heard.data["agenda"] != "Errands").unwrap() {}
    let mut done = Vec::from_iter(ann.read("WORKSPACE/done.md").lines().map(String::from));
    done.sort();
    assert_eq!(done, ["alone", "call", "wanted"]);
}

#[tokio::test]
async fn a_command_that_a_crash_cut_short_is_reported_and_not_begun_again() {
    let Some(site) = Site::new().await else { return };
    let mut ann = site.agent("ann").await;
    let gate = script(&site);
    let crash = async {
        until("the first step", async || !ann.read("WORKSPACE/done.md").is_empty()).await;
        ann.kill().await;
        gate.close();
        ann.start().await;
    };
    let (told, ()) = tokio::join!(site.hub.attempt(&["--agent", "ann", "ask", "Do once"]), crash);
    assert!(told.as_ref().is_err_and(|told| told.contains("did not begin it again")), "{told:?}");
    assert_eq!(
        (ann.read("WORKSPACE/done.md"), ann.run(&["runs"]).await.as_array().unwrap().len()),
        ("once\n".into(), 1)
    );
}

#[tokio::test]
async fn a_remote_agent_has_a_card_the_same_pages_and_takes_what_the_broker_would_not() {
    let Some(site) = Site::new().await else { return };
    let ann = site.agent("ann").await;
    let card = site.card("ann").await;
    assert_eq!(
        (&card["remote"], &card["model"], &card["health"]),
        (&json!(true), &json!("scripted"), &json!("healthy"))
    );
    assert!(card["host"]["memory_total"].as_u64() > Some(0) && card["last_seen"].is_string(), "{card}");
    let page = site.hub.request(Method::GET, "/agents/ann/identity?file=base").send().await.unwrap();
    assert!(page.text().await.unwrap().contains("name: ann"));

    let large = "0123456789abcde\n".repeat(150_000);
    let to_ann = async |command: Value| {
        let command = json!({ "to": { "agent": "ann", "command": command } });
        answer(site.hub.request(Method::POST, "/api/command").json(&command)).await.1
    };
    to_ann(json!({ "tool": { "call": { "name": "write_file", "args": { "path": "large.md", "content": large } } } }))
        .await;
    assert!(ann.read("WORKSPACE/large.md") == large);
    ann.write("identity/hook.md", &format!("<!-- {large} -->"));
    assert!(to_ann(json!({ "desk": { "identity": { "file": "hook" } } })).await.to_string().len() > large.len());
}

#[tokio::test]
async fn the_hub_pushes_identity_skills_model_and_keys_and_what_the_agent_sets_wins() {
    let Some(mut site) = Site::new().await else { return };
    let skill = |name: &str| format!("WORKSPACE/WORKING/TOOLS/skills/{name}.md");
    site.rig.set("llm", "api_keys", json!(["MODEL_KEY"]));
    site.hub.write(".env", "MODEL_KEY=the-hubs-model-key\nBANK_TOKEN=not-for-any-agent\n");
    ["kept", "edited", "dropped"].iter().for_each(|name| site.hub.write(&skill(name), "First."));
    let ann = site.agent("ann").await;
    let in_force = || {
        let home = mantisclaw::home::Home::at(ann.root.clone(), &Default::default());
        let config = mantisclaw::home::ConfigStore::new(home, Default::default(), json!({}), false).current();
        let llm = &config.settings.llm;
        json!([llm.model, llm.max_tokens, llm.base_url.is_some(), config.keys(llm), config.secret("BANK_TOKEN")])
    };
    assert_eq!(in_force(), json!(["scripted", 4096, true, ["the-hubs-model-key"], null]));

    ann.write(&skill("edited"), "Mine.");
    ann.write("config/local.yaml", "llm: { model: mine }\n");
    ann.write(".env", "MODEL_KEY=my-own-model-key\n");
    ["kept", "edited"].iter().for_each(|name| site.hub.write(&skill(name), "Second."));
    std::fs::remove_file(site.hub.root.join(skill("dropped"))).unwrap();
    site.hub.write("config/remote/ann/identity/base.md", "name: ann\n\nYour colour is red.\n");
    site.rig.set("llm", "max_tokens", 999);
    site.hub.run(&["fleet", "task", "@ann Say something"]).await;
    assert!(site.rig.model.starts()[0].text().contains("Your colour is red"));
    assert_eq!(["kept", "edited", "dropped"].map(|name| ann.read(&skill(name))), ["Second.", "Mine.", ""]);
    assert_eq!(in_force(), json!(["mine", 999, true, ["my-own-model-key"], null]));
    assert_eq!(ann.run(&["fleet", "link"]).await[0]["own_files"], json!(["skills/edited.md"]));

    ann.write("config/local.yaml", "llm: { backend: ollama }\n");
    assert_eq!(in_force(), json!([null, 4096, false, [], null]));
    ann.write("config/local.yaml", "llm: { api_keys: [MODEL_KEY] }\n");
    ann.write(".env", "");
    ann.run(&["fleet", "leave"]).await;
    assert_eq!(in_force(), json!([null, 4096, false, [], null]));
    site.until_state("ann", "offline").await;
}

#[tokio::test]
async fn a_wrong_key_is_refused_with_its_cause_and_no_other_agent_notices() {
    let Some(site) = Site::new().await else { return };
    let (_bob, mut ann, twin) = (site.agent("bob").await, site.home("ann").await, site.home("twin").await);
    let (old, new) = (site.invite(&["ann"]).await, site.invite(&["ann", "--renew"]).await);
    for (invitation, cause) in [(&old[..], "refused the key of ann"), (&new[..new.len() / 2], "only part of one")] {
        let refusal = ann.attempt(&["fleet", "join", invitation]).await.unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
    ann.start().await;
    ann.run(&["fleet", "join", &format!(" {}\r\n{}\n", &new[..70], &new[70..])]).await;
    site.until_state("ann", "running").await;
    assert!(twin.attempt(&["fleet", "join", &new]).await.unwrap_err().contains("another home has joined as ann"));
    assert!(site.hub.attempt(&["fleet", "join", &new]).await.unwrap_err().contains("the hub itself"));
    for (name, cause) in [("ANN", "invited already"), ("a.>", "cannot be a name")] {
        assert!(site.hub.attempt(&["fleet", "invite", name]).await.unwrap_err().contains(cause));
    }

    site.hub.run(&["fleet", "delete", "ann"]).await;
    let problem = async || ann.run(&["fleet", "link"]).await[0]["problem"].to_string();
    until("the refusal", async || problem().await.contains("refused the key of ann")).await;
    assert!(site.card("ann").await.is_null());
    assert_eq!(site.hub.run(&["fleet", "task", "@bob Carry on"]).await["outcome"], "done");
}

#[tokio::test]
async fn one_agent_can_neither_speak_nor_read_as_another() {
    let Some(site) = Site::new().await else { return };
    site.invite(&["ann"]).await;
    site.invite(&["bob"]).await;
    let configuration = std::fs::read_to_string(site.broker_file("nats.conf")).unwrap();
    let configuration: Value = serde_json::from_str(configuration.split_once('\n').unwrap().1).unwrap();
    let users = configuration["authorization"]["users"].as_array().unwrap();
    let password = users.iter().find(|user| user["user"] == "bob").unwrap()["password"].as_str().unwrap();
    let refusals = Arc::new(Mutex::new(Vec::new()));
    let heard = refusals.clone();
    let as_bob = ConnectOptions::with_user_and_password("bob".into(), password.into())
        .add_root_certificates(site.broker_file("cert.pem"))
        .tls_server_name("broker.mantisclaw.invalid")
        .event_callback(move |event| {
            heard.lock().push(event.to_string().to_lowercase());
            std::future::ready(())
        });
    let bob = as_bob.connect(&site.address).await.unwrap();
    let speaking = [
        "kept.up.ann",
        "live.up.ann",
        "kept.down.ann",
        "live.down.ann",
        "inbox.ann.reply",
        "$JS.API.CONSUMER.MSG.NEXT.for-ann.ann",
        "$JS.API.CONSUMER.MSG.NEXT.for-_hub._hub",
        "$JS.API.CONSUMER.CREATE.for-ann.bob",
        "$JS.API.STREAM.MSG.GET.for-ann",
        "$JS.API.STREAM.PURGE.for-ann",
        "$JS.ACK.for-ann.ann.1.1.1.1.0",
    ];
    let reading = [">", "live.down.ann", "kept.down.ann", "live.up.*", "inbox.ann.>", "inbox._hub.>"];
    bob.publish("live.up.bob", "its own".into()).await.unwrap();
    for subject in speaking {
        bob.publish(subject, "".into()).await.unwrap();
    }
    for subject in reading {
        bob.subscribe(subject).await.unwrap();
    }
    let is_refused = |subject: &str| {
        let quoted = format!("\"{}\"", subject.to_lowercase());
        refusals.lock().iter().any(|told| told.contains("permissions violation") && told.contains(&quoted))
    };
    until("every refusal", async || speaking.iter().chain(&reading).all(|subject| is_refused(subject))).await;
    assert!(!is_refused("live.up.bob"));
}

#[tokio::test]
async fn a_remote_agent_shares_memory_and_hands_work_to_those_that_it_may() {
    let Some(mut site) = Site::new().await else { return };
    let ann = site.agent("ann").await;
    site.hub.run(&["fleet", "spawn", "bob"]).await;
    let set = json!({ "key": "tide", "value": "high" }).to_string();
    assert_eq!(ann.run(&["tool", "call", "shared_set", &set]).await["outcome"], "done");
    let key = site.hub.run(&["--agent", "bob", "shared", "get", "tide"]).await;
    assert_eq!((&key["value"], &key["author"]), (&json!("high"), &json!("ann")));

    site.rig.model.script(|_| say("Bob's answer"));
    let delegate = json!({ "task": "Answer me", "agent": "bob" }).to_string();
    let delegated = async || ann.run(&["tool", "call", "delegate", &delegate]).await["summary"].to_string();
    assert!(delegated().await.contains("ann may not delegate to bob"));
    site.hub.run(&["fleet", "allow", "ann", "bob"]).await;
    assert!(delegated().await.contains("Bob's answer"));

    site.hub.kill().await;
    let refused = async || ann.attempt(&["shared", "get", "tide"]).await.unwrap_err();
    until("the cause", async || refused().await.contains("the hub is not connected")).await;
}
