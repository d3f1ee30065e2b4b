//! The one outbound policy: which hosts an agenda's soul lets it reach, and whose credential goes along.

use url::Url;

use super::{Call, CallError, Level, Present};
use crate::identity::{Agenda, Auth, Entry, Identity, Trust};
use crate::protocol::run::Cause;
use crate::protocol::text::preview;
use crate::world::route::{self, Route};

/// From least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// A node says `trust: none`, in whichever soul.
    Never,
    Foreign,
    /// The soul holds it, with less than high trust or through `nodes: any`.
    Known,
    Trusted,
}

/// What one agenda may reach. It holds no borrow, so a proxy or a poller can keep it.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    accounts: Vec<Entry>,
    nodes: Vec<Entry>,
    banned: Vec<Entry>,
    any: bool,
    /// The URLs that the owner wrote.
    written: Vec<Url>,
}

/// Only http and https, and no password inside: that would bypass the accounts.
pub fn parse_url(text: &str) -> Result<Url, String> {
    let text = text.trim();
    let url = Url::parse(&if text.contains("://") { text.into() } else { format!("https://{text}") });
    let mut url = url.map_err(|error| format!("\"{}\" is not a URL: {error}", preview(text, 100)))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(format!("only http and https can be reached, not {}", url.scheme()));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a URL may not hold a user or a password; an account in account.md does that".into());
    }
    url.set_fragment(None);
    Ok(url)
}

/// As a node would name it.
pub fn site(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    url.port().map_or(host.into(), |port| format!("{host}:{port}"))
}

fn names(entry: &Entry, url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    entry.hosts.iter().any(|named| named == host || *named == with_port)
}

fn urls_in(text: &str) -> impl Iterator<Item = Url> {
    let links = linkify::LinkFinder::new().kinds(&[linkify::LinkKind::Url]).links(text).collect::<Vec<_>>();
    links.into_iter().filter_map(|link| parse_url(link.as_str()).ok())
}

impl Reach {
    /// An entry must stand in the settled identity and in the files on disk; its values are those on disk.
    pub fn of(present: &Present, agenda: &Agenda) -> Self {
        let Some(latest) = present.latest.agenda(&agenda.name) else { return Self::default() };
        let entries = |identity: &Identity, agenda| {
            identity.directory.resolve(agenda).map(|all| all.into_iter().cloned().collect::<Vec<_>>())
        };
        let ([mut accounts, _, mut nodes], settled) =
            (entries(&present.latest, latest), entries(&present.identity, agenda));
        for list in [&mut accounts, &mut nodes] {
            list.retain(|entry| settled.iter().flatten().any(|old| old.id == entry.id));
        }
        let banned = present.latest.directory.nodes.iter().filter(|node| node.trust == Trust::None).cloned().collect();
        let texts =
            [&latest.instruction].into_iter().chain(latest.tasks.iter().map(|task| &task.text)).chain(&latest.watch);
        // What the agent scheduled is not the owner's writing.
        let written = texts.filter(|_| !latest.scheduled).flat_map(|text| urls_in(text)).collect();
        Self { accounts, nodes, banned, any: agenda.any_node && latest.any_node, written }
    }

    pub fn standing(&self, url: &Url) -> Standing {
        let trust = self.nodes.iter().filter(|node| names(node, url)).map(|node| node.trust).min();
        match trust {
            _ if self.banned.iter().any(|node| names(node, url)) => Standing::Never,
            _ if self.written.contains(url) || self.accounts.iter().any(|account| names(account, url)) => {
                Standing::Trusted
            }
            Some(Trust::High | Trust::Max) => Standing::Trusted,
            Some(_) => Standing::Known,
            None if self.any => Standing::Known,
            None => Standing::Foreign,
        }
    }

    /// What no approval can open. It needs no lookup, so it comes before anyone is asked.
    pub fn check(&self, url: &Url) -> Result<Standing, String> {
        match self.standing(url) {
            Standing::Never => Err(format!("{} has trust: none in decentral.md, and is never reached", site(url))),
            _ if route::literal(url).is_some_and(|address| !route::is_public(address)) => self.check_private(url),
            standing => Ok(standing),
        }
    }

    fn check_private(&self, url: &Url) -> Result<Standing, String> {
        if self.nodes.iter().any(|node| names(node, url)) {
            return Ok(self.standing(url));
        }
        Err(format!(
            "{0} is a private address. The owner can add \"### node:{0}\" to decentral.md and name it under this agenda's `nodes`",
            site(url)
        ))
    }

    /// Looks the host up. For a URL that the caller has found, or been allowed, to be within reach.
    pub async fn route(&self, url: Url) -> Result<Route, String> {
        self.check(&url)?;
        let route = Route::resolve(url).await?;
        if route.is_private() {
            self.check_private(&route.url)?;
        }
        Ok(route)
    }

    /// The credential of the account whose host this is.
    pub fn credential<'a>(
        &'a self,
        present: &'a Present,
        route: &Route,
    ) -> Result<Option<(&'a Auth, &'a str)>, String> {
        let mut accounts =
            self.accounts.iter().filter(|account| account.credential.is_some() && names(account, &route.url));
        let (account, name) = match (accounts.next(), accounts.next()) {
            (None, _) => return Ok(None),
            (Some(account), None) => (account, account.credential.as_deref().unwrap_or_default()),
            (Some(one), Some(other)) => {
                return Err(format!(
                    "{} and {} both have this host. The owner must leave one in this agenda's `accounts`",
                    one.id, other.id
                ));
            }
        };
        if route.url.scheme() != "https" && !route.is_private() {
            return Err(format!("the credential of {} is not sent in the clear; use https", account.id));
        }
        let secret = present
            .config
            .secret(name)
            .ok_or_else(|| format!("{name}, the credential of {}, is not set in .env", account.id))?;
        Ok(Some((&account.auth, secret)))
    }
}

impl Call<'_> {
    pub fn reach(&self) -> Reach {
        let mut reach = Reach::of(&self.present, &self.agenda);
        if self.caller.origin().cause == Cause::Owner {
            reach.written.extend(urls_in(&self.caller.origin().task));
        }
        reach
    }

    /// Asks the owner if need be. `trusted` is the call's level toward a trusted host; toward any other it is 3.
    pub async fn admit(&self, url: Url, trusted: Level) -> Result<Route, CallError> {
        let reach = self.reach();
        let standing = reach.check(&url).map_err(CallError::Failed)?;
        let level = if standing == Standing::Trusted { trusted } else { Level::Reach };
        if !(self.permitted(level) || standing >= Standing::Known && self.is_allowed()) {
            let site = site(&url);
            let reason = match standing {
                Standing::Foreign => format!("{site} is not in this agenda's soul"),
                _ => format!("it is level 3 toward {site}"),
            };
            self.approve(&site, &reason)?;
            // Even a read tells the host something, and a rehearsal cannot ask.
            if self.would_ask() && trusted == Level::Read {
                return Err(CallError::Denied(format!("a real run would ask you first: {reason}")));
            }
        }
        reach.route(url).await.map_err(CallError::Failed)
    }
}
