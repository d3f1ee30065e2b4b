//! What a run may spend. Each request is admitted by the most that it could cost, before it is sent.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::NaiveTime;
use parking_lot::Mutex;

use super::{Caller, Halt, Present, Registry};
use crate::identity::Agenda;
use crate::journal::{self, Spent};
use crate::llm::{ModelError, Quote, Request, Tag};
use crate::protocol::chat::Reply;
use crate::protocol::event::Event;
use crate::protocol::models::money;
use crate::protocol::run::{Cause, Order, Wait};
use crate::protocol::{AgendaId, RunId, Time};

/// The purpose of a run's last call, which may use what the others had to leave.
pub const WRAP_UP: &str = "wrap_up";
const WRAP_UP_TOKENS: u64 = 2000;
/// A reply with less room than this is not worth its prompt.
const SHORTEST_REPLY: u64 = 256;
/// Enough for a message that takes a tool call to answer.
const LEAST_RESERVE: u64 = 5000;
const CHAT: AgendaId = 0;

/// The most that each request in flight could cost, so that two at once cannot spend the same tokens.
#[derive(Default)]
pub struct Holds(Mutex<Vec<Hold>>);

struct Hold {
    ticket: Arc<()>,
    run: RunId,
    agenda: AgendaId,
    most: Spent,
}

/// Lets go of a call's hold, however the call ends.
struct Ticket<'a>(&'a Holds, Arc<()>);

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.0.0.lock().retain(|hold| !Arc::ptr_eq(&hold.ticket, &self.1));
    }
}

/// One budget, and what has gone of it.
#[derive(Clone, Copy)]
pub struct Limit {
    /// The settings behind `tokens` and `money`.
    names: [&'static str; 2],
    pub tokens: u64,
    pub money: Option<f64>,
    pub spent: Spent,
}

impl Limit {
    /// The same, cut to `tokens`, and its money in proportion.
    fn part(self, tokens: u64) -> Self {
        Self { tokens, money: self.money.map(|money| money * tokens as f64 / self.tokens.max(1) as f64), ..self }
    }

    /// How long a reply this leaves room for, else which setting is in the way.
    pub fn room(&self, quote: &Quote) -> Result<u64, String> {
        let least = quote.reply.min(SHORTEST_REPLY);
        let tokens = self.tokens.saturating_sub(self.spent.tokens).saturating_sub(quote.prompt);
        if tokens < least {
            let (name, left) = (self.names[0], self.tokens.saturating_sub(self.spent.tokens));
            return Err(format!(
                "{name} has {left} tokens left, and the next call needs about {}",
                quote.prompt + least
            ));
        }
        let (Some(limit), Some(price), Some(most @ f64::MIN_POSITIVE..)) =
            (self.money, quote.price, quote.cost(quote.reply))
        else {
            return Ok(tokens);
        };
        let left = (limit - self.spent.money).max(0.0);
        match quote.cost(least) {
            _ if most <= left => Ok(tokens),
            Some(cost) if cost <= left => Ok(tokens.min(least + ((left - cost) * 1e6 / price.output) as u64)),
            cost => Err(format!(
                "{} has {} left, and the next call could cost {}",
                self.names[1],
                money(Some(left)),
                money(cost)
            )),
        }
    }
}

impl Present {
    /// The tokens that background work leaves of the day, for the owner's chat.
    fn reserve(&self) -> u64 {
        let (budget, whole) = (&self.config.settings.budget, self.config.settings.budget.tokens_per_day);
        budget.chat_reserve.unwrap_or((whole / 10).max(LEAST_RESERVE).min(whole / 2)).min(whole)
    }
}

impl Registry {
    /// When the owner's day began.
    pub fn today(&self, present: &Present) -> Time {
        let now = self.clock.now().with_timezone(&present.config.zone);
        now.with_time(NaiveTime::MIN).earliest().unwrap_or_else(|| now - (now.time() - NaiveTime::MIN)).to_utc()
    }

    /// The budgets of the day, of the agenda and of the run, which is that of the `run` at the top.
    pub fn limits(&self, present: &Present, agenda: &Agenda, order: &Order, run: RunId) -> journal::Result<[Limit; 3]> {
        let (budget, id) = (&present.config.settings.budget, order.agenda_id);
        let (today, run): (HashMap<_, _>, _) =
            self.journal.read(|db| Ok((db.spent_since(self.today(present))?, db.spent_in(run)?)))?;
        let day = Limit {
            names: ["budget.tokens_per_day", "budget.cost_per_day"],
            tokens: budget.tokens_per_day,
            money: budget.cost_per_day,
            spent: today.values().copied().sum(),
        };
        let parts: u8 = if id == CHAT { 1 } else { 2 };
        let share = Limit {
            names: ["this agenda's tokens_per_day", "this agenda's cost_per_day"],
            tokens: agenda.tokens_per_day.unwrap_or(day.tokens / u64::from(parts)),
            money: agenda.cost_per_day.or(day.money.map(|money| money / f64::from(parts))),
            spent: today.get(&id).copied().unwrap_or_default(),
        };
        let names = ["budget.tokens_per_run", "budget.cost_per_run"];
        let tokens = order.tokens.unwrap_or(budget.tokens_per_run);
        let whole = Limit { names, tokens, money: budget.cost_per_run, spent: run };
        // Children leave a tenth, so that their parent can still deal with what they bring back.
        Ok([day, share, if order.parent.is_some() { whole.part(tokens - tokens / 10) } else { whole }])
    }

    /// Why the call that the agenda was last refused would be refused again now.
    pub fn over_budget(&self, order: &Order, present: &Present, agenda: &Agenda) -> journal::Result<Option<String>> {
        let Some(quote) = present.refused.lock().get(&order.agenda_id).copied() else { return Ok(None) };
        let holds = self.live.holds.0.lock();
        let mut limits = self.limits(present, agenda, order, 0)?;
        count_holds(&mut limits, &holds, order.agenda_id, 0);
        Ok(room_today(present, order.agenda_id, limits, &quote).err())
    }

    /// Holds the request's cost for it, and says how long its reply may be.
    fn admit(
        &self,
        ticket: &Ticket<'_>,
        caller: &Caller,
        present: &Present,
        agenda: &Agenda,
        last: bool,
        quote: Quote,
    ) -> Result<u64, Halt> {
        let (id, mut holds) = (caller.order.agenda_id, ticket.0.0.lock());
        // Its earlier request is in the ledger by now.
        holds.retain(|hold| !Arc::ptr_eq(&hold.ticket, &ticket.1));
        let mut limits = self.limits(present, agenda, &caller.order, caller.root())?;
        count_holds(&mut limits, &holds, id, caller.root());
        let [.., run] = limits;
        let kept = if last || run.spent.tokens == 0 { 0 } else { WRAP_UP_TOKENS.min(run.tokens / 5) };
        let in_run = run.part(run.tokens - kept).room(&quote).map_err(ModelError::OverBudget)?;
        let today = room_today(present, id, limits, &quote).map_err(|cause| {
            if id == CHAT {
                return Halt::Blocked(format!("{cause}. Raise it, or wait until tomorrow"));
            }
            present.refused.lock().insert(id, quote);
            Halt::Wait(Wait::Budget(cause))
        })?;
        let reply = quote.reply.min(in_run).min(today);
        let most = Spent { tokens: quote.prompt + reply, money: quote.cost(reply).unwrap_or(0.0), unpriced: 0 };
        holds.push(Hold { ticket: ticket.1.clone(), run: caller.root(), agenda: id, most });
        Ok(reply)
    }

    /// Every model call of a run goes through here.
    pub async fn complete(
        &self,
        caller: &Caller,
        present: &Present,
        agenda: &Agenda,
        purpose: &'static str,
        request: Request,
    ) -> Result<Reply, Halt> {
        let (ticket, refusal) = (Ticket(&self.live.holds, Arc::default()), Mutex::new(None));
        let purse = |quote| {
            self.admit(&ticket, caller, present, agenda, purpose == WRAP_UP, quote).map_err(|halt| {
                let error = ModelError::OverBudget(halt.to_string());
                *refusal.lock() = Some(halt);
                error
            })
        };
        let tag = Tag { run: Some(caller.run), agenda: agenda.name.clone(), purpose };
        let turns = request.messages.len() as u32;
        let on_text = |text: &str| {
            if purpose == "plan" && caller.order.cause == Cause::Owner {
                self.events.publish(Event::Token { run: caller.run, request: turns, text: text.into() });
            }
        };
        let reply = self.live.model(present, agenda).complete_within(&purse, request, &tag, &on_text).await;
        reply.map_err(|error| refusal.lock().take().unwrap_or(error.into()))
    }
}

fn count_holds([day, share, own]: &mut [Limit; 3], holds: &[Hold], agenda: AgendaId, run: RunId) {
    let add = |limit: &mut Limit, counts: &dyn Fn(&Hold) -> bool| {
        limit.spent = holds.iter().filter(|hold| counts(hold)).map(|hold| hold.most).chain([limit.spent]).sum();
    };
    add(day, &|_| true);
    add(share, &|hold| hold.agenda == agenda);
    add(own, &|hold| hold.run == run);
}

fn room_today(present: &Present, agenda: AgendaId, [day, share, _]: [Limit; 3], quote: &Quote) -> Result<u64, String> {
    let in_day = if agenda == CHAT {
        // The reserve stands even if the budget was lowered below what background work had spent.
        day.room(quote)
            .or_else(|cause| Limit { spent: share.spent, ..day.part(present.reserve()) }.room(quote).or(Err(cause)))
    } else {
        let names =
            ["budget.tokens_per_day, less the chat's reserve,", "budget.cost_per_day, less the chat's reserve,"];
        Limit { names, ..day.part(day.tokens - present.reserve()) }.room(quote)
    };
    Ok(in_day?.min(share.room(quote)?))
}
