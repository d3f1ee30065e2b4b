//! Taking turns at the model.
//!
//! Background runs share one lane, in which a run and its children count as one. Among themselves, the children have
//! as many seats as the model takes requests at once. A run that waits for a child holds neither.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::Runtime;
use crate::protocol::RunId;
use crate::registry::Caller;

/// A run keeps the lane between its rounds for this long, so that the server can reuse its prompt.
const TURN: Duration = Duration::from_secs(20);

pub type Seat = OwnedSemaphorePermit;

struct Turn {
    _lane: OwnedSemaphorePermit,
    since: Instant,
}

#[derive(Default)]
struct Family {
    seats: OnceLock<Arc<Semaphore>>,
    latest: tokio::sync::Mutex<Weak<Turn>>,
    seated: Mutex<HashMap<RunId, Seat>>,
    in_lane: Mutex<HashMap<RunId, Arc<Turn>>>,
}

pub fn sit(caller: &Caller, seat: Option<Seat>) {
    caller.family.get::<Family>().seated.lock().extend(seat.map(|seat| (caller.run, seat)));
}

pub fn leave(family: &crate::registry::Kept, run: RunId) {
    let family = family.get::<Family>();
    family.seated.lock().remove(&run);
    family.in_lane.lock().remove(&run);
}

impl Runtime {
    /// Waits until the model has room for another child in the caller's family.
    pub(super) async fn seat(&self, caller: &Caller) -> Option<Seat> {
        let width = || {
            let present = self.registry.live.present();
            let (llm, named) = (&present.config.settings.llm, caller.agenda(&present).and_then(|it| it.llm.clone()));
            Arc::new(Semaphore::new(named.map_or_else(|| llm.width(), |name| llm.named(&name).width())))
        };
        let seats = caller.family.get::<Family>().seats.get_or_init(width).clone();
        seats.acquire_owned().await.ok()
    }

    /// Before each round. Work that someone waits for needs no lane.
    pub(super) async fn take_turn(&self, caller: &Caller) {
        let (family, run) = (caller.family.get::<Family>(), caller.run);
        if caller.order.parent.is_some() && !family.seated.lock().contains_key(&run) {
            sit(caller, self.seat(caller).await);
        }
        let lasts = |turn: &Arc<Turn>| turn.since.elapsed() <= TURN;
        if caller.attended || family.in_lane.lock().get(&run).is_some_and(lasts) {
            return;
        }
        family.in_lane.lock().remove(&run);
        let mut latest = family.latest.lock().await;
        let turn = match latest.upgrade().filter(lasts) {
            Some(turn) => turn,
            None => {
                let Ok(lane) = self.lane.clone().acquire_owned().await else { return };
                Arc::new(Turn { _lane: lane, since: Instant::now() })
            }
        };
        *latest = Arc::downgrade(&turn);
        family.in_lane.lock().insert(run, turn);
    }
}
