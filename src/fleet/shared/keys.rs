//! Namespaced keys, with versions, expiry and compare-and-set.

use serde_json::Value;

use super::{Shared, next_page};
use crate::protocol::dispatcher::Answer;
use crate::protocol::shared::{PAGE, SharedKey, SharedKeys, Slot};
use crate::protocol::text::preview;
use crate::protocol::view::{Failure, Response};
use crate::protocol::{Time, duration};

const LONGEST_NAME: usize = 200;
const LARGEST_VALUE: usize = 64_000;

impl Shared {
    pub(super) fn keys(&self, namespace: &str, skip: u32) -> Answer {
        let (namespace, now) = (name("namespace", namespace)?, self.now());
        let (namespaces, mut keys) =
            self.journal().read(|db| Ok((db.namespaces(now)?, db.shared_keys(&namespace, skip, PAGE + 1, now)?)))?;
        Ok(Response::SharedKeys(SharedKeys { namespaces, next: next_page(&mut keys, skip), keys }))
    }

    pub(super) fn get(&self, slot: &Slot) -> Answer {
        let slot = tidy(slot)?;
        let found = self.journal().read(|db| db.shared_key(&slot, self.now()))?;
        found.map(|key| Response::SharedKey(key.into())).ok_or_else(|| not_set(&slot))
    }

    pub(super) fn set(&self, author: &str, slot: &Slot, text: &str, expires: &str, version: Option<u32>) -> Answer {
        if text.len() > LARGEST_VALUE {
            return Err(Failure::wrong_call(format!("the value has {} bytes, and 64 KB is the most", text.len())));
        }
        let (slot, updated, mut value) = (tidy(slot)?, self.now(), value(text));
        self.terms().redactor.json(&mut value);
        let new =
            SharedKey { slot, value, version: 0, expires: end(expires, updated)?, author: author.into(), updated };
        let version = self.journal().write(|db| {
            Ok(match compare(&new.slot, db.shared_key(&new.slot, updated)?.as_ref(), version) {
                Ok(()) => Ok(db.put_shared_key(&new)?),
                Err(conflict) => Err(conflict),
            })
        })??;
        Ok(Response::SharedKey(SharedKey { version, ..new }.into()))
    }

    pub(super) fn delete(&self, slot: &Slot, version: Option<u32>) -> Answer {
        let (slot, now) = (tidy(slot)?, self.now());
        self.journal().write(|db| {
            let Some(old) = db.shared_key(&slot, now)? else { return Ok(Err(not_set(&slot))) };
            Ok(match compare(&slot, Some(&old), version) {
                Ok(()) => Ok(db.delete_shared_key(&slot, now)?),
                conflict => conflict,
            })
        })??;
        Ok(Response::Done { message: format!("{slot} is deleted.") })
    }
}

fn not_set(slot: &Slot) -> Failure {
    Failure::wrong_call(format!("{slot} is not set"))
}

fn compare(slot: &Slot, old: Option<&SharedKey>, expected: Option<u32>) -> Result<(), Failure> {
    let state = match (old, expected) {
        (_, None) | (None, Some(0)) => return Ok(()),
        (Some(old), Some(expected)) if old.version == expected => return Ok(()),
        (Some(old), _) => format!("has version {}, written by {}", old.version, old.author),
        (None, _) => "is not set".into(),
    };
    Err(Failure::new(format!("{slot} {state}, so it was left as it is. Read it again first")))
}

fn tidy(slot: &Slot) -> Result<Slot, Failure> {
    Ok(Slot { key: name("key", &slot.key)?, namespace: name("namespace", &slot.namespace)? })
}

fn name(kind: &str, text: &str) -> Result<String, Failure> {
    let name = text.trim();
    if name.is_empty() || name.chars().count() > LONGEST_NAME || name.contains(char::is_control) {
        let shown = preview(name, 60);
        return Err(Failure::wrong_call(format!(
            "\"{shown}\" is no {kind}. Use 1 to {LONGEST_NAME} characters on one line"
        )));
    }
    Ok(name.into())
}

/// A number that would not read back as it was written, such as `1.10` or a long id, stays text.
fn value(text: &str) -> Value {
    let parsed = serde_json::from_str::<Value>(text).ok();
    let is_exact = |value: &Value| value.as_number().map(ToString::to_string).is_none_or(|back| back == text.trim());
    parsed.filter(is_exact).unwrap_or_else(|| text.into())
}

fn end(text: &str, now: Time) -> Result<Option<Time>, Failure> {
    let text = text.trim();
    if text.is_empty() || text.eq_ignore_ascii_case("never") {
        return Ok(None);
    }
    let unclear = |cause| Failure::wrong_call(format!("expires: {cause} A time is written 2027-03-01T09:00:00Z."));
    match text.parse().or_else(|_| duration::parse(text).map(|span| now + span)).map_err(unclear)? {
        end if end <= now => Err(Failure::wrong_call(format!("expires: {text} is not in the future"))),
        end => Ok(Some(end)),
    }
}
