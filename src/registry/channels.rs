//! What the settings and social.md say of each chat app: how it is reached, and who is on it.

use std::collections::BTreeSet;

use url::Url;

use super::Present;
use crate::identity::{ACCOUNT, Entry, Identity, SOCIAL, Trust};
use crate::protocol::Problem;
use crate::protocol::channel::{Place, Platform};

/// All that it takes to connect. Not `Debug`, because it holds secrets.
#[derive(Clone, PartialEq)]
pub struct Line {
    pub platform: Platform,
    pub url: Url,
    /// The bot's, and for Slack then the app's.
    pub tokens: Vec<String>,
}

/// It goes into a URL's path, a header and `.env` as it is.
pub fn is_token(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || ":._-".contains(c))
}

fn is_address(platform: Platform, text: &str) -> bool {
    match platform {
        Platform::Telegram | Platform::Discord => text.parse::<i128>().is_ok(),
        Platform::Slack => {
            text.starts_with(['U', 'W']) && text.chars().all(|c| c.is_ascii_digit() || c.is_ascii_uppercase())
        }
    }
}

impl Present {
    pub fn channel_account(&self, platform: Platform) -> Option<&str> {
        self.config.settings.channels.of(platform).account.as_deref()
    }

    /// The entry of account.md that the channel has, or would get.
    pub fn bot_account(&self, platform: Platform) -> String {
        self.channel_account(platform).map_or(format!("{platform}:bot"), Into::into)
    }

    /// The variables that hold the channel's tokens, or would.
    pub fn token_names(&self, platform: Platform) -> Vec<String> {
        let account = self.latest.directory.accounts.get(&self.bot_account(platform));
        let usual = || format!("{platform}_BOT_TOKEN").to_uppercase();
        let bot = account.and_then(|account| account.credential.clone()).unwrap_or_else(usual);
        let app = (platform == Platform::Slack).then(|| self.config.settings.channels.app_token().into());
        [bot].into_iter().chain(app).collect()
    }

    /// The platform's address, if the account lets its token go there.
    pub fn channel_url(&self, platform: Platform) -> Result<Url, Problem> {
        let written = self.config.settings.channels.of(platform).base_url.as_deref().unwrap_or(platform.usual_url());
        let url = Url::parse(written).map_err(|error| Problem::new("config/default.yaml", None, error.to_string()))?;
        let host = url.host_str().unwrap_or_default();
        let names = [host.to_owned(), format!("{host}:{}", url.port_or_known_default().unwrap_or_default())];
        match self.latest.directory.accounts.get(&self.bot_account(platform)) {
            Some(account) if !account.hosts.is_empty() && !names.iter().any(|name| account.hosts.contains(name)) => {
                let message =
                    format!("{} is off: the hosts of \"{}\" lack {host}. Add it.", platform.title(), account.id);
                Err(Problem::new(ACCOUNT, account.line, message))
            }
            _ => Ok(url),
        }
    }

    /// None while the channel is switched off.
    pub fn line(&self, platform: Platform) -> Result<Option<Line>, Problem> {
        let Some(id) = self.channel_account(platform) else { return Ok(None) };
        let off = |file, line, cause: String| {
            let message =
                format!("{} is off: {cause}. `mantisclaw channel add {platform}` sets it up.", platform.title());
            Problem::new(file, line, message)
        };
        let account = self.latest.directory.accounts.get(id);
        let account = account.ok_or_else(|| off(ACCOUNT, None, format!("there is no entry \"{id}\"")))?;
        if account.credential.is_none() {
            return Err(off(ACCOUNT, Some(account.line), format!("\"{id}\" has no credential")));
        }
        let token = |name: &String| match self.config.secret(name).map(str::trim) {
            Some(token) if is_token(token) => Ok(token.to_owned()),
            Some(_) => Err(off(".env", None, format!("{name} does not look like a token"))),
            None => Err(off(".env", None, format!("{name} is not set"))),
        };
        let tokens = self.token_names(platform).iter().map(token).collect::<Result<_, _>>()?;
        Ok(Some(Line { platform, url: self.channel_url(platform)?, tokens }))
    }

    /// The contacts that the channel's account reaches.
    pub fn contacts_on<'a>(&'a self, identity: &'a Identity, platform: Platform) -> impl Iterator<Item = &'a Entry> {
        let account = self.channel_account(platform).and_then(|id| identity.directory.accounts.get(id));
        let contacts = identity.directory.contacts.iter();
        contacts.filter(move |contact| account.is_some_and(|account| contact.accounts.contains(&account.id)))
    }

    /// Of several entries for one address, the least trusted.
    pub fn contact_at<'a>(&'a self, identity: &'a Identity, platform: Platform, address: &str) -> Option<&'a Entry> {
        let contacts = self.contacts_on(identity, platform);
        contacts.filter(|contact| contact.address.as_deref() == Some(address)).min_by_key(|contact| contact.trust)
    }

    /// The lower and the higher trust in this address. They differ while an edit to it settles.
    pub fn trust(&self, platform: Platform, address: &str) -> [Trust; 2] {
        let trust = |identity| self.contact_at(identity, platform, address).map_or(Trust::None, |found| found.trust);
        let (settled, latest) = (trust(&self.identity), trust(&self.latest));
        [settled.min(latest), settled.max(latest)]
    }

    /// The chats of these contacts, or with none those of the owner. Trust is checked again when a message goes out.
    pub fn receivers(&self, to: &[String]) -> BTreeSet<(Platform, Place)> {
        let meant = |contact: &&Entry| match to {
            [] => contact.trust == Trust::Max,
            named => contact.trust > Trust::None && named.contains(&contact.id),
        };
        let mut all = BTreeSet::new();
        for platform in Platform::ALL {
            let contacts = self.contacts_on(&self.identity, platform).chain(self.contacts_on(&self.latest, platform));
            let addresses = contacts.filter(meant).filter_map(|contact| contact.address.as_deref());
            all.extend(addresses.map(|address| (platform, Place::private(address))));
        }
        all
    }

    /// What can be seen without connecting.
    pub fn channel_problems(&self, platform: Platform) -> Vec<Problem> {
        match self.line(platform) {
            Ok(None) => return Vec::new(),
            Ok(Some(_)) => {}
            Err(problem) => return vec![problem],
        }
        let (title, contacts) = (platform.title(), Vec::from_iter(self.contacts_on(&self.identity, platform)));
        if contacts.is_empty() {
            let message = format!("Nobody is heard on {title}. `mantisclaw channel add {platform}` pairs you.");
            return vec![Problem::new(SOCIAL, None, message)];
        }
        let lost = contacts.iter().filter(|one| !one.address.as_ref().is_some_and(|text| is_address(platform, text)));
        let problem = |contact: &&Entry| {
            let message = format!(
                "\"{}\" needs their {title} user id as `address`, not a name. The log gives it when they write to the bot.",
                contact.id
            );
            Problem::new(SOCIAL, contact.line, message)
        };
        lost.map(problem).collect()
    }
}
