//! The wall clock, injected so that tests can move it, and its zones.

use chrono::{DateTime, Utc};
use chrono_tz::{TZ_VARIANTS, Tz};

use crate::protocol::text::near_miss;

pub type Time = DateTime<Utc>;

pub trait Clock: Send + Sync {
    fn now(&self) -> Time;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Time {
        Utc::now()
    }
}

/// An IANA zone, in any case and with spaces. The error holds the name that was most likely meant.
pub fn zone_named(text: &str) -> Result<Tz, Option<&'static str>> {
    let wanted = text.replace(' ', "_");
    TZ_VARIANTS.iter().copied().find(|zone| zone.name().eq_ignore_ascii_case(&wanted)).ok_or_else(|| {
        let names = || TZ_VARIANTS.iter().map(|zone| zone.name());
        let city = |name: &str| name.rsplit('/').next().unwrap_or_default().to_lowercase();
        let same_city = names().find(|name| city(name) == city(&wanted));
        same_city.or_else(|| near_miss(&wanted, names().filter(|name| name.contains('/')), 2))
    })
}
