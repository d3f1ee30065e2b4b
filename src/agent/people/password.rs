//! Argon2id, off the async threads.

use std::ops::RangeInclusive;
use std::sync::Arc;

use argon2::{Argon2, Params, PasswordHasher, PasswordVerifier};
use tokio::sync::Mutex;
use unicode_normalization::UnicodeNormalization;

use crate::home::random_key;
use crate::protocol::view::Failure;

const LENGTH: RangeInclusive<usize> = 10..=1000;
/// 46 MiB and one pass. The crate's default takes 19 MiB, and glibc keeps a freed block of under 32 MiB resident.
const COST: Params = match Params::new(46 * 1024, 1, 1, None) {
    Ok(cost) => cost,
    Err(_) => panic!("the cost is within Argon2's bounds"),
};

/// One hash at a time, since each takes much memory.
#[derive(Default)]
pub struct Hasher(Arc<Mutex<()>>);

pub fn generated() -> Result<String, Failure> {
    let digits = random_key().map_err(Failure::new)?;
    Ok([0, 6, 12, 18].map(|start| &digits[start..start + 6]).join("-"))
}

/// Keyboards differ in how they spell one accented letter.
fn bytes(password: &str) -> Vec<u8> {
    password.nfkc().collect::<String>().into_bytes()
}

impl Hasher {
    async fn in_turn<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Failure> {
        // The turn goes with the work, which goes on if whoever asked has left.
        let turn = self.0.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || (work(), turn).0).await.map_err(Failure::new)
    }

    pub async fn hash(&self, password: String) -> Result<String, Failure> {
        if !LENGTH.contains(&password.chars().count()) {
            let (least, most) = LENGTH.into_inner();
            return Err(Failure::wrong_call(format!("a password must have {least} to {most} characters")));
        }
        let mut salt = [0; 16];
        getrandom::fill(&mut salt).map_err(Failure::new)?;
        let hashed = self.in_turn(move || Argon2::from(COST).hash_password_with_salt(&bytes(&password), &salt)).await?;
        Ok(hashed.map_err(Failure::new)?.to_string())
    }

    /// It takes as long without a hash, so that the time does not tell which names exist.
    pub async fn verify(&self, password: String, hash: Option<String>) -> bool {
        let verify = move || match hash {
            Some(hash) => Argon2::from(COST).verify_password(&bytes(&password), hash.as_str()).is_ok(),
            None => {
                _ = std::hint::black_box(Argon2::from(COST).hash_password_with_salt(&bytes(&password), &[0; 16]));
                false
            }
        };
        self.in_turn(verify).await.unwrap_or(false)
    }
}
