//! A hub, its broker and its remote agents, each a process of its own.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::{Child, Command};

use crate::rig::*;

/// A home, and the real binary at work in it.
pub struct Machine {
    pub root: PathBuf,
    daemon: Option<Child>,
}

impl Machine {
    fn program(&self, words: &[&str]) -> Command {
        let mut command = Command::new(PROGRAM);
        command.env_clear().arg("--home").arg(&self.root).args(words).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// Its JSON, or its complaint.
    pub async fn attempt(&self, words: &[&str]) -> Result<Value, String> {
        let output = self.program(words).arg("--json").output().await.unwrap();
        let data: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{words:?}: {output:?}"));
        data["error"].as_str().map_or_else(|| Ok(data.clone()), |error| Err(error.into()))
    }

    pub async fn run(&self, words: &[&str]) -> Value {
        self.attempt(words).await.unwrap()
    }

    pub async fn start(&mut self) {
        let mut command = self.program(&["run", "--port", "0"]);
        self.daemon = Some(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        let home = mantisclaw::home::Home::at(self.root.clone(), &Default::default());
        until("the daemon", async || home.door().is_some()).await;
    }

    /// With SIGKILL.
    pub async fn kill(&mut self) {
        self.daemon.take().unwrap().kill().await.unwrap();
    }

    pub fn write(&self, path: &str, text: &str) {
        let (draft, target) = (self.root.join("draft"), self.root.join(path));
        std::fs::create_dir_all(target.parent().unwrap()).unwrap();
        std::fs::write(&draft, text).unwrap();
        std::fs::rename(draft, target).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.root.join(path)).unwrap_or_default()
    }

    /// A request to the daemon, as the command line makes it.
    pub fn request(&self, method: reqwest::Method, path: &str) -> reqwest::RequestBuilder {
        let door: Value = serde_json::from_str(&self.read("data/daemon.json")).unwrap();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let url = format!("http://{}{path}", door["address"].as_str().unwrap());
        client.request(method, url).bearer_auth(door["key"].as_str().unwrap())
    }
}

pub struct Site {
    pub hub: Machine,
    pub address: String,
    server: PathBuf,
    broker: Option<Child>,
    pub rig: Rig,
}

impl Site {
    /// With the hub and the broker running. None, with a word on it, if nats-server is not installed.
    pub async fn new() -> Option<Self> {
        let Ok(server) = which::which("nats-server").or_else(|_| which::which("/usr/sbin/nats-server")) else {
            skip("nats-server is not installed; scripts/test installs it");
            return None;
        };
        let mut rig = Rig::new("").await;
        rig.set("runtime", "heartbeat_interval", "1m");
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let hub = Machine { root: rig.home.root().into(), daemon: None };
        let mut site = Self { hub, address, server, broker: None, rig };
        site.hub.run(&["fleet", "broker", &site.address]).await;
        site.start_broker().await;
        site.hub.start().await;
        until("the hub's link", async || site.hub.run(&["fleet", "link"]).await[0]["problem"].is_null()).await;
        Some(site)
    }

    pub fn broker_file(&self, name: &str) -> PathBuf {
        self.hub.root.join("data/broker").join(name)
    }

    pub async fn start_broker(&mut self) {
        let mut command = Command::new(&self.server);
        command.arg("-c").arg(self.broker_file("nats.conf")).stderr(Stdio::null()).kill_on_drop(true);
        self.broker = Some(command.spawn().unwrap());
        until("the broker", async || std::net::TcpStream::connect(&self.address).is_ok()).await;
    }

    pub async fn kill_broker(&mut self) {
        self.broker.take().unwrap().kill().await.unwrap();
    }

    /// A new home, with no agenda and no model.
    pub async fn home(&self, folder: &str) -> Machine {
        let machine = Machine { root: self.hub.root.parent().map(Path::to_owned).unwrap().join(folder), daemon: None };
        machine.run(&["init"]).await;
        machine.write("identity/agenda.md", "");
        machine.write("config/local.yaml", "runtime: { identity_settle: 20ms }\nmemory: { embeddings: off }\n");
        machine
    }

    pub async fn invite(&self, words: &[&str]) -> String {
        self.hub.run(&[&["fleet", "invite"], words].concat()).await["invitation"].as_str().unwrap().into()
    }

    /// Invited, joined and online.
    pub async fn agent(&self, name: &str) -> Machine {
        let mut machine = self.home(name).await;
        machine.run(&["fleet", "join", &self.invite(&[name]).await]).await;
        machine.start().await;
        self.until_state(name, "running").await;
        machine
    }

    pub async fn card(&self, name: &str) -> Value {
        let cards = self.hub.run(&["fleet", "list"]).await;
        cards.as_array().unwrap().iter().find(|card| card["name"] == name).cloned().unwrap_or_default()
    }

    pub async fn until_state(&self, name: &str, state: &str) {
        until(&format!("{name} being {state}"), async || self.card(name).await["state"] == state).await;
    }

    /// Gives a task, and returns its number.
    pub async fn begin(&self, text: &str) -> String {
        self.hub.run(&["fleet", "task", "--detach", text]).await["id"].to_string()
    }

    pub async fn end_of(&self, task: &str) -> Value {
        let show = async || self.hub.run(&["fleet", "show", task]).await;
        until("the task's end", async || !show().await["ended"].is_null()).await;
        show().await
    }
}
