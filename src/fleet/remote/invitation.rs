//! All that an agent needs to join, as one word to copy.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::key::Key;
use crate::protocol::view::Failure;

const START: &str = "mantis1.";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Invitation {
    pub name: String,
    pub address: String,
    pub key: Key,
    /// The broker's own, in PEM. No other is trusted.
    pub certificate: String,
}

impl Invitation {
    pub fn encode(&self) -> String {
        format!("{START}{}", BASE64_URL_SAFE_NO_PAD.encode(serde_json::json!(self).to_string()))
    }

    /// Mail and terminals break long lines, so white space does not count.
    pub fn decode(text: &str) -> Result<Self, Failure> {
        let word: String = text.split_whitespace().collect();
        let bytes = word.strip_prefix(START).and_then(|rest| BASE64_URL_SAFE_NO_PAD.decode(rest).ok());
        bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).ok_or_else(|| {
            let advice = "Copy all that `mantisclaw fleet invite` printed on the hub, from";
            Failure::wrong_call(format!("this is not an invitation, or only part of one. {advice} \"{START}\" on"))
        })
    }
}
