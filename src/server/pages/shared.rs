//! The fleet's shared keys and its knowledge base.

use askama::Template;
use serde::Deserialize;

use super::filters;
use super::frame::{Page, Visit};
use crate::protocol::command::Command;
use crate::protocol::shared::{Knowledge, SharedCommand, SharedKey, SharedKeys, USUAL_NAMESPACE};
use crate::protocol::view::Failure;

const HITS: usize = 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Choice {
    namespace: String,
    find: String,
    skip: u32,
}

#[derive(Template)]
#[template(path = "fleet/keys.html")]
struct Keys {
    namespace: String,
    page: SharedKeys,
}

impl Keys {
    /// The form's fields fill in the value and the expiry. It saves only over the version that was shown.
    fn save(&self, key: &SharedKey) -> Command {
        let (slot, if_version) = (key.slot.clone(), Some(key.version));
        Command::Shared(SharedCommand::Set { slot, value: String::new(), expires: None, if_version })
    }

    fn delete(&self, key: &SharedKey) -> Command {
        Command::Shared(SharedCommand::Delete { slot: key.slot.clone(), if_version: Some(key.version) })
    }
}

pub async fn keys(visit: Visit, choice: Choice) -> Result<Page, Failure> {
    let namespace = Some(choice.namespace.trim()).filter(|name| !name.is_empty()).unwrap_or(USUAL_NAMESPACE).to_owned();
    let command = SharedCommand::Keys { namespace: namespace.clone(), skip: choice.skip };
    let page = ask!(visit.agent, Command::Shared(command) => SharedKeys);
    visit.page("Shared keys", &Keys { namespace, page })
}

#[derive(Template)]
#[template(path = "fleet/knowledge.html")]
struct Entries {
    find: String,
    page: Knowledge,
}

pub async fn knowledge(visit: Visit, choice: Choice) -> Result<Page, Failure> {
    let command = match choice.find.trim() {
        "" => SharedCommand::Knowledge { skip: choice.skip },
        words => SharedCommand::Search { text: words.into(), k: HITS },
    };
    let page = ask!(visit.agent, Command::Shared(command) => Knowledge);
    visit.page("Knowledge", &Entries { find: choice.find, page })
}
