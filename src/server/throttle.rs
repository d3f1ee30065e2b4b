//! Slows guessing and floods. Only refusals count, and a right token is never refused, so nobody can lock the owner out.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use parking_lot::Mutex;

use super::front::Refusal;
use crate::home::signins::STRONG;

/// Each refusal runs up a debt of time, which drains as time passes. Past this, the throttle is on.
const TOLERATED: Duration = Duration::from_secs(20);
const MOST_DEBT: Duration = Duration::from_secs(60);
const GUESS: Duration = Duration::from_secs(1);
const KNOCK: Duration = Duration::from_millis(10);
const DELAY: Duration = Duration::from_millis(500);
const PER_TRY: Duration = Duration::from_secs(60);
const TRIES_AT_ONCE: u32 = 5;

/// One for all callers, since behind a proxy they all have one address.
#[derive(Default)]
pub struct Throttle(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    paid_at: Option<Instant>,
    /// A script with an old token is not guessing.
    last_guess: Option<blake3::Hash>,
}

impl Ledger {
    /// Whether the throttle is on.
    fn charge(&mut self, cost: Duration) -> bool {
        let now = Instant::now();
        let debt = self.paid_at.map(|paid_at| paid_at.saturating_duration_since(now)).unwrap_or_default();
        self.paid_at = Some(now + (debt + cost).min(MOST_DEBT));
        debt > TOLERATED
    }
}

impl Throttle {
    /// `opened` is the secret that `given` proved, if it proved one.
    pub async fn judge(&self, given: &str, opened: Option<&str>, wrong: &str) -> Result<(), Refusal> {
        if let Some(secret) = opened {
            // A weak secret waits like a wrong one, or a guesser need only see which answer comes at once.
            if secret.len() < STRONG && self.0.lock().charge(Duration::ZERO) {
                tokio::time::sleep(DELAY).await;
            }
            return Ok(());
        }
        let guess = Some(blake3::hash(given.as_bytes()));
        let repeated = std::mem::replace(&mut self.0.lock().last_guess, guess) == guess;
        self.charge(if repeated { KNOCK } else { GUESS }).await?;
        Err((StatusCode::UNAUTHORIZED, wrong.into()))
    }

    /// Counts a request that came with no credential.
    pub async fn stranger(&self) -> Result<(), Refusal> {
        self.charge(KNOCK).await
    }

    async fn charge(&self, cost: Duration) -> Result<(), Refusal> {
        if !self.0.lock().charge(cost) {
            return Ok(());
        }
        tokio::time::sleep(DELAY).await;
        Err((StatusCode::TOO_MANY_REQUESTS, "too many requests had a wrong secret or none, and so did this".into()))
    }
}

/// A password can be guessed, so each name has only so many tries, whether or not it is anybody's.
#[derive(Default)]
pub struct Tries(Mutex<HashMap<blake3::Hash, tokio::time::Instant>>);

impl Tries {
    /// False if none is left. It is taken before the password is checked, so that tries in parallel count too.
    pub fn take(&self, name: &str) -> bool {
        let (mut debts, now) = (self.0.lock(), tokio::time::Instant::now());
        debts.retain(|_, paid_at| *paid_at > now);
        let paid_at = debts.entry(blake3::hash(name.as_bytes())).or_insert(now);
        let is_left = *paid_at + PER_TRY <= now + PER_TRY * TRIES_AT_ONCE;
        if is_left {
            *paid_at += PER_TRY;
        }
        is_left
    }

    pub fn restore(&self, name: &str) {
        self.0.lock().remove(&blake3::hash(name.as_bytes()));
    }
}
