//! The real binary: its daemon, its exit statuses, and a machine that misbehaves.
#![cfg(unix)]

use std::path::{Path, PathBuf};

use crate::rig::program::{cli, daemon, interrupt};
use crate::rig::*;

const TASK: &str = "## Errands\n- [ ] Write it\n";

async fn ticked(home: &Path) {
    until("the box", async || std::fs::read_to_string(home.join("identity/agenda.md")).unwrap().contains("[x]")).await;
}

#[tokio::test]
async fn a_second_daemon_is_refused_and_sigint_closes_the_session() {
    let rig = Rig::with(TASK, &[]).await;
    let first = daemon(rig.home.root(), 0).await;
    let (status, _, complaint) = cli(rig.home.root(), &["run"]).await;
    assert!(status == 1 && complaint.contains("already"), "{complaint}");
    ticked(rig.home.root()).await;
    interrupt(first).await;
    assert!(rig.get("WORKING/MEMORY/ltm-index.md").contains("closed/"));
    assert_eq!(cli(rig.home.root(), &["status"]).await.1["running"], false);
}

#[tokio::test]
async fn commands_that_start_together_in_a_new_home_all_work() {
    let rig = Rig::new("").await;
    let answers = futures_util::future::join_all([(); 6].map(|()| cli(rig.home.root(), &["status"]))).await;
    assert!(answers.iter().all(|(status, ..)| *status == 0), "{answers:?}");
}

#[tokio::test]
async fn on_a_taken_port_it_works_says_so_and_listens_once_the_port_is_free() {
    let (rig, taken) = (Rig::with(TASK, &[]).await, std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap();
    let child = daemon(rig.home.root(), address.port()).await;
    ticked(rig.home.root()).await;
    let logged = |words: &str| {
        let logs = std::fs::read_dir(rig.file("WORKING/LOGS")).unwrap();
        logs.flat_map(|log| std::fs::read_to_string(log.unwrap().path())).any(|log| log.contains(words))
    };
    until("the warning", async || logged(&format!("cannot listen on {address}"))).await;
    drop(taken);
    until("the dashboard", async || logged("listening on")).await;
    interrupt(child).await;
}

#[tokio::test]
async fn commands_end_with_the_same_status_whether_the_daemon_is_up_or_down() {
    for up in [false, true] {
        let rig = Rig::with(TASK, &[]).await;
        let home = rig.home.root();
        let _daemon = if up { Some(daemon(home, 0).await) } else { None };
        let calls: [(&[&str], _); 16] = [
            (&["tick"], 0),
            (&["check"], 0),
            (&["why", "1"], 0),
            (&["why", "99"], 2),
            (&["cancel", "1"], 1),
            (&["undo", "1"], 0),
            (&["undo", "1"], 1),
            (&["ask", "Hello"], 0),
            (&["ask", "Hello", "--level", "4"], 2),
            (&["soul", "--agenda", "Erands"], 2),
            (&["agenda", "next", "Errands", "--from", "soon"], 2),
            (&["approve", "99"], 1),
            (&["tool", "call", "list_dir", "{}"], 0),
            (&["tool", "call", "list_dir", "{"], 2),
            (&["tool", "call", "read_file", r#"{"path": "../.env"}"#], 1),
            (&["tool", "call", "schedule", r#"{"when": "in 1h", "task": "x"}"#, "--agenda", "Errands"], 1),
        ];
        for (words, expected) in calls {
            let (status, data, complaint) = cli(home, words).await;
            assert_eq!(status, expected, "{words:?} with the daemon up: {up}\n{data}\n{complaint}");
        }
    }
}

#[tokio::test]
async fn a_silent_model_degrades_health_and_the_same_run_goes_on_when_it_speaks() {
    let mut rig = Rig::with(TASK, &[]).await;
    rig.set("llm", "timeout", "1s");
    rig.model.steps([never()]);
    let (home, _daemon) = (rig.home.root(), daemon(rig.home.root(), 0).await);
    until("the outage", async || cli(home, &["status"]).await.1["health"] == "degraded").await;
    rig.model.steps([append("out.md", "x\n")]);
    ticked(home).await;
    assert_eq!((cli(home, &["runs"]).await.1[0]["id"].take(), rig.get("out.md")), (json!(1), "x\n".into()));
}

struct SmallDisk(PathBuf);

impl SmallDisk {
    fn mount(folder: &Path) -> Option<Self> {
        let mount =
            std::process::Command::new("mount").args(["-t", "tmpfs", "-o", "size=4m", "tmpfs"]).arg(folder).output();
        mount.is_ok_and(|mount| mount.status.success()).then(|| Self(folder.into()))
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        _ = std::process::Command::new("umount").arg("-l").arg(&self.0).status();
    }
}

#[tokio::test]
async fn on_a_full_disk_nothing_acts_and_work_goes_on_once_there_is_room() {
    for folder in ["data", "WORKSPACE/small"] {
        let rig = Rig::with("", &[]).await;
        std::fs::create_dir_all(rig.path(folder)).unwrap();
        let Some(disk) = SmallDisk::mount(&rig.path(folder)) else {
            return eprintln!("skipped: a tmpfs cannot be mounted here");
        };
        let (home, child) = (rig.home.root(), daemon(rig.home.root(), 0).await);
        std::fs::write(disk.0.join("filler"), vec![0; 5 << 20]).unwrap_err();
        rig.model.steps([append("small/out.md", "x\n")]);
        rig.agenda(TASK);
        until("the trouble", async || cli(home, &["status"]).await.1["health"] == "failing").await;
        assert_eq!(rig.get("small/out.md"), "");
        std::fs::remove_file(disk.0.join("filler")).unwrap();
        cli(home, &["tick"]).await;
        ticked(home).await;
        until("the recovery", async || cli(home, &["status"]).await.1["health"] == "healthy").await;
        assert_eq!(rig.get("small/out.md"), "x\n");
        interrupt(child).await;
    }
}
