//! Delegates and workflow steps that name another agent.

use super::*;

/// Ann delegates and then repeats what she learned. Bob tries to write, and answers.
async fn ann_and_bob() -> Rig {
    let rig = hub_of(&["ann", "bob"]).await;
    rig.model.script(|asked| match (name_in(asked).as_str(), asked.round()) {
        ("ann", 0) => call("delegate", json!({ "task": "Count the otters", "agent": "bob" })),
        ("ann", _) => say(asked.by("tool")[0]),
        (_, 0) => append("count.md", "7\n"),
        _ => say("Seven otters."),
    });
    rig
}

async fn ann_says(rig: &Rig) -> String {
    rig.run(&["fleet", "task", "@ann Take stock", "--detach"]).await;
    until("the answer", async || rig.run(&["fleet", "tasks"]).await[0]["ended"].is_string()).await;
    column(&rig.run(&["fleet", "tasks"]).await, "summary").remove(0)
}

#[tokio::test]
async fn an_agent_delegates_to_another_only_while_it_may() {
    let rig = ann_and_bob().await;
    rig.run(&["fleet", "allow", "bob", "ann"]).await;
    assert!(ann_says(&rig).await.contains("fleet allow ann bob"));
    rig.run(&["fleet", "allow", "ann", "bob"]).await;
    assert!(ann_says(&rig).await.contains("Seven otters."));
    rig.run(&["fleet", "forbid", "ann", "bob"]).await;
    assert!(ann_says(&rig).await.contains("may not delegate"));
    assert_eq!(rig.read("agents/bob/WORKSPACE/count.md"), "7\n");
    let history = rig.run(&["fleet", "delegations"]).await;
    assert_eq!(column(&history, "outcome"), ["blocked", "done", "blocked"]);
    assert_eq!([&history[1]["from"], &history[1]["to"], &history[1]["task"]], ["ann", "bob", "Count the otters"]);
}

#[tokio::test]
async fn without_may_query_the_work_is_done_and_the_answer_withheld() {
    let rig = ann_and_bob().await;
    rig.run(&["fleet", "allow", "ann", "bob", "--may", "delegate"]).await;
    let said = ann_says(&rig).await;
    assert!(said.contains("It ended done") && !said.contains("Seven"), "{said}");
    assert_eq!(rig.read("agents/bob/WORKSPACE/count.md"), "7\n");
}

#[tokio::test]
async fn with_may_query_alone_the_other_agent_writes_nothing_unasked() {
    let rig = ann_and_bob().await;
    rig.write("agents/bob/identity/agenda.md", "## Chat\n- allow: files\n");
    rig.run(&["fleet", "restart", "bob"]).await;
    rig.run(&["fleet", "allow", "ann", "bob", "--may", "query"]).await;
    rig.run(&["fleet", "task", "@ann Take stock", "--detach"]).await;
    until("the request", async || at(&rig, "bob", &["approvals"]).await[0]["tool"] == "append_file").await;
    assert_eq!(rig.read("agents/bob/WORKSPACE/count.md"), "");
    rig.run(&["fleet", "cancel", "1"]).await;
    until("its end", async || rig.run(&["fleet", "delegations"]).await[0]["outcome"] == "cancelled").await;
    assert_eq!(at(&rig, "bob", &["runs"]).await[0]["outcome"], "cancelled");
}

#[tokio::test]
async fn a_step_of_the_hubs_workflow_runs_on_the_agent_that_it_names() {
    let rig = hub_of(&["ann"]).await;
    rig.put("WORKING/TOOLS/workflows/review.yaml", "steps:\n  check: { prompt: Check it, agent: ann }\n");
    assert!(format!("{:?}", rig.attempt(&["workflow", "run", "review"]).await).contains("fleet allow hub ann"));
    rig.run(&["fleet", "allow", "hub", "ann"]).await;
    assert_eq!(rig.run(&["workflow", "run", "review"]).await["output"], "ann");
}
