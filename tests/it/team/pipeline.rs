#![cfg(target_os = "linux")]

use super::*;

fn sh(command: &str) -> Reply {
    call("shell", json!({ "command": command }))
}

/// An engineer whose first sum is wrong, and a QA that judges by what the code really prints, unless it is `lax`.
async fn team(lax: bool) -> Option<Rig> {
    if !mantisclaw::world::sandbox::is_available() {
        skip("this kernel has no Landlock");
        return None;
    }
    let rig = Rig::new("").await;
    let write = |name: &str, content: &str| {
        ("write_file".to_owned(), json!({ "path": format!("pipeline/1/{name}"), "content": content }))
    };
    rig.model.script(move |asked| match (job(asked).split_whitespace().take(4).collect::<Vec<_>>(), asked.round()) {
        (words, _) if words.contains(&"requirements") => say("ACCEPTANCE CRITERIA: 1. add.sh 2 3 prints 5"),
        (words, _) if words.contains(&"design") => say("[TASK-1] write add.sh"),
        (words, 0) if words[0] == "Build" => Reply::Calls(vec![
            write("add.sh", "echo $(($1 - $2))\n"),
            write("check.sh", "bash add.sh 2 3 | tee /dev/stderr | grep -qx 5\n"),
        ]),
        (words, 0) if words[0] == "Your" => sh("sed -i s/-/+/ pipeline/1/add.sh"),
        (words, 0) if words[0] == "Test" => verdict("approved", "It looks right."),
        (words, 1) if words[0] == "Test" => sh("bash pipeline/1/add.sh 2 3"),
        (words, _) if words[0] == "Test" => match asked.by("tool")[1].trim() {
            printed if printed == "5" || lax => verdict("approved", "1 PASS; nothing was rejected"),
            printed => verdict("rejected", &format!("Not APPROVED: add.sh:1 printed {printed}")),
        },
        _ => say("Built."),
    });
    Some(rig)
}

#[tokio::test]
async fn the_pipeline_goes_through_a_rejected_and_then_an_accepted_round() {
    let Some(rig) = team(false).await else { return };
    assert_eq!(rig.run(&["check"]).await["problems"], json!([]));
    let flow = rig.run(&["workflow", "run", "pipeline", "--input", "An adder", "--level", "3"]).await;
    assert_eq!(statuses(&flow), "product_manager:done architect:done engineer:done checks:done qa:done", "{flow:#}");
    assert_eq!(
        (&flow["steps"][4]["verdict"], &flow["output"]),
        (&json!("approved"), &json!("1 PASS; nothing was rejected"))
    );
    let jobs = jobs(&rig);
    assert!(jobs.len() == 6 && jobs[3].contains("checks failed") && jobs[4].contains("add.sh:1 printed -1"));
    assert_eq!(rig.read("WORKSPACE/pipeline/1/add.sh"), "echo $(($1 + $2))\n");
    rig.run(&["undo", "1"]).await;
    assert!(!rig.path("WORKSPACE/pipeline").exists());
}

#[tokio::test]
async fn failing_checks_send_the_work_back_whatever_qa_says_and_code_runs_only_with_my_leave() {
    let Some(rig) = team(true).await else { return };
    let flow = rig.run(&["workflow", "run", "pipeline", "--input", "An adder"]).await;
    assert!(statuses(&flow).ends_with("checks:waiting qa:pending"));
    rig.run(&["approve", "1", "--for", "task"]).await;
    rig.tick().await;
    let flow = rig.run(&["workflow", "show", "1"]).await;
    assert!(flow["outcome"] == "done" && flow["steps"][2]["runs"].as_array().unwrap().len() == 2);
    assert_eq!(rig.run(&["grants"]).await, json!([]));
    assert_eq!(rig.run(&["messages"]).await[0]["text"], flow["output"]);
}
