//! The one child supervisor: a helper process that speaks JSON lines, runs on demand and stops when unused.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Weak};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard, mpsc};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use crate::protocol::{Env, text};

/// How much of the end of a child's standard error is kept to explain its death.
const LAST_WORDS: usize = 400;

pub struct Spec {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// The child's whole environment.
    pub env: Env,
    /// How long the child may go unused before it is killed.
    pub idle: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum ChildError {
    #[error("could not be started as {}: {cause}", program.display())]
    Start { program: PathBuf, cause: io::Error },
    #[error("stopped unexpectedly ({0})")]
    Stopped(String),
    #[error("does not speak this version's protocol: {0}")]
    Garbled(#[from] serde_json::Error),
}

/// Dropping it kills the child.
pub struct Supervisor {
    spec: Spec,
    killed: bool,
    running: Arc<Mutex<Option<Running>>>,
}

impl Supervisor {
    /// Starts nothing.
    pub fn new(spec: Spec) -> Self {
        Self { spec, killed: true, running: Arc::default() }
    }

    /// For a child that has its own to clear up: it is not killed, and exits when its standard input closes.
    pub fn ending_itself(self) -> Self {
        Self { killed: false, ..self }
    }

    /// Waits for earlier callers to finish, and starts the child if it is not running.
    pub async fn lease(&self) -> Result<Lease<'_>, ChildError> {
        let mut slot = self.running.lock().await;
        let running = match slot.take().and_then(Running::alive) {
            Some(running) => running,
            None => Running::start(&self.spec, self.killed, Arc::downgrade(&self.running))
                .map_err(|cause| ChildError::Start { program: self.spec.program.clone(), cause })?,
        };
        Ok(Lease(MutexGuard::map(slot, |slot| slot.insert(running))))
    }
}

/// The sole use of a running child.
pub struct Lease<'a>(MappedMutexGuard<'a, Running>);

impl Lease<'_> {
    /// Never waits, so it can be called from `drop`, and no cancellation can leave half a line behind.
    pub fn send(&self, message: &impl Serialize) -> Result<(), ChildError> {
        // If the child has gone, `receive` says why.
        self.0.input.send(serde_json::to_string(message)? + "\n").ok();
        Ok(())
    }

    /// The child's next line. Cancelling loses nothing; after an error the child is dead.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, ChildError> {
        let Ok(Some(line)) = self.0.output.next_line().await else {
            return Err(ChildError::Stopped(self.0.cause_of_death().await));
        };
        match serde_json::from_str(&line) {
            Ok(message) => Ok(message),
            Err(error) => {
                self.kill().await;
                Err(error.into())
            }
        }
    }

    /// The next lease starts a new child.
    pub async fn kill(&mut self) {
        self.0.process.kill().await.ok();
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.0.used = Instant::now();
    }
}

struct Running {
    process: Child,
    input: mpsc::UnboundedSender<String>,
    output: Lines<BufReader<ChildStdout>>,
    last_words: Option<JoinHandle<String>>,
    used: Instant,
    reaper: JoinHandle<()>,
}

impl Running {
    fn start(spec: &Spec, killed: bool, slot: Weak<Mutex<Option<Self>>>) -> io::Result<Self> {
        let (process, stdin, stdout, stderr) = spawn(command(spec).kill_on_drop(killed))?;
        let (input, lines) = mpsc::unbounded_channel();
        tokio::spawn(feed(stdin, lines));
        Ok(Self {
            process,
            input,
            output: BufReader::new(stdout).lines(),
            last_words: Some(tokio::spawn(last_words(stderr))),
            used: Instant::now(),
            reaper: tokio::spawn(reap(slot, spec.idle)),
        })
    }

    fn alive(mut self) -> Option<Self> {
        matches!(self.process.try_wait(), Ok(None)).then_some(self)
    }

    async fn cause_of_death(&mut self) -> String {
        let status = self.process.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        let said = match self.last_words.take() {
            Some(words) => words.await.unwrap_or_default(),
            None => String::new(),
        };
        if said.is_empty() { status } else { format!("{status}: {said}") }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.reaper.abort();
    }
}

/// Someone else's program, which speaks its own protocol on standard input and output. Dropping it ends its process group.
pub struct Foreign {
    process: Child,
    group: Option<u32>,
    last_words: Option<JoinHandle<String>>,
}

impl Foreign {
    pub fn start(spec: &Spec, folder: &std::path::Path) -> Result<(Self, ChildStdout, ChildStdin), ChildError> {
        let (process, stdin, stdout, stderr) = spawn(command(spec).current_dir(folder).kill_on_drop(true))
            .map_err(|cause| ChildError::Start { program: spec.program.clone(), cause })?;
        Ok((Self { group: process.id(), process, last_words: Some(tokio::spawn(last_words(stderr))) }, stdout, stdin))
    }

    pub async fn wait(&mut self) -> io::Result<std::process::ExitStatus> {
        self.process.wait().await
    }

    /// Ends it, and returns the end of its standard error.
    pub async fn last_words(&mut self) -> String {
        self.kill();
        let Some(words) = self.last_words.take() else { return String::new() };
        tokio::time::timeout(Duration::from_secs(1), words).await.ok().and_then(Result::ok).unwrap_or_default()
    }

    fn kill(&mut self) {
        #[cfg(unix)]
        if let Some(group) = self.group.take().and_then(|id| rustix::process::Pid::from_raw(id.cast_signed())) {
            _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        }
        _ = self.process.start_kill();
    }
}

impl Drop for Foreign {
    fn drop(&mut self) {
        self.kill();
    }
}

/// With a clean environment. In a group of its own, it is spared the terminal's Ctrl-C and outlasts the daemon's shutdown.
fn command(spec: &Spec) -> Command {
    let mut command = Command::new(&spec.program);
    command.args(&spec.args).env_clear().envs(&spec.env);
    #[cfg(unix)]
    command.process_group(0);
    #[cfg(windows)]
    command.creation_flags(0x200); // CREATE_NEW_PROCESS_GROUP
    command
}

fn spawn(command: &mut Command) -> io::Result<(Child, ChildStdin, ChildStdout, ChildStderr)> {
    let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (Some(stdin), Some(stdout), Some(stderr)) =
        (process.stdin.take(), process.stdout.take(), process.stderr.take())
    else {
        unreachable!("all three were piped")
    };
    Ok((process, stdin, stdout, stderr))
}

async fn feed(mut stdin: ChildStdin, mut lines: mpsc::UnboundedReceiver<String>) -> io::Result<()> {
    while let Some(line) = lines.recv().await {
        stdin.write_all(line.as_bytes()).await?;
        stdin.flush().await?;
    }
    Ok(())
}

async fn last_words(mut stderr: ChildStderr) -> String {
    let mut tail = Vec::new();
    while let Ok(1..) = stderr.read_buf(&mut tail).await {
        tail.drain(..tail.len().saturating_sub(LAST_WORDS));
    }
    text::preview(&text::decode(&tail).0, LAST_WORDS)
}

async fn reap(slot: Weak<Mutex<Option<Running>>>, idle: Duration) {
    let mut due = Instant::now() + idle;
    loop {
        sleep_until(due).await;
        let Some(slot) = slot.upgrade() else { return };
        let mut slot = slot.lock().await;
        let Some(running) = slot.as_mut() else { return };
        due = running.used + idle;
        if due <= Instant::now() {
            running.process.kill().await.ok();
            *slot = None;
            return;
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    const IDLE: Duration = Duration::from_secs(300);
    const SAY_PID: &str = "while read line; do echo $$; done";

    fn shell(script: &str) -> Supervisor {
        let env = Env::from([("GIVEN".into(), "yes".into())]);
        Supervisor::new(Spec { program: "/bin/sh".into(), args: vec!["-c".into(), script.into()], env, idle: IDLE })
    }

    async fn ask<T: DeserializeOwned>(child: &Supervisor) -> Result<T, ChildError> {
        let mut lease = child.lease().await?;
        lease.send(&"hello")?;
        lease.receive().await
    }

    /// The clock is paused only here: it would leap ahead while a real process is awaited.
    async fn pass(time: Duration) {
        tokio::time::pause();
        tokio::time::sleep(time).await;
        tokio::time::resume();
    }

    #[tokio::test]
    async fn a_child_lives_while_it_is_used_and_is_started_again_after_a_rest() {
        let child = shell(SAY_PID);
        let first: u32 = ask(&child).await.unwrap();
        for _ in 0..3 {
            pass(IDLE / 2).await;
            assert_eq!(ask::<u32>(&child).await.unwrap(), first);
        }
        pass(IDLE * 2).await;
        assert!(child.running.lock().await.is_none());
        assert_ne!(ask::<u32>(&child).await.unwrap(), first);
    }

    #[tokio::test]
    async fn a_child_sees_only_the_variables_that_it_is_given() {
        let child = shell(r#"read line; echo "\"$GIVEN/$HOME/$CARGO\"""#);
        assert_eq!(ask::<String>(&child).await.unwrap(), "yes//");
    }

    #[tokio::test]
    async fn a_crash_is_explained_and_the_next_call_gets_a_new_child() {
        let child = shell("read line; echo out of luck >&2; exit 3");
        for _ in 0..2 {
            let error = ask::<u32>(&child).await.unwrap_err();
            assert_eq!(error.to_string(), "stopped unexpectedly (exit status: 3: out of luck)");
        }
    }
}
