//! The secret that the hub shares with one agent.
//!
//! The broker is told only a password that is derived from it. Messages are sealed with another derived key, so
//! provider keys never lie readable in the broker's store, and no fault in its permissions lets one agent pass for
//! another.

use anyhow::{Result, anyhow};
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use serde::{Deserialize, Serialize};

use crate::home::random_key;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Key(String);

impl Key {
    pub fn random() -> Result<Self> {
        random_key().map(Self)
    }

    /// Another key for each `salt`, which is useless without this one.
    pub fn child(&self, salt: &str) -> Self {
        Self(blake3::keyed_hash(&self.derive("MantisClaw agent key"), salt.as_bytes()).to_string())
    }

    pub fn password(&self) -> String {
        hex::encode(self.derive("MantisClaw broker password"))
    }

    /// It opens only under the same subject.
    pub fn seal(&self, subject: &str, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let nonce = self.cipher().and_then(|key| key.seal_in_place_append_tag(Aad::from(subject), &mut bytes).ok());
        bytes.extend(nonce.ok_or_else(|| anyhow!("a message could not be sealed"))?.as_ref());
        Ok(bytes)
    }

    pub fn open(&self, subject: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        let (bytes, nonce) = sealed.split_last_chunk::<NONCE_LEN>()?;
        let (mut bytes, nonce) = (bytes.to_vec(), Nonce::assume_unique_for_key(*nonce));
        let length = self.cipher()?.open_in_place(nonce, Aad::from(subject), &mut bytes).ok()?.len();
        bytes.truncate(length);
        Some(bytes)
    }

    fn cipher(&self) -> Option<RandomizedNonceKey> {
        RandomizedNonceKey::new(&AES_256_GCM, &self.derive("MantisClaw sealed messages")).ok()
    }

    fn derive(&self, purpose: &str) -> [u8; 32] {
        blake3::derive_key(purpose, self.0.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_opens_only_with_its_key_and_under_its_subject() {
        let hub = Key::random().unwrap();
        let sealed = hub.child("ann").seal("up", b"done".into()).unwrap();
        assert_eq!(hub.child("ann").open("up", &sealed), Some(b"done".into()));
        assert_eq!(hub.child("bob").open("up", &sealed), None);
        assert_eq!(hub.child("ann").open("down", &sealed), None);
        assert_eq!(hub.child("ann").open("up", b""), None);
    }
}
