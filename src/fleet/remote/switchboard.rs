//! The hub's end of the broker: it hears every remote agent, and serves what they ask for.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, stream};
use serde_json::json;

use super::line::Reply;
use super::member::Remote;
use super::notes::{BEAT, Down, Request, Up};
use super::provision::Stock;
use super::tether::Tether;
use super::wire::{Heard, Mode, Way, Wire};
use crate::fleet::{Hub, Member};
use crate::protocol::view::Failure;

/// However a session ends, no agent is within reach after it.
struct Session<'a>(&'a Hub);

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.0.remotes.all().iter().for_each(|remote| remote.absent(self.0));
    }
}

pub async fn operate(hub: Arc<Hub>, tether: Arc<Tether>) {
    tether.hold(|wire| session(&hub, &tether, wire)).await;
}

async fn session(hub: &Arc<Hub>, tether: &Tether, wire: Arc<Wire>) -> Result<()> {
    let _session = Session(hub);
    wire.prepare_hub().await?;
    let mut heard = stream::select(wire.live(Way::Up, "*").await?, wire.kept().await?);
    tether.ready(&wire);
    for remote in hub.remotes.all() {
        remote.line.send(&wire, Mode::Live, &Down::RollCall).await?;
        if hub.agent.journal().read(|db| db.count_open_orders(remote.name()))? > 0 {
            remote.post(true);
        }
    }
    let mut beats = tokio::time::interval(BEAT);
    loop {
        let next = tokio::select! {
            next = heard.next() => next,
            _ = beats.tick() => {
                hub.remotes.all().iter().filter(|remote| remote.is_overdue()).for_each(|remote| remote.absent(hub));
                continue;
            }
        };
        match next.transpose().context("the broker stopped serving the hub")? {
            None => bail!("the broker closed the hub's subscriptions"),
            Some(Heard::Nobody(agent)) => hub.remotes.find(&agent).iter().for_each(|remote| remote.absent(hub)),
            Some(Heard::Part { subject, sealed, receipt }) => {
                // The broker lets an agent use no other's subject, so this is who speaks.
                let remote = subject.rsplit('.').next().and_then(|agent| hub.remotes.find(agent));
                if let Some((note, remote)) =
                    remote.and_then(|remote| Some((remote.line.hear(&subject, &sealed)?, remote)))
                {
                    attend(hub, &wire, remote, note);
                }
                if let Some(receipt) = receipt {
                    _ = receipt.ack().await;
                }
            }
        }
    }
}

/// Waits for nothing, so that no agent holds up another.
fn attend(hub: &Arc<Hub>, wire: &Arc<Wire>, remote: Arc<Remote>, note: Up) {
    match note {
        Up::Presence(presence) => remote.present(hub, *presence),
        Up::Leaving => remote.absent(hub),
        Up::Events { first, events } => remote.relay(first, events),
        Up::Answer { id, reply } => remote.answered(hub, &id, &reply),
        Up::Withdraw { agent, key } => hub.peers(remote.name()).cancel(&agent, &key),
        Up::Request { id, request } => {
            let (hub, wire) = (hub.clone(), wire.clone());
            tokio::spawn(wire.lost.clone().run_until_cancelled_owned(async move {
                let reply = serve(&hub, remote.name(), request).await;
                remote.line.send(&wire, Mode::Live, &Down::Reply { id, reply }).await
            }));
        }
    }
}

async fn serve(hub: &Arc<Hub>, name: &str, request: Request) -> Reply {
    match request {
        Request::Join { home } if hub.agent.journal().write(|db| db.admit_remote(name, &home))? => {
            Ok(json!(Stock::take(hub, name).pack()))
        }
        Request::Join { .. } => Err(Failure::new(format!(
            "another home has joined as {name}. Invite this one under its own name, or void that one with `mantisclaw fleet invite {name} --renew`"
        ))),
        Request::Shared(command) => Ok(json!(hub.shared.seat(name).carry_out(None, command).await?)),
        Request::Assign { agent, mut assignment } => {
            // At depth 0 it would pass for a person's words.
            assignment.depth = assignment.depth.max(1);
            Ok(json!(hub.peers(name).assign(&agent, assignment).await.map_err(Failure::new)?))
        }
    }
}
