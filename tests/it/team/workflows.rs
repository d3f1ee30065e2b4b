use std::collections::HashSet;

use parking_lot::Mutex;

use super::*;

const REVIEW: &str = r#"
agents: { reviewer: You are strict. }
steps:
  draft: { prompt: "Draft {{ draft.round }}{{ review.output }}", next: [review, file] }
  review:
    prompt: "Review {{ draft.output }}"
    agent: reviewer
    verdict: [approved, rejected]
    back: { to: draft, when: "review.verdict == 'rejected'", times: 1 }
  file: { prompt: "File {{ draft.output }}" }
"#;

#[tokio::test]
async fn branches_run_side_by_side_and_a_join_gets_each_output_as_it_is() {
    let rig = with_flow(
        r#"
inputs: { tone: dry }
steps:
  join:  { prompt: "{{ left.output }}+{{ right_side.output }}+{{ never.output }}", after: [left, right-side, never] }
  left:  { prompt: "Left {{ input }}" }
  right-side: { prompt: "Right {{ tone }}" }
  never: { prompt: No, condition: "input > 10", next: [nor] }
  nor:   { prompt: Nor this }
"#,
    )
    .await;
    let (gate, model) = (gate(), rig.model.clone());
    rig.model.script(move |asked| {
        gate.add_permits(usize::from(model.starts().len() == 2));
        held(&gate, say(&format!("<{} {{{{ 1 + 1 }}}} $input>", job(asked))))
    });
    let flow = run_flow(&rig, &["--input", "9"]).await;
    assert_eq!(statuses(&flow), "left:done right-side:done never:skipped join:done nor:skipped");
    assert_eq!(jobs(&rig)[2], "<Left 9 {{ 1 + 1 }} $input>+<Right dry {{ 1 + 1 }} $input>+");
    assert_eq!((&flow["output"], &flow["tokens"]), (&flow["steps"][3]["output"], &json!(3000)));
}

#[tokio::test]
async fn a_step_that_fails_all_its_tries_stops_only_what_depends_on_it() {
    let rig = with_flow(
        r#"
steps:
  bad:   { prompt: Fail, retries: 2, next: [needs] }
  needs: { prompt: Never, next: [further] }
  further: { prompt: Never }
  look:  { tool: read_file, args: { path: none.md }, on_failure: continue, next: [free] }
  free:  { tool: write_file, args: { path: "{{ look.status }}.md", content: "{{ input | quote }}\n" } }
"#,
    )
    .await;
    rig.model.script(|_| Reply::Status(400));
    let flow = run_flow(&rig, &["--input", "it's"]).await;
    assert_eq!(statuses(&flow), "bad:failed needs:skipped further:skipped look:failed free:done");
    assert!(flow["outcome"] == "failed" && flow["reason"].as_str().unwrap().starts_with("bad failed"));
    assert_eq!(flow["steps"][0]["runs"].as_array().unwrap().len(), 3);
    assert_eq!(rig.read("WORKSPACE/failed.md"), "'it'\\''s'\n");
    rig.run(&["undo", "1"]).await;
    assert!(!rig.path("WORKSPACE/failed.md").exists());
}

#[tokio::test]
async fn a_step_and_a_whole_workflow_keep_their_time_limits() {
    let rig = with_flow("steps:\n  slow: { prompt: Slow, timeout: 50ms }\n").await;
    let gate = gate();
    rig.model.script(move |_| held(&gate, say("Never.")));
    assert_eq!(run_flow(&rig, &[]).await["reason"], "slow failed: it took over 50ms");
    rig.write(FLOW, "timeout: 50ms\nsteps:\n  slow: { prompt: Slow, next: [late] }\n  late: Late\n");
    let flow = run_flow(&rig, &[]).await;
    assert_eq!(statuses(&flow), "slow:cancelled late:skipped");
    assert_eq!(flow["reason"], "the workflow took over 50ms");
}

#[tokio::test]
async fn rejected_work_goes_back_and_nothing_builds_on_it_meanwhile() {
    let rig = with_flow(REVIEW).await;
    rig.model.script(|asked| match job(asked) {
        "Draft 1" => say("one"),
        "Review one" => verdict("Rejected", ", not APPROVED"),
        "Review two" => verdict("approved", "nothing is rejected"),
        _ => say("two"),
    });
    let flow = run_flow(&rig, &[]).await;
    assert_eq!(jobs(&rig), ["Draft 1", "Review one", "Draft 2, not APPROVED", "Review two", "File two"]);
    assert!(flow["outcome"] == "done" && flow["steps"][1]["verdict"] == "approved");
    let review = &rig.model.starts()[1];
    assert!(
        review.task().contains("You are strict.")
            && review.0["tools"].to_string().contains(r#"["approved","rejected"]"#)
    );
}

#[tokio::test]
async fn work_goes_back_only_so_often_and_words_are_no_verdict() {
    let rig = with_flow(REVIEW).await;
    rig.model.script(|asked| if job(asked).starts_with("Review") { verdict("rejected", "No.") } else { say("Text.") });
    let flow = run_flow(&rig, &[]).await;
    assert_eq!((&*statuses(&flow), &flow["outcome"]), ("draft:done review:failed file:done", &json!("failed")));
    assert!(flow["reason"].as_str().unwrap().contains("after 2 rounds"));
    rig.model.script(|_| say("Verdict: approved"));
    let review = &run_flow(&rig, &[]).await["steps"][1];
    assert!(review["status"] == "failed" && review["verdict"].is_null());
}

#[tokio::test]
async fn a_workflow_killed_at_each_step_finishes_with_no_step_done_twice() {
    let rig = with_flow(REVIEW).await;
    let (gate, seen) = (gate(), Arc::new(Mutex::new(HashSet::new())));
    let stops = seen.clone();
    // Each request is left unanswered the first time: once before its step has acted, and once after.
    rig.model.script(move |asked| match (job(asked), asked.round()) {
        (task, round) if stops.lock().insert((task.to_owned(), round)) => held(&gate, say("Never.")),
        (task, 0) => append("log.md", task),
        ("Draft 1", _) => say("one"),
        ("Review one", _) => verdict("rejected", "!"),
        ("Review two", _) => verdict("approved", "Good."),
        _ => say("two"),
    });
    let start = |words: &[&str]| {
        let mut command = tokio::process::Command::new(PROGRAM);
        command.env_clear().arg("--home").arg(rig.home.root()).args(words).kill_on_drop(true);
        command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()).spawn().unwrap()
    };
    let mut process = start(&["workflow", "run", "note"]);
    for kills in 1..=10 {
        until("the next request", async || seen.lock().len() == kills).await;
        process.kill().await.unwrap();
        rig.write(FLOW, "steps: { edited: meanwhile }");
        process = start(&["tick"]);
    }
    assert!(process.wait().await.unwrap().success());
    assert_eq!(
        Vec::from_iter(rig.read("WORKSPACE/log.md").lines()),
        ["Draft 1", "Review one", "Draft 2!", "Review two", "File two"]
    );
    assert_eq!((rig.outcomes().await, rig.model.requests().len()), (vec!["done".to_owned(); 6], 20));
}

#[tokio::test]
async fn a_branch_goes_on_with_my_approval_while_another_works_and_all_can_be_cancelled() {
    let rig = with_flow(
        "steps:\n  slow: { prompt: Slow, next: [late] }\n  late: Late\n  keep: { tool: append_file, args: { path: a.md, content: a } }\n",
    )
    .await;
    let gate = gate();
    rig.model.script(move |_| held(&gate, say("Never.")));
    rig.start().await;
    run_flow(&rig, &["--detach", "--level", "1"]).await;
    let stands = async |wanted: &str| statuses(&rig.run(&["workflow", "show", "1"]).await) == wanted;
    until("one branch waits", async || stands("slow:running late:pending keep:waiting").await).await;
    approve(&rig, &approvals(&rig).await[0]).await;
    until("it goes on", async || stands("slow:running late:pending keep:done").await).await;
    rig.run(&["cancel", "1"]).await;
    assert!(stands("slow:cancelled late:skipped keep:done").await);
}

#[tokio::test]
async fn an_agenda_a_tool_and_http_start_a_workflow() {
    let rig = with_flow(
        "inputs: [to]\nsteps:\n  keep: { tool: append_file, args: { path: '{{ to }}', content: '{{ input }}' } }\n",
    )
    .await;
    rig.agenda("## Notes\n- workflow: note to=log.md\n- [ ] Otters\n- [ ] Seals\n");
    rig.tick().await;
    assert_eq!(rig.read("identity/agenda.md").matches("[x]").count(), 2);
    rig.model.steps([call("run_workflow", json!({ "name": "note", "input": { "to": "log.md" } }))]);
    assert_eq!(rig.run(&["ask", "Run it"]).await["changed"], json!(["log.md"]));
    let served = rig.serve().await;
    let (status, flow) =
        served.post("/api/workflows/note/run", json!({ "input": "Eels", "set": [["to", "log.md"]] })).await;
    assert_eq!((status, served.get(&format!("/api/runs/{}/workflow", flow["run"])).await.1), (200, flow));
    assert_eq!(Vec::from_iter(rig.read("WORKSPACE/log.md").lines()), ["Otters", "Seals", r#"{"to":"log.md"}"#, "Eels"]);
    let (status, refusal) = served.post("/api/workflows/note/run", json!({})).await;
    assert!(status == 400 && refusal["error"].as_str().unwrap().contains("needs its \"to\""));
}

#[tokio::test]
async fn a_workflow_that_runs_itself_stops_three_deep() {
    let rig = with_flow("steps:\n  again: { tool: run_workflow, args: { name: note } }\n").await;
    assert!(run_flow(&rig, &[]).await["reason"].as_str().unwrap().contains("3 deep"));
}

#[tokio::test]
async fn a_draft_can_only_be_rehearsed_and_an_archived_workflow_not_even_that() {
    let steps = "steps:\n  keep: { tool: append_file, args: { path: a.md, content: a } }\n";
    let rig = with_flow(&format!("status: draft\n{steps}")).await;
    assert!(rig.attempt(&["workflow", "run", "note"]).await.unwrap_err().error.contains("is a draft"));
    assert!(run_flow(&rig, &["--dry-run"]).await["outcome"] == "done" && !rig.path("WORKSPACE/a.md").exists());
    rig.write(FLOW, format!("status: Archived\n{steps}"));
    assert!(rig.attempt(&["workflow", "run", "note", "--dry-run"]).await.unwrap_err().error.contains("is archived"));
    assert_eq!(rig.run(&["workflow", "list"]).await[0]["status"], "archived");
}

#[tokio::test]
async fn a_step_gets_all_of_a_tools_result() {
    let rig = with_flow(
        "steps:\n  read: { tool: read_file, args: { path: a.md }, next: copy }\n  copy: { tool: write_file, args: { path: b.md, content: '{{ read.output }}' } }\n",
    )
    .await;
    let long = "a line with {{ braces }} in it\n".repeat(5000);
    rig.write("WORKSPACE/a.md", &long);
    run_flow(&rig, &[]).await;
    assert!(rig.read("WORKSPACE/b.md") == long);
}

#[tokio::test]
async fn two_judges_of_the_same_work_both_see_its_last_version() {
    let judge = |name| {
        let back = format!("{{ to: draft, when: \"{name}.verdict == 'no'\" }}");
        format!(
            "  {name}: {{ prompt: '{name} {{{{ draft.round }}}}', after: draft, verdict: [yes, no], back: {back} }}\n"
        )
    };
    let rig = with_flow(&format!("steps:\n  draft: Draft\n{}{}", judge("a"), judge("b"))).await;
    rig.model.script(|asked| verdict(if job(asked) == "b 1" { "no" } else { "yes" }, "Seen."));
    assert_eq!(run_flow(&rig, &[]).await["outcome"], "done");
    assert_eq!(jobs(&rig), ["Draft", "a 1", "b 1", "Draft", "a 2", "b 2"]);
}
