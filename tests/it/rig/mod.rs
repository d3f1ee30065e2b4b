//! What the tests stand on: a scratch home, a clock that they move, and a scripted model.

pub mod http;
mod model;
pub mod program;
mod site;
mod story;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use mantisclaw::agent::{self, Access, Agent, Setup};
use mantisclaw::fleet::Hub;
use mantisclaw::home::Home;
use mantisclaw::protocol::command::Command;
use mantisclaw::protocol::view::Failure;
use mantisclaw::protocol::{Clock, Env, Time};
use mantisclaw::registry::Toolbox;
pub use model::*;
use parking_lot::Mutex;
pub use serde_json::{Value, json};
pub use site::Site;
pub use story::*;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_mantisclaw");

pub struct TestClock(Mutex<Time>);

impl Clock for TestClock {
    fn now(&self) -> Time {
        *self.0.lock()
    }
}

impl TestClock {
    pub fn set(&self, time: &str) {
        *self.0.lock() = time.parse().unwrap();
    }

    /// Moves the wall clock alone, as a laptop's sleep does.
    pub fn pass(&self, span: &str) {
        *self.0.lock() += humantime::parse_duration(span).unwrap();
    }
}

pub struct Rig {
    scratch: tempfile::TempDir,
    pub home: Home,
    pub model: Model,
    pub clock: Arc<TestClock>,
    pub tools: fn() -> Toolbox,
    /// The variables that the agent starts with.
    pub env: Env,
    settings: Value,
    agent: tokio::sync::Mutex<Option<(Arc<Agent>, Arc<Hub>)>>,
}

#[derive(Parser)]
struct Line {
    #[command(subcommand)]
    command: Command,
}

pub fn command(words: &[&str]) -> Command {
    Line::try_parse_from(["mantisclaw"].iter().chain(words)).unwrap().command
}

impl Rig {
    /// A new home with this agenda, on Monday 2027-01-04 at noon UTC.
    pub async fn new(agenda: &str) -> Self {
        let (scratch, model) = (tempfile::tempdir().unwrap(), Model::start().await);
        let home = Home::at(scratch.path().canonicalize().unwrap().join("home"), &Env::new());
        agent::init(&home).unwrap();
        let settings = json!({
            "runtime": { "heartbeat_interval": "50ms", "settle": "20ms", "identity_settle": "20ms", "timezone": "UTC" },
            "llm": { "backend": "compatible", "model": "scripted", "base_url": model.url, "context_window": 32768, "planner": "tools" },
            "memory": { "embeddings": "off" },
            "dashboard": { "port": 0 },
        });
        let clock = Arc::new(TestClock(Mutex::new("2027-01-04T12:00:00Z".parse().unwrap())));
        let mut rig = Self {
            scratch,
            home,
            model,
            clock,
            tools: mantisclaw::tools::builtin,
            env: Env::new(),
            settings,
            agent: None.into(),
        };
        rig.set("budget", "tokens_per_day", 2_000_000);
        rig.agenda(agenda);
        std::fs::remove_file(rig.path("WORKSPACE/inbox.md")).unwrap();
        rig
    }

    pub fn set(&mut self, section: &str, key: &str, value: impl Into<Value>) {
        self.settings[section][key] = value.into();
        self.write("config/default.yaml", format!("{:#}", self.settings));
    }

    /// Relative to the home.
    pub fn path(&self, path: &str) -> PathBuf {
        self.home.root().join(path)
    }

    /// Saves as editors do: to a temporary file that is renamed over the old one.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let (draft, target) = (self.scratch.path().join("draft"), self.path(path));
        std::fs::create_dir_all(target.parent().unwrap()).unwrap();
        std::fs::write(&draft, content).unwrap();
        std::fs::rename(draft, target).unwrap();
    }

    pub fn agenda(&self, text: &str) {
        self.write("identity/agenda.md", text);
    }

    pub fn append(&self, path: &str, text: &str) {
        let mut file = std::fs::OpenOptions::new().append(true).create(true).open(self.path(path)).unwrap();
        std::io::Write::write_all(&mut file, text.as_bytes()).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    /// Opened at first use.
    pub async fn agent(&self) -> Arc<Agent> {
        let mut agent = self.agent.lock().await;
        if agent.is_none() {
            let (home, clock, tools) = (self.home.clone(), self.clock.clone(), (self.tools)());
            let access = Access::Daemon(agent::lock(&home).await.unwrap());
            let setup = Setup {
                home,
                env: self.env.clone(),
                flags: json!({}),
                clock,
                tools,
                program: PROGRAM.into(),
                logs: None,
            };
            let opened = Agent::open(setup, access).await.unwrap();
            let hub = Hub::attach(&opened);
            hub.start();
            *agent = Some((opened, hub));
        }
        agent.clone().unwrap().0
    }

    /// Starts the heartbeat.
    pub async fn start(&self) {
        let agent = self.agent().await;
        tokio::spawn(async move { agent.heartbeat().await });
    }

    /// Shuts down; the next command opens the home again.
    pub async fn stop(&self) {
        if let Some((agent, hub)) = self.agent.lock().await.take() {
            hub.close().await;
            agent.close().await;
        }
    }

    /// What the command prints with `--json`.
    pub async fn attempt(&self, words: &[&str]) -> Result<Value, Failure> {
        self.agent().await.dispatch(command(words)).await.map(|response| response.into_data())
    }

    pub async fn run(&self, words: &[&str]) -> Value {
        self.attempt(words).await.unwrap()
    }

    pub async fn tick(&self) {
        self.run(&["tick"]).await;
    }

    /// Oldest first.
    pub async fn outcomes(&self) -> Vec<String> {
        let runs = self.run(&["runs"]).await;
        runs.as_array().unwrap().iter().rev().map(|run| run["outcome"].as_str().unwrap().into()).collect()
    }
}

pub fn skip(cause: &str) {
    // Past the harness's capture, so that the skip is seen.
    _ = std::io::Write::write_all(&mut std::io::stderr(), format!("skipped: {cause}\n").as_bytes());
}

/// The Python that `scripts/test` sets up. None, with a word on it, if that lacks the package.
pub fn python_with(package: &str) -> Option<PathBuf> {
    let python = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("target/python/bin/python");
    let found = std::process::Command::new(&python)
        .args(["-m", "pip", "show", "--quiet", package])
        .output()
        .is_ok_and(|shown| shown.status.success());
    if !found {
        skip(&format!("the {package} package is not in target/python; scripts/test installs it"));
    }
    found.then_some(python)
}

/// Waits for something that is on its way. The limit only keeps a broken test from hanging.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), wait).await.unwrap_or_else(|_| panic!("never happened: {what}"));
}
