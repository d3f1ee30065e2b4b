//! The real binary, on a home.

use std::path::Path;
use std::process::Stdio;

use tokio::process::{Child, Command};

use super::{PROGRAM, Value, until};

pub fn program(home: &Path, words: &[&str]) -> Command {
    let mut command = Command::new(PROGRAM);
    command.env_clear().arg("--home").arg(home).args(words).stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// Its exit status, its JSON and its complaint.
pub async fn cli(home: &Path, words: &[&str]) -> (i32, Value, String) {
    outcome(&mut program(home, words)).await
}

pub async fn outcome(command: &mut Command) -> (i32, Value, String) {
    let output = command.arg("--json").output().await.unwrap();
    let data = serde_json::from_slice(&output.stdout).unwrap_or_default();
    (output.status.code().unwrap_or(-1), data, String::from_utf8_lossy(&output.stderr).into())
}

/// Returns at once.
pub fn launch(home: &Path, port: u16) -> Child {
    program(home, &["run", "--port", &port.to_string()]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

pub async fn daemon(home: &Path, port: u16) -> Child {
    let child = launch(home, port);
    until("the daemon", async || cli(home, &["status"]).await.1["running"] == true).await;
    child
}

pub async fn interrupt(mut child: Child) {
    let line = format!("kill -INT {}", child.id().unwrap());
    Command::new("sh").args(["-c", &line]).status().await.unwrap();
    assert_eq!(child.wait().await.unwrap().code(), Some(0));
}
