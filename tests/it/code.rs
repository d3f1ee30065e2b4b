//! Code in the sandbox. Every guard is tried on folders and servers that the test sets up.
#![cfg(target_os = "linux")]

use crate::rig::*;

const WORK: &str = "## Work\n- allow: code\n";

/// None, with a word on it, on a kernel without Landlock.
async fn rig(agenda: &str) -> Option<Rig> {
    if !mantisclaw::world::sandbox::is_available() {
        skip("this kernel has no Landlock");
        return None;
    }
    Some(Rig::new(agenda).await)
}

async fn tool(rig: &Rig, name: &str, args: Value) -> String {
    rig.run(&["tool", "call", name, &args.to_string(), "--agenda", "Work"]).await["summary"].as_str().unwrap().into()
}

async fn shell(rig: &Rig, command: &str) -> String {
    tool(rig, "shell", json!({ "command": command })).await
}

fn sh(command: &str) -> Reply {
    call("shell", json!({ "command": command }))
}

fn is_running(mark: &str) -> bool {
    let lines =
        std::fs::read_dir("/proc").unwrap().filter_map(|entry| std::fs::read(entry.ok()?.path().join("cmdline")).ok());
    lines.into_iter().any(|line| String::from_utf8_lossy(&line).contains(mark))
}

#[tokio::test]
async fn code_reaches_the_granted_folders_and_variables_and_no_others() {
    let Some(mut rig) = rig(WORK).await else { return };
    rig.write("../vault/note.md", "vault-words\n");
    rig.write(".env", "SHADE=teal\nOTHER=hidden-0123456789\n");
    let (vault, script) = (
        rig.path("../vault").canonicalize().unwrap(),
        "cat ../../vault/note.md ../.env; touch ../../vault/new; echo $SHADE ${#OTHER}",
    );
    let denied = shell(&rig, script).await;
    assert!(
        !denied.contains("vault-words") && !denied.contains("teal") && denied.matches("denied").count() == 3,
        "{denied}"
    );
    rig.agenda(&format!("{WORK}- paths: {} (read)\n- env: SHADE\n", vault.display()));
    let granted = shell(&rig, script).await;
    assert!(
        granted.contains("vault-words") && granted.ends_with("teal 0\n") && !vault.join("new").exists(),
        "{granted}"
    );
    rig.set("tools", "filesystem", json!({ "allowed_paths": [".."] }));
    let wide = shell(&rig, "echo ok > a.md; cat a.md ../.env ../data/*.db; echo x >> ../identity/base.md").await;
    assert!(wide.starts_with("ok\n") && wide.matches("denied").count() == 3, "{wide}");
}

#[tokio::test]
async fn the_network_needs_a_grant_and_never_leads_to_the_daemon() {
    let Some(mut rig) = rig(WORK).await else { return };
    let [site, daemon] = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let [site, daemon] = [&site, &daemon].map(|listener| listener.local_addr().unwrap().port());
    rig.set("dashboard", "port", daemon);
    let script = format!(
        "for port in {site} {daemon}; do (: </dev/tcp/127.0.0.1/$port) 2>/dev/null && echo open || echo shut; done"
    );
    assert_eq!(shell(&rig, &script).await, "shut\nshut\n");
    rig.agenda(&format!("{WORK}- network: true\n"));
    assert_eq!(shell(&rig, &script).await, "open\nshut\n");
    if !std::path::Path::new("/usr/bin/python3").exists() {
        return skip("there is no python3 to try TCP Fast Open with");
    }
    for send in ["sendto(b'x',", "sendmsg([b'x'], [],"] {
        let script = format!("from socket import *; socket().{send} MSG_FASTOPEN, ('127.0.0.1', {daemon}))");
        let said = shell(&rig, &format!("/usr/bin/python3 -c \"{script}\"")).await;
        assert!(said.contains("not permitted"), "{said}");
    }
}

#[tokio::test]
async fn a_limit_fails_the_step_and_leaves_no_process() {
    let Some(rig) = rig(WORK).await else { return };
    let mark = format!("600.{}", std::process::id());
    let hung = tool(
        &rig,
        "shell",
        json!({ "command": format!("echo begun; setsid sleep {mark} & sleep {mark}"), "timeout": 1 }),
    )
    .await;
    assert!(hung.starts_with("begun") && hung.contains("still running"), "{hung}");
    assert!(shell(&rig, "yes").await.contains("over 16 MB"));
    assert!(
        shell(&rig, &format!("for n in $(seq 300); do sleep {mark} & done; wait")).await.contains("over 256 processes")
    );
    assert_eq!(shell(&rig, &format!("setsid sleep {mark} & echo left")).await, "left\n");
    until("the last process to end", async || !is_running(&mark)).await;
}

#[tokio::test]
async fn one_shell_lasts_through_approvals_and_mistakes() {
    let Some(rig) = rig("## Work\n- tools: code\n- [ ] Tidy\n").await else { return };
    rig.model.steps([sh("mkdir sub; cd sub; X=kept"), sh("echo 'unclosed"), sh("echo $X > x.md")]);
    for id in ["1", "2", "3"] {
        rig.tick().await;
        rig.run(&["approve", id]).await;
    }
    rig.tick().await;
    assert_eq!(rig.read("WORKSPACE/sub/x.md"), "kept\n");
}

#[tokio::test]
async fn what_code_did_wakes_nothing_and_can_be_undone() {
    let Some(rig) = rig(&format!("{WORK}- watch: *.md\nTidy.\n")).await else { return };
    let names = ["a.md", "b.md", "c.md"].map(|name| format!("WORKSPACE/{name}"));
    names.iter().for_each(|name| rig.write(name, name));
    rig.model.steps([sh("echo more >> a.md; rm b.md; mkdir -p new/deep; mv c.md new/deep/; echo made > d.md")]);
    rig.tick().await;
    assert_eq!(rig.run(&["runs"]).await[0]["changed"], json!(["a.md", "b.md", "c.md", "d.md", "new/deep/c.md"]));
    rig.run(&["undo", "1"]).await;
    rig.tick().await;
    assert_eq!(names.each_ref().map(|name| rig.read(name)), names);
    assert!(
        !rig.path("WORKSPACE/new").exists() && !rig.path("WORKSPACE/d.md").exists() && rig.model.starts().len() == 1
    );
}

#[tokio::test]
async fn a_persons_edit_during_a_long_command_still_wakes_the_agenda() {
    let Some(rig) = rig(&format!("{WORK}Digest inbox.md.\n")).await else { return };
    rig.write("WORKSPACE/inbox.md", "milk\n");
    rig.model.steps([sh("touch begun; sleep 1.1; until [ -e go ]; do sleep 0.05; done")]);
    rig.start().await;
    until("the command", async || rig.path("WORKSPACE/begun").exists()).await;
    rig.append("WORKSPACE/inbox.md", "plumber\n");
    rig.write("WORKSPACE/go", "");
    until("a second run", async || rig.model.starts().last().unwrap().task().contains("plumber")).await;
}

#[tokio::test]
async fn a_cancelled_command_can_be_undone() {
    let Some(rig) = rig(&format!("{WORK}- [ ] Tidy\n")).await else { return };
    rig.write("WORKSPACE/a.md", "precious\n");
    rig.model.steps([sh("rm a.md; sleep 100")]);
    rig.start().await;
    until("the command", async || !rig.path("WORKSPACE/a.md").exists()).await;
    rig.run(&["cancel", "1"]).await;
    rig.run(&["undo", "1"]).await;
    assert_eq!(rig.read("WORKSPACE/a.md"), "precious\n");
}

#[tokio::test]
async fn code_cannot_plant_a_skill_and_a_catastrophe_is_not_even_asked_about() {
    let Some(rig) = rig(WORK).await else { return };
    assert!(shell(&rig, "echo x > WORKING/TOOLS/skills/mine.md").await.contains("put back"));
    assert!(!rig.path("WORKSPACE/WORKING/TOOLS/skills/mine.md").exists());
    rig.model.steps([sh("mkfs.none no-such-file")]);
    assert_eq!(
        rig.run(&["ask", "Go"]).await["steps"][0]["result"],
        "this looks like formatting a disk, which is refused at every level"
    );
}

#[tokio::test]
async fn python_and_node_get_their_code_unexpanded() {
    let Some(rig) = rig(WORK).await else { return };
    for (name, code) in [("python", "print('$HOME `id`', 6 * 7)"), ("node", "console.log('$HOME `id`', 6 * 7)")] {
        match tool(&rig, name, json!({ "code": code })).await {
            said if said.contains("command not found") => skip(&format!("{name} is not installed")),
            said => assert_eq!(said, "$HOME `id` 42\n"),
        }
    }
}

#[tokio::test]
async fn a_probe_wakes_when_its_output_changes_and_can_write_nothing() {
    let Some(rig) =
        rig("## Count\n- probe: touch trace.md 2>/dev/null; ls post | wc -l\n- poll: 1m\nSay how many.\n").await
    else {
        return;
    };
    rig.write("WORKSPACE/post/a.md", "");
    for name in ["a.md", "a.md", "b.md"] {
        rig.write(&format!("WORKSPACE/post/{name}"), "x");
        rig.clock.pass("1m");
        rig.tick().await;
    }
    let starts = rig.model.starts();
    assert!(starts.len() == 2 && starts[1].task().contains("\n2\n") && !rig.path("WORKSPACE/trace.md").exists());
}

#[tokio::test]
async fn a_command_under_done_when_decides_and_its_output_reaches_the_model() {
    let Some(rig) = rig("## Work\n- [ ] Write it\n  - done_when: `cat a.md; grep -q towel a.md` succeeds\n").await
    else {
        return;
    };
    rig.model.steps([append("a.md", "soap\n"), say("Done."), append("a.md", "towel\n")]);
    rig.tick().await;
    assert!(rig.model.requests()[2].task().contains("exit status 1: soap"));
    assert_eq!(rig.outcomes().await, ["done"]);
}
