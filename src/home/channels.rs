//! The settings of the chat apps.

use serde_json::{Map, json};

use crate::home::config::LOCAL;
use crate::home::{Home, files, layer, switch};
use crate::protocol::channel::Platform;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Channels {
    pub telegram: Channel,
    pub discord: Channel,
    pub slack: Channel,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Channel {
    /// An entry of account.md. Without one the channel is off.
    pub account: Option<String>,
    pub base_url: Option<String>,
    /// Slack's second token: the name of a variable, never the token.
    pub app_token: Option<String>,
}

impl Channels {
    pub fn of(&self, platform: Platform) -> &Channel {
        match platform {
            Platform::Telegram => &self.telegram,
            Platform::Discord => &self.discord,
            Platform::Slack => &self.slack,
        }
    }

    pub fn app_token(&self) -> &str {
        self.slack.app_token.as_deref().unwrap_or("SLACK_APP_TOKEN")
    }
}

impl Home {
    /// Writes the channel's account into `config/local.yaml`.
    pub fn switch_channel(&self, platform: Platform, account: Option<&str>) -> anyhow::Result<()> {
        let name = platform.to_string();
        let edit = |text: &str| {
            let mut block =
                layer::parse(text).unwrap_or_default()["channels"][&name].as_object().cloned().unwrap_or_default();
            block.insert("account".into(), json!(account));
            switch::edit(text, "channels", &Map::from_iter([(name.clone(), block.into())]))
        };
        files::swap(&self.root().join(LOCAL), edit).map(drop)
    }
}
