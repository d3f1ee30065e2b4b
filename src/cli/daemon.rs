//! `mantisclaw run`: the heartbeat and the server, until a signal.

use std::net::Ipv4Addr;

use anyhow::Context;
use serde_json::json;
use tokio::net::TcpListener;

use super::client::Client;
use crate::agent::{self, Access, Agent};
use crate::fleet::Hub;
use crate::home::Door;
use crate::protocol::aams;
use crate::server::Server;

pub async fn run(client: &Client, port: Option<u16>) -> anyhow::Result<()> {
    let Client { home, logs, .. } = client;
    let mut signal = std::pin::pin!(signals()?);
    agent::init(home)?;
    let _only_daemon = home.lock_daemon()?;
    let lock = tokio::select! {
        lock = agent::lock(home) => lock?,
        () = &mut signal => return Ok(()),
    };
    logs.write_to(&home.body_path(aams::LOGS));
    let flags = port.map_or(json!({}), |port| json!({ "dashboard": { "port": port } }));
    let agent = Agent::open(client.setup(flags)?, Access::Daemon(lock)).await?;

    let hub = Hub::attach(&agent);
    hub.start();

    // Local commands have a port of their own, so they work wherever the dashboard listens, and while its port is taken.
    let local = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on loopback")?;
    let door = Door::new(local.local_addr()?)?;
    let server = Server::new(agent.clone(), home.clone(), door.key.clone());
    home.publish(&door)?;
    tracing::info!("{} is awake in {}", agent.present().identity.name, home.root().display());
    tokio::spawn(server.clone().serve_locally(local));
    // The link is a credential, so it is printed and not logged.
    tokio::spawn(server.serve_dashboard(|link| super::out(&format!("\n  Open the dashboard: {link}\n\n"))));

    let channels = tokio::spawn(crate::channels::serve(agent.clone()));

    tokio::select! {
        () = agent.heartbeat() => {}
        () = signal => tracing::info!("stopping"),
    }
    hub.close().await;
    agent.close().await;
    channels.await.context("the channels broke down")
}

/// Listens from now on, and resolves at SIGINT or SIGTERM.
pub fn signals() -> anyhow::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_close()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
