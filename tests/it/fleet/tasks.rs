//! Tasks by @mention.

use std::sync::Arc;

use mantisclaw::protocol::command::Command;
use mantisclaw::protocol::team::Assignment;
use tokio::sync::Semaphore;

use super::*;

/// Each agent notes one line, and answers only when the gate opens.
fn gated(rig: &Rig) -> Arc<Semaphore> {
    let gate = Arc::new(Semaphore::new(0));
    let own = gate.clone();
    rig.model.script(move |asked| match asked.round() {
        0 => append("out.md", "once\n"),
        _ => Reply::After(own.clone(), say(&name_in(asked)).into()),
    });
    gate
}

async fn at_the_gate(rig: &Rig, agents: usize) {
    let waiting = || rig.model.requests().iter().filter(|asked| asked.round() == 1).count();
    until("the second round", async || waiting() >= agents).await;
}

async fn ended(rig: &Rig) -> Value {
    until("the end", async || rig.run(&["fleet", "show", "1"]).await["ended"].is_string()).await;
    rig.run(&["fleet", "show", "1"]).await
}

#[tokio::test]
async fn several_agents_work_at_once_and_the_hub_sums_up() {
    let rig = hub_of(&["ann", "bob", "cyd"]).await;
    let gate = gated(&rig);
    rig.model.asides(|_| say("Both agree."));
    rig.run(&["fleet", "task", "@Bob, @ann @bob: Name yourself", "--detach"]).await;
    at_the_gate(&rig, 2).await;
    gate.add_permits(1);
    let task = ended(&rig).await;
    assert_eq!(column(&task["results"], "reply"), ["bob", "ann"]);
    assert_eq!((&task["outcome"], &task["summary"]), (&json!("done"), &json!("Both agree.")));
    assert!(
        rig.model.starts().iter().all(|asked| asked.task().contains("Name yourself") && !asked.task().contains('@'))
    );
    let summing = rig.model.requests().pop().unwrap();
    assert!(!summing.has_tools() && summing.task().contains("ann (done): ann"));
}

#[tokio::test]
async fn with_one_mention_that_agent_answers_and_with_none_the_hub() {
    let rig = hub_of(&["ann", "bob"]).await;
    assert_eq!(rig.run(&["fleet", "task", "What do you say, @ann?"]).await["summary"], "ann");
    assert_eq!(rig.run(&["fleet", "task", "Who wrote to ada@example.org?"]).await["summary"], "hub");
    assert!(rig.model.requests().len() == 2 && rig.model.requests()[1].task().contains("- bob: running"));
    rig.run(&["fleet", "stop", "bob"]).await;
    assert_eq!(column(&rig.run(&["fleet", "task", "@all Hello"]).await["results"], "agent"), ["ann"]);
    let refused = rig.run(&["fleet", "task", "@bob Hello"]).await;
    assert!(refused["outcome"] == "failed" && refused["summary"].as_str().unwrap().contains("fleet start bob"));
    assert_eq!(column(&rig.run(&["fleet", "tasks", "-n", "2", "--before", "4"]).await, "summary"), ["ann", "hub"]);
}

#[tokio::test]
async fn an_unknown_agent_or_an_empty_task_starts_nothing() {
    let rig = hub_of(&["ann"]).await;
    assert!(refusal(&rig, &["fleet", "task", "@ann @anm Hello"]).await.contains("Did you mean \"ann\""));
    assert!(refusal(&rig, &["fleet", "task", "@ann "]).await.contains("no task"));
    assert!(refusal(&rig, &["fleet", "show", "1"]).await.contains("no task 1") && rig.model.requests().is_empty());
}

#[tokio::test]
async fn when_the_summary_fails_the_answers_are_kept() {
    let rig = hub_of(&["ann", "bob"]).await;
    rig.model.asides(|_| Reply::Status(400));
    let task = rig.run(&["fleet", "task", "@all Hello"]).await;
    assert_eq!((&task["outcome"], &task["summary"]), (&json!("done"), &json!("2 of 2 agents answered.")));
}

#[tokio::test]
async fn cancelling_stops_every_agents_run_even_a_stopped_agents() {
    let rig = hub_of(&["ann", "bob"]).await;
    let _gate = gated(&rig);
    rig.run(&["fleet", "task", "@all Work", "--detach"]).await;
    at_the_gate(&rig, 2).await;
    rig.run(&["fleet", "stop", "bob"]).await;
    rig.run(&["fleet", "cancel", "1"]).await;
    assert_eq!(ended(&rig).await["outcome"], "cancelled");
    for agent in ["ann", "bob"] {
        assert_eq!(column(&at(&rig, agent, &["runs"]).await, "outcome"), ["cancelled"]);
    }
    assert!(refusal(&rig, &["fleet", "cancel", "1"]).await.contains("over already"));
}

#[tokio::test]
async fn a_task_outlasts_its_agents_stop_and_ends_with_its_deletion() {
    let rig = hub_of(&["ann", "bob"]).await;
    let gate = gated(&rig);
    rig.run(&["fleet", "task", "@all Work", "--detach"]).await;
    at_the_gate(&rig, 2).await;
    rig.run(&["fleet", "stop", "ann"]).await;
    rig.run(&["fleet", "delete", "bob"]).await;
    until("the wait", async || rig.run(&["fleet", "show", "1"]).await["outcome"] == "waiting").await;
    gate.add_permits(1);
    rig.run(&["fleet", "start", "ann"]).await;
    assert_eq!(ended(&rig).await["results"][0]["reply"], "ann");
    rig.run(&["fleet", "restore", "bob"]).await;
    assert_eq!(column(&at(&rig, "bob", &["runs"]).await, "outcome"), ["cancelled"]);
}

#[tokio::test]
async fn a_part_that_waits_for_approval_is_reported_and_goes_on_when_approved() {
    let mut rig = hub_of(&["ann"]).await;
    rig.set("security", "permission_level", 1);
    rig.model.steps([append("out.md", "once\n"), say("Written.")]);
    assert_eq!(rig.run(&["fleet", "task", "@ann Write"]).await["outcome"], "waiting");
    assert_eq!(rig.run(&["fleet", "list"]).await[0]["requests"], 1);
    at(&rig, "ann", &["approve", "1"]).await;
    assert_eq!(ended(&rig).await["summary"], "Written.");
}

#[tokio::test]
async fn an_assignment_that_is_repeated_yields_the_same_run() {
    let rig = hub_of(&[]).await;
    let give = async |key: &str| {
        let assignment = Assignment { key: key.into(), task: "Work".into(), ..Assignment::default() };
        rig.agent().await.dispatch(Command::Assign(assignment)).await.unwrap().into_data()["run"].take()
    };
    assert_eq!(futures_util::future::join_all(["a", "a", "b", "a"].map(give)).await, [1, 1, 2, 1]);
    rig.stop().await;
    assert_eq!(give("b").await, 2);
}

#[cfg(unix)]
#[tokio::test]
async fn a_hub_that_is_killed_in_mid_task_finishes_it_and_repeats_nothing() {
    let rig = hub_of(&["ann", "bob"]).await;
    rig.stop().await;
    let (gate, home) = (gated(&rig), rig.home.root());
    let mut first = daemon(home, 0).await;
    cli(home, &["fleet", "task", "@ann @bob Work", "--detach"]).await;
    at_the_gate(&rig, 2).await;
    first.kill().await.unwrap();
    gate.add_permits(10);
    let task = ended(&rig).await;
    assert_eq!(
        (column(&task["results"], "reply"), &task["summary"]),
        (vec!["ann".into(), "bob".into()], &json!(ASIDE))
    );
    for agent in ["ann", "bob"] {
        assert_eq!(rig.read(&format!("agents/{agent}/WORKSPACE/out.md")), "once\n");
        assert_eq!(column(&at(&rig, agent, &["runs"]).await, "outcome"), ["done"]);
        assert_eq!(at(&rig, agent, &["messages"]).await, json!([]));
    }
}
