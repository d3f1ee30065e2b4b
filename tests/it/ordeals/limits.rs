//! Each stated limit, far exceeded, by a process that may use 400 MB.

use std::os::unix::fs::FileExt;

use axum::body::{Body, Bytes};
use futures_util::stream;
use mantisclaw::journal::{self, Journal};
use mantisclaw::protocol::Time;
use mantisclaw::protocol::run::Cause;
use reqwest::Method;

use super::length;
use crate::rig::program::outcome;
use crate::rig::*;

/// All that it printed, after its exit status.
async fn capped(rig: &Rig, words: &[&str]) -> String {
    let mut command = tokio::process::Command::new("sh");
    command.args(["-c", "ulimit -d 400000 && exec \"$@\"", "-", PROGRAM, "--home"]).arg(rig.home.root()).args(words);
    let (status, data, complaint) = outcome(command.env_clear().env("PATH", "/usr/bin:/bin")).await;
    format!("{status} {data} {complaint}")
}

#[track_caller]
fn assert_ends(said: &str, status: u8, with: &str) {
    assert!(said.starts_with(&format!("{status} ")) && said.contains(with), "{said:.1500}");
}

/// Text at both ends, and a hole in between that takes no room on the disk.
fn gigabyte(rig: &Rig, path: &str) {
    rig.write(path, items(0..2000));
    let file = std::fs::OpenOptions::new().write(true).open(rig.path(path)).unwrap();
    file.write_all_at(items(0..2000).as_bytes(), 1 << 30).unwrap();
}

fn endless() -> Body {
    Body::from_stream(stream::repeat_with(|| std::io::Result::Ok(Bytes::from_static(&[b'x'; 65_536]))))
}

#[tokio::test]
async fn too_many_agendas_or_tasks_are_reported() {
    let agendas: String = (0..50_000).map(|number| format!("## A{number}\nGo.\n")).collect();
    for (agenda, limit) in [(agendas, "1,000"), (format!("## A\n{}", "- [ ] Go\n".repeat(100_000)), "10,000")] {
        assert_ends(&capped(&Rig::new(&agenda).await, &["check"]).await, 1, limit);
    }
}

#[tokio::test]
async fn a_huge_file_of_orders_or_settings_is_refused_unread() {
    for path in ["identity/agenda.md", "config/local.yaml", ".env", "WORKSPACE/WORKING/TOOLS/skills/big.md"] {
        let rig = Rig::new("").await;
        gigabyte(&rig, path);
        assert_ends(&capped(&rig, &["check"]).await, 1, "4 MB");
    }
}

#[tokio::test]
async fn a_huge_file_is_followed_read_and_searched_around_in_little_memory() {
    let rig = Rig::with("## Log\n- watch: big.log\nTell me.\n", &[("small.md", "okapi")]).await;
    gigabyte(&rig, "WORKSPACE/big.log");
    assert_ends(&capped(&rig, &["tick"]).await, 0, "done");
    rig.add("big.log", "the last word\n");
    assert_ends(&capped(&rig, &["tick"]).await, 0, "done");
    assert!(rig.model.starts()[1].task().contains("the last word"));
    assert_ends(&capped(&rig, &["tool", "call", "read_file", r#"{"path": "big.log"}"#]).await, 0, "item 1");
    assert_ends(&capped(&rig, &["memory", "search", "okapi"]).await, 0, "small.md");
}

#[tokio::test]
async fn too_many_watched_files_are_reported() {
    let Some(files) = length(None, Some(100_001)) else { return skip("100,001 files are made only at full length") };
    let rig = Rig::with("## All\n- watch: many\nFile them.\n", &[("many/0", "")]).await;
    (1..files).for_each(|number| std::fs::write(rig.file(&format!("many/{number}.md")), "x").unwrap());
    assert_ends(&capped(&rig, &["check"]).await, 1, "100,000");
}

#[tokio::test]
async fn an_endless_page_model_reply_or_command_output_is_cut_off() {
    let site = Site::new(|_| ([("content-type", "text/plain")], endless())).await;
    let mut rig = Rig::new(&format!("## Chat\n- nodes: {}\n- allow: code\n", site.host)).await;
    rig.write("identity/decentral.md", site.node("high"));
    let page = json!({ "url": site.url }).to_string();
    assert_ends(&capped(&rig, &["tool", "call", "fetch_url", &page]).await, 1, "25 MB");
    let flood = json!({ "command": "echo first; head -c 600000000 /dev/zero | tr '\\0' x" }).to_string();
    assert!(capped(&rig, &["tool", "call", "shell", &flood]).await.contains("first"));
    rig.set("llm", "base_url", site.url);
    assert_ends(&capped(&rig, &["ask", "Hello"]).await, 1, "25 MB");
}

#[tokio::test]
async fn a_webhook_beyond_ten_thousand_is_told_to_come_again() {
    let rig = Rig::new("## Hook\n- on: webhook in\n- secret: .env:HOOK\n- paused: true\nNote it.\n").await;
    rig.write(".env", "HOOK=a-secret-for-the-hook\n");
    let (served, journal) = (rig.serve().await, Journal::open(&rig.path(journal::FILE)).unwrap());
    journal
        .write(|db| (1..10_000).try_for_each(|_| db.queue_event("Hook", &Cause::Manual, 0, Time::default())))
        .unwrap();
    for status in [202, 503] {
        let hook = served.stranger(Method::POST, "/api/hooks/in").bearer_auth("a-secret-for-the-hook");
        assert_eq!(http::answer(hook.body("x")).await.0, status);
    }
}
