//! What local agents cost their hub, and how fast a task reaches them. Sizes: three numbers of agents, and samples.

mod common;

use std::time::{Duration, Instant};

use common::rig::program::daemon;
use common::rig::*;
use common::{millis, row, sizes, spread};
use mantisclaw::home::Door;

/// Past the lull after which memory is given back.
const REST: Duration = Duration::from_secs(5);
const WATCH: Duration = Duration::from_secs(3);

/// The real daemon, asked as the command line asks it.
struct Daemon {
    process: tokio::process::Child,
    door: Door,
    client: reqwest::Client,
}

impl Daemon {
    async fn fleet(&self, words: &[&str]) -> Value {
        let request = self.client.post(format!("http://{}/api/command", self.door.address)).bearer_auth(&self.door.key);
        let reply = request.json(&command(&[&["fleet"], words].concat())).send().await.unwrap();
        reply.error_for_status().unwrap().json::<Value>().await.unwrap()["data"]["data"].take()
    }

    async fn timed(&self, text: &str) -> Duration {
        let began = Instant::now();
        assert_eq!(self.fleet(&["task", text]).await["outcome"], "done");
        began.elapsed()
    }

    /// A line of `/proc/PID/status`.
    fn status(&self, name: &str) -> f64 {
        let text = std::fs::read_to_string(format!("/proc/{}/status", self.process.id().unwrap())).unwrap();
        text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok()).unwrap()
    }

    /// User and system time, in hundredths of a second.
    fn cpu(&self) -> f64 {
        let text = std::fs::read_to_string(format!("/proc/{}/stat", self.process.id().unwrap())).unwrap();
        text.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2).map(|n| n.parse::<f64>().unwrap()).sum()
    }
}

#[tokio::main(worker_threads = 2)]
async fn main() {
    if !cfg!(target_os = "linux") {
        return skip("this benchmark reads /proc");
    }
    let [few, more, many, samples] = sizes([10, 100, 1_000, 20]);
    row("", "measured", "target");
    for agents in [few, more, many] {
        measure(agents, samples).await;
    }
}

async fn measure(agents: usize, samples: usize) {
    let mut rig = Rig::new("").await;
    rig.set("runtime", "heartbeat_interval", "1s");
    // All that a home needs, and far quicker to make than by `fleet spawn`, which waits for the disk.
    for number in 0..agents {
        rig.write(&format!("agents/a{number}/identity/base.md"), format!("name: a{number}\n"));
    }
    let (began, process) = (Instant::now(), daemon(rig.home.root(), 0).await);
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let hub = Daemon { process, door: rig.home.door().unwrap(), client };
    while hub.fleet(&["list"]).await.as_array().unwrap().iter().any(|card| card["last_seen"].is_null()) {
        tokio::time::sleep(Duration::from_millis(agents as u64)).await;
    }
    row(format!("{agents} agents: first start, until each has ticked"), millis(began.elapsed()), "");

    tokio::time::sleep(REST).await;
    let before = hub.cpu();
    tokio::time::sleep(WATCH).await;
    let (share, resident) = ((hub.cpu() - before) / WATCH.as_secs_f64(), hub.status("VmRSS:") / 1024.0);
    let idle = format!("{resident:.0} MiB, {share:.1}% CPU, {} threads", hub.status("Threads:"));
    row(format!("{agents} agents: idle at a 1 s heartbeat"), idle, "150 MiB for 200");

    let mut single = Vec::new();
    for sample in 0..samples {
        single.push(hub.timed(&format!("@a{} Answer", sample % agents)).await);
    }
    row(format!("{agents} agents: a task for one, until its answer"), spread(&single), "");
    let all = format!("{}, peak {:.0} MiB", millis(hub.timed("@all Answer").await), hub.status("VmHWM:") / 1024.0);
    row(format!("{agents} agents: a task for all, until its summary"), all, "");
}
