//! Approvals, rehearsal, undo, and steps that a crash cut off.

use mantisclaw::journal::{self, Journal};
use mantisclaw::protocol::run::StepState;

use crate::rig::*;

const TASK: &str = "## Errands\n- [ ] Write it\n";

async fn pending(rig: &Rig) -> Option<String> {
    rig.tick().await;
    Some(rig.run(&["approvals"]).await.get(0)?["id"].to_string())
}

#[tokio::test]
async fn an_approval_lasts_for_one_call_one_task_or_always() {
    for (span, questions) in [("once", 4), ("task", 2), ("always", 1)] {
        let mut rig = Rig::with("## Errands\n- [ ] One\n- [ ] Two\n", &[]).await;
        rig.set("security", "permission_level", 1);
        rig.model.steps([append("out.md", "a\n"), append("out.md", "b\n")]);
        let mut asked = 0;
        while let Some(id) = pending(&rig).await {
            rig.stop().await;
            rig.run(&["approve", &id, "--for", span]).await;
            asked += 1;
        }
        assert_eq!((asked, rig.get("out.md")), (questions, "a\nb\na\nb\n".into()), "{span}");
    }
}

#[tokio::test]
async fn a_call_that_is_denied_or_lapses_blocks_its_task_and_is_not_asked_again() {
    for deny in [true, false] {
        let mut rig = Rig::with(TASK, &[]).await;
        rig.set("security", "permission_level", 1);
        let id = pending(&rig).await.unwrap();
        rig.clock.pass("71h");
        assert_eq!(pending(&rig).await.as_ref(), Some(&id));
        if deny {
            rig.run(&["deny", &id]).await;
        } else {
            rig.clock.pass("1h");
        }
        assert!(rig.attempt(&["approve", &id]).await.is_err());
        assert_eq!(
            (pending(&rig).await, rig.outcomes().await, rig.get("out.md")),
            (None, vec!["blocked".into()], "".into())
        );
    }
}

#[tokio::test]
async fn some_calls_need_the_owner_even_where_their_tool_is_allowed() {
    let halve = |number: usize| edit("long.md", &items(number * 80..number * 80 + 80), "");
    let cases = [
        vec![write(".git/hooks/pre-commit", "x")],
        vec![call("move_file", json!({ "from": "long.md", "to": "WORKING/TOOLS/workflows/a.yaml" }))],
        vec![call("delete_file", json!({ "path": "long.md" }))],
        vec![read("long.md"), write("long.md", "short\n")],
        vec![halve(0), halve(1)],
        vec![call("schedule", json!({ "when": "in 1h", "task": "More" }))],
    ];
    for steps in cases {
        let rig = Rig::with(&format!("{TASK}- allow: files, organise\n"), &[("long.md", &items(0..200))]).await;
        rig.model.steps(steps);
        assert!(pending(&rig).await.is_some() && rig.get("long.md").contains("item 100\n"));
    }
}

#[tokio::test]
async fn a_question_waits_for_its_answer() {
    let rig = Rig::with(TASK, &[]).await;
    rig.model.steps([call("ask_human", json!({ "question": "Which colour?" })), append("out.md", "x\n")]);
    let id = pending(&rig).await.unwrap();
    assert!(rig.told().await[0].contains("Which colour?"));
    rig.run(&["answer", &id, "Green"]).await;
    rig.tick().await;
    assert_eq!((rig.model.requests()[1].by("tool"), rig.outcomes().await), (vec!["Green"], vec!["done".into()]));
}

fn rearrange() -> Vec<Reply> {
    vec![
        edit("a.md", "Monday", "Friday"),
        write("new/deep/b.md", "made\n"),
        call("move_file", json!({ "from": "post/c.bin", "to": "done/" })),
        call("delete_file", json!({ "path": "d.md" })),
    ]
}

const FILES: [(&str, &str); 3] = [("a.md", "Monday\r\n"), ("post/c.bin", "\0\x01"), ("d.md", "old\n")];

fn tree(rig: &Rig) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let walk = walkdir::WalkDir::new(rig.file("")).sort_by_file_name().into_iter();
    let paths = walk.filter_entry(|entry| entry.file_name() != "WORKING").map(|entry| entry.unwrap().into_path());
    paths.map(|path| (path.clone(), std::fs::read(path).unwrap_or_default())).collect()
}

#[tokio::test]
async fn a_rehearsal_sees_its_own_changes_and_leaves_no_trace() {
    let rig = Rig::with(TASK, &FILES).await;
    let (before, mut steps) = (tree(&rig), rearrange());
    steps.extend([
        call("notify", json!({ "text": "Moved" })),
        call("schedule", json!({ "when": "in 1h", "task": "More" })),
    ]);
    steps.extend([read("a.md"), call("list_dir", json!({})), call("list_dir", json!({ "path": "done" }))]);
    rig.model.steps(steps);
    let run = rig.run(&["agenda", "run", "Errands", "--dry-run"]).await;
    assert!(run["diffs"][0]["diff"].as_str().unwrap().contains("+Friday") && run["steps"][5]["asks"].is_string());
    assert_eq!(
        rig.model.requests().pop().unwrap().by("tool")[6..],
        ["Friday\r\n", "WORKING/\na.md\ndone/\nnew/\npost/", "c.bin"]
    );
    assert_eq!((tree(&rig), rig.read("identity/agenda.md")), (before, TASK.into()));
    assert_eq!((rig.told().await.len(), rig.outcomes().await.len(), rig.state().await), (0, 0, json!("due")));
}

#[tokio::test]
async fn undo_restores_edits_moves_and_deletions_wakes_nothing_and_can_be_undone() {
    let rig = Rig::with("## Tidy\n- watch: .\nTidy up.\n", &FILES).await;
    let before = tree(&rig);
    rig.model.steps(rearrange());
    rig.wake().await;
    let after = tree(&rig);
    rig.model.steps([]);
    rig.append("identity/agenda.md", "\n## Observer\n- watch: .\nLook at done/ and post/.\n");
    rig.wake().await;
    for (run, expected) in [("1", &before), ("3", &after), ("4", &before)] {
        assert_eq!(rig.run(&["undo", run]).await["outcome"], "done");
        assert_eq!(&tree(&rig), expected);
        rig.rests().await;
    }
    assert_eq!(rig.run(&["undo", "1"]).await["outcome"], "failed");
}

#[tokio::test]
async fn undo_is_all_or_none_and_what_force_overwrote_can_be_had_back() {
    let rig = Rig::with(TASK, &FILES).await;
    let before = tree(&rig);
    rig.model.steps(rearrange());
    rig.wake().await;
    rig.add("a.md", "mine\n");
    let edited = tree(&rig);
    assert!(rig.run(&["undo", "1"]).await["summary"].as_str().unwrap().contains("a.md"));
    assert_eq!(tree(&rig), edited);
    let forced = rig.run(&["undo", "1", "--force"]).await["id"].to_string();
    assert_eq!(tree(&rig), before);
    rig.run(&["undo", &forced]).await;
    assert_eq!(tree(&rig), edited);

    std::fs::remove_file(rig.file("done/c.bin")).unwrap();
    let beyond_help = tree(&rig);
    assert_eq!(rig.run(&["undo", "1", "--force"]).await["outcome"], "failed");
    assert_eq!(tree(&rig), beyond_help);
}

#[tokio::test]
async fn a_step_that_was_cut_off_is_checked_and_never_blindly_repeated() {
    let (add, change) = (|| append("a.md", "paid\n"), || edit("a.md", "due", "due, paid"));
    let cases = [
        ("before the append", add(), "due\n", "due\npaid\n", "done"),
        ("after the append", add(), "due\npaid\n", "due\npaid\n", "done"),
        ("after it, and the owner went on", add(), "due\npaid\nmine\n", "due\npaid\nmine\n", "done"),
        ("before it, and another run added", add(), "due\nother\n", "due\nother\npaid\n", "done"),
        ("either side of another's", add(), "due\nother\npaid\n", "due\nother\npaid\n", "blocked"),
        ("within the append", add(), "due\npa", "due\npa", "blocked"),
        ("before the edit", change(), "due\n", "due, paid\n", "done"),
        ("after the edit", change(), "due, paid\n", "due, paid\n", "done"),
        ("the owner rewrote it", change(), "due soon\n", "due soon\n", "blocked"),
    ];
    for (case, step, found, left, outcome) in cases {
        let rig = Rig::with(TASK, &[("a.md", "due\n")]).await;
        rig.model.steps([step.clone(), never()]);
        rig.start().await;
        until("the second round", async || rig.model.requests().len() == 2).await;
        rig.stop().await;
        // The journal as a crash between the step's two records leaves it.
        let journal = Journal::open(&rig.path(journal::FILE)).unwrap();
        let mut cut = journal.read(|db| db.steps(1)).unwrap().remove(0);
        cut.state = StepState::Started;
        journal.write(|db| db.save_step(1, &cut)).unwrap();
        rig.put("a.md", found);
        rig.model.steps([step]);
        rig.tick().await;
        assert_eq!((rig.get("a.md"), rig.outcomes().await), (left.into(), vec![outcome.into()]), "{case}");
    }
}
