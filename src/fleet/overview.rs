//! All agents at a glance: their cards, their hosts and their agendas.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use super::{Hub, Member};
use crate::protocol::command::{AgendaCommand, Command};
use crate::protocol::desk::Slice;
use crate::protocol::dispatcher::{Actor, Dispatcher};
use crate::protocol::fleet::{AgentAgendas, Board, Card, HUB, Life, Load};
use crate::protocol::view::Response;

const CARDS: usize = 48;
/// How many agents are asked at once, and how long one may keep the list waiting.
const ASKING: usize = 8;
const PATIENCE: Duration = Duration::from_secs(5);

/// Of this machine, now.
pub fn load() -> Option<Load> {
    let memory = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(memory).ok()?;
    Some(Load {
        name: System::host_name().unwrap_or_default(),
        load: System::load_average().ok().map(|average| average.one),
        cores: num_cpus::get(),
        memory_used: system.total_memory().saturating_sub(system.available_memory()),
        memory_total: system.total_memory(),
    })
}

pub(super) async fn cards(members: Vec<Arc<dyn Member>>, here: Option<&Load>) -> Vec<Card> {
    let asked: Vec<_> = members.into_iter().map(Member::card).collect();
    let mut cards: Vec<_> = stream::iter(asked).buffered(ASKING).collect().await;
    cards.iter_mut().filter(|card| !card.remote).for_each(|card| card.host = here.cloned());
    cards
}

async fn agendas_of(agent: String, dispatcher: Arc<dyn Dispatcher>, actor: &Actor) -> AgentAgendas {
    let asked = dispatcher.carry_out(actor, Command::Agenda(AgendaCommand::List));
    let (agendas, problem) = match tokio::time::timeout(PATIENCE, asked).await {
        Ok(Ok(Response::Agendas(agendas))) => (agendas, None),
        Ok(Err(failure)) => (Vec::new(), Some(failure.error)),
        _ => (Vec::new(), Some(format!("{agent} does not answer"))),
    };
    AgentAgendas { agent, agendas, problem }
}

impl Hub {
    pub(super) async fn board(self: &Arc<Self>, find: &str, skip: usize) -> Board {
        let (mut members, find, host) = (self.members(), find.trim().to_lowercase(), load());
        let states = members.iter().map(|member| (member.name().to_owned(), member.life())).collect();
        members.retain(|member| member.name().to_lowercase().contains(&find) || member.life().to_string() == find);
        let Slice { items, skip, size, total } = Slice::of(members, skip, CARDS);
        Board { cards: Slice { items: cards(items, host.as_ref()).await, skip, size, total }, states, host }
    }

    pub(super) async fn agendas(self: &Arc<Self>, actor: &Actor) -> Vec<AgentAgendas> {
        let mut asked = vec![agendas_of(HUB.into(), self.agent.clone(), actor).boxed()];
        for member in self.members() {
            let agent = member.name().to_owned();
            asked.push(if member.life() == Life::Offline && self.agent.is_daemon() {
                let problem = Some(format!("{agent} is offline"));
                std::future::ready(AgentAgendas { agent, agendas: Vec::new(), problem }).boxed()
            } else {
                agendas_of(agent, member, actor).boxed()
            });
        }
        stream::iter(asked).buffered(ASKING).collect().await
    }
}
