//! What the server's guard asks before it lets someone in.

use chrono::TimeDelta;
use tokio::sync::watch;
use unicode_normalization::UnicodeNormalization;

use super::KEY_PREFIX;
use super::password::Hasher;
use crate::agent::Agent;
use crate::journal::User;
use crate::protocol::dispatcher::Actor;
use crate::protocol::effect::hash;
use crate::protocol::people::KeyView;

/// So that reading with a key is not a write each time.
const USE_NOTED_EVERY: TimeDelta = TimeDelta::hours(1);

#[derive(Default)]
struct Changes(watch::Sender<()>);

/// As it is stored, however it was typed.
pub fn user_name(typed: &str) -> String {
    typed.trim().to_lowercase().nfkc().collect()
}

impl User {
    pub fn actor(&self) -> Actor {
        Actor { name: self.view.name.clone(), role: self.view.role }
    }
}

impl KeyView {
    pub fn actor(&self) -> Actor {
        Actor { name: format!("key:{}", self.id), role: self.role }
    }
}

impl Agent {
    /// Rings whenever someone may have lost a right.
    pub fn access_changes(&self) -> watch::Receiver<()> {
        self.registry().kept.get::<Changes>().0.subscribe()
    }

    pub fn access_changed(&self) {
        self.registry().kept.get::<Changes>().0.send_replace(());
    }

    pub fn has_users(&self) -> bool {
        self.registry().journal.read(|db| db.users()).is_ok_and(|users| !users.is_empty())
    }

    pub fn user_by_id(&self, id: i64) -> Option<User> {
        self.registry().journal.read(|db| db.user(id)).ok()?
    }

    /// The user of this name, if there is one, and whether this is their password.
    pub async fn try_password(&self, name: &str, password: &str) -> (Option<User>, bool) {
        let registry = self.registry();
        let user = registry.journal.read(|db| db.user_named(name)).ok().flatten();
        let hash = user.as_ref().map(|user| user.password_hash.clone());
        let right = registry.kept.get::<Hasher>().verify(password.into(), hash).await;
        if let Some(user) = user.as_ref().filter(|_| right) {
            _ = registry.journal.write(|db| db.note_sign_in(user.id, registry.clock.now()));
        }
        (user, right)
    }

    /// Also finds one that is revoked.
    pub fn try_key(&self, given: &str) -> Option<KeyView> {
        let (journal, now) = (&self.registry().journal, self.registry().clock.now());
        let given = Some(given).filter(|given| given.starts_with(KEY_PREFIX))?;
        let key = journal.read(|db| db.api_key(&hash(given))).ok()??;
        if key.revoked.is_none() && key.used.is_none_or(|used| now - used >= USE_NOTED_EVERY) {
            _ = journal.write(|db| db.note_api_key_use(key.id, now));
        }
        Some(key)
    }
}
