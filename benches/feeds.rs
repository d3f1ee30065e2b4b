//! Many event feeds at once. Sizes: open feeds, samples.

mod common;

use std::time::{Duration, Instant};

use common::rig::http::{Feed, Served};
use common::rig::*;
use common::{row, sizes, spread};
use futures_util::future::join_all;
use reqwest::Method;

#[tokio::main(worker_threads = 2)]
async fn main() {
    let ([feeds, samples], rig) = (sizes([200, 50]), Rig::new("").await);
    let times = fan_out(&rig.serve().await, feeds, samples).await;
    row(format!("a run's start reaches the last of {feeds} feeds"), spread(&times), "50 ms");
}

/// Timed from the request that starts the run, so storing the run counts too.
async fn fan_out(served: &Served, feeds: usize, samples: usize) -> Vec<Duration> {
    let (mut open, mut times) = (Vec::new(), Vec::new());
    for _ in 0..feeds {
        open.push(Feed::open(served.owner(Method::GET, "/api/events")).await);
    }
    let mut all_hear = async |name: &str| {
        join_all(open.iter_mut().map(async |feed| while feed.next().await.unwrap().name != name {})).await;
    };
    for _ in 0..samples {
        let began = Instant::now();
        served.post("/api/chat", json!({ "message": "Hello", "wait": false })).await;
        all_hear("run_started").await;
        times.push(began.elapsed());
        all_hear("run_finished").await;
    }
    times
}
