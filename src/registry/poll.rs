//! Watched URLs and probes. Each poll leaves its text in a file under `data/`, and traces treat that like any other.

use reqwest::StatusCode;
use reqwest::header::{self, HeaderMap};
use serde::{Deserialize, Serialize};
use url::Url;

use super::fetch::Fetched;
use super::reach::{Reach, Standing, parse_url, site};
use super::{Call, CallError, Present, Registry};
use crate::identity::Agenda;
use crate::protocol::Time;
use crate::protocol::effect::{Effect, PROBE, Reading, hash, is_polled};
use crate::world::extract::{Document, Item};
use crate::world::files::{self, Scope};

/// How many items that have left a feed are remembered.
const PAST_ITEMS: usize = 1000;

/// What the last poll of one source found.
#[derive(Default, Serialize, Deserialize)]
pub struct Polled {
    pub at: Time,
    /// With `each`, the keys of a feed's items, oldest first.
    pub items: Vec<String>,
    /// The settings that shaped the text.
    basis: String,
    etag: Option<String>,
    modified: Option<String>,
    failing: bool,
}

/// A URL's name in a trace, where a slash at the end would mean a folder.
pub fn url_key(url: &Url) -> String {
    if url.as_str().ends_with('/') { format!("{url}#") } else { url.to_string() }
}

/// The keys of the URLs and probes that the agenda watches.
pub fn watched(agenda: &Agenda) -> impl Iterator<Item = String> {
    let key = |entry: &String| {
        if entry.starts_with(PROBE) { Some(entry.clone()) } else { parse_url(entry).ok().as_ref().map(url_key) }
    };
    agenda.watch.iter().filter(|entry| is_polled(entry)).filter_map(key)
}

fn basis(agenda: &Agenda) -> String {
    hash(format!("{:?}", (&agenda.select, agenda.each, &agenda.accounts, &agenda.nodes, agenda.network, &agenda.env)))
}

fn bytes(scope: &Scope, key: &str) -> Option<Vec<u8>> {
    Some(scope.place(key).ok()?.content().ok()??.whole()?.to_vec())
}

/// Writes only what differs, since a write is a file event.
fn put(scope: &Scope, key: &str, text: Option<&str>) -> files::Result<()> {
    let (place, old) = (scope.place(key)?, bytes(scope, key));
    match text.map(str::as_bytes) {
        new if new == old.as_deref() => Ok(()),
        Some(new) => {
            place.absolute().parent().map(std::fs::create_dir_all).transpose().map_err(|error| place.error(error))?;
            place.replace(old.as_deref(), new)
        }
        None => place.remove(),
    }
}

impl Polled {
    /// None before the first poll under the agenda's present settings. `scope` is the agenda's polled scope.
    pub fn of(scope: &Scope, agenda: &Agenda, key: &str) -> Option<Self> {
        serde_json::from_slice(&bytes(scope, &format!("{key} polled"))?)
            .ok()
            .filter(|last: &Self| last.basis == basis(agenda))
    }

    /// `found` is none if the source has not changed.
    fn keep(
        mut self,
        present: &Present,
        agenda: &Agenda,
        key: &str,
        found: Option<Result<Document, String>>,
    ) -> files::Result<()> {
        let scope = present.polled_scope(agenda);
        let put_text =
            |key: &str, text: &str| put(&scope, key, Some(&format!("{}\n", present.redactor.text(text.trim_end()))));
        let was_failing = std::mem::replace(&mut self.failing, matches!(found, Some(Err(_))));
        match found {
            Some(Ok(Document { items: Some(items), .. })) if agenda.each => {
                put(&scope, key, None)?;
                let in_feed = items.len();
                // An item is new once. Its key holds its date, so that older ones run first.
                for Item { id, date, text } in items.into_iter().rev() {
                    let id = &hash(id)[..12];
                    let item = match self.items.iter().position(|known| known.ends_with(id)) {
                        Some(known) => self.items.remove(known),
                        None => format!("{}#{date}-{id}", key.trim_end_matches('#')),
                    };
                    scope.stat(&item).map_or_else(|| put_text(&item, &text), |_| Ok(()))?;
                    self.items.push(item);
                }
                let past = self.items.len().saturating_sub(in_feed + PAST_ITEMS);
                self.items.drain(..past).try_for_each(|item| put(&scope, &item, None))?;
            }
            Some(Ok(document)) => put_text(key, &document.text)?,
            // To stop answering is one change, however the reasons vary afterwards.
            Some(Err(cause)) if !was_failing => put_text(key, &format!("[{cause}]"))?,
            _ => {}
        }
        self.basis = basis(agenda);
        put(&scope, &format!("{key} polled"), Some(&serde_json::json!(self).to_string()))
    }
}

/// No one is there to ask, so a poll goes only where a fetch would need no approval.
fn may_poll(present: &Present, agenda: &Agenda, reach: &Reach, url: &Url) -> Result<(), String> {
    let allowed = present.config.settings.security.permission_level == 3;
    match reach.check(url)? {
        Standing::Trusted => Ok(()),
        standing if allowed || standing == Standing::Known && present.allows(agenda, ["fetch_url", "web"]) => Ok(()),
        _ => Err(format!("{} is not a trusted node of this agenda", site(url))),
    }
}

impl Registry {
    /// The readable text of a page that was found.
    pub async fn read_page(&self, fetched: &Fetched, select: Option<&str>) -> Result<Document, String> {
        if !fetched.status.is_success() {
            return Err(format!("{} answered {}", site(&fetched.url), fetched.status));
        }
        self.read_fetched(fetched, select).await
    }

    /// When the source is next to be polled.
    pub fn poll_time(&self, present: &Present, agenda: &Agenda, key: &str) -> Time {
        let last = Polled::of(&present.polled_scope(agenda), agenda, key).filter(|last| last.at <= self.clock.now());
        last.map_or(Time::UNIX_EPOCH, |last| last.at + agenda.poll)
    }

    pub async fn poll(&self, present: &Present, agenda: &Agenda, key: &str) -> files::Result<()> {
        let mut polled = Polled::of(&present.polled_scope(agenda), agenda, key).unwrap_or_default();
        let found = match key.strip_prefix(PROBE) {
            Some(quoted) => Some(self.probe(present, agenda, &quoted[1..quoted.len() - 1]).await),
            None => self.poll_url(present, agenda, key, &mut polled).await.transpose(),
        };
        Polled { at: self.clock.now(), ..polled }.keep(present, agenda, key, found)
    }

    async fn probe(&self, present: &Present, agenda: &Agenda, command: &str) -> Result<Document, String> {
        let ran = self.check_with(present, agenda, command).await?;
        let status = Some(ran.end?).filter(|status| *status != 0).map(|status| format!("\n[exit status {status}]"));
        Ok(Document { text: ran.output.trim_end().to_owned() + &status.unwrap_or_default(), items: None })
    }

    /// A conditional GET. None if the server says that nothing changed.
    async fn poll_url(
        &self,
        present: &Present,
        agenda: &Agenda,
        key: &str,
        polled: &mut Polled,
    ) -> Result<Option<Document>, String> {
        let (url, reach) = (parse_url(key)?, &Reach::of(present, agenda));
        let conditions =
            [(header::IF_NONE_MATCH, polled.etag.take()), (header::IF_MODIFIED_SINCE, polled.modified.take())];
        let headers: HeaderMap =
            conditions.iter().filter_map(|(name, value)| Some((name.clone(), value.as_ref()?.parse().ok()?))).collect();
        let admit = |url: Url| async move {
            may_poll(present, agenda, reach, &url).map_err(CallError::Failed)?;
            reach.route(url).await.map_err(CallError::Failed)
        };
        let get = || reach.get(present, url.clone(), &headers, admit);
        // One dropped connection is not yet news.
        let fetched = match get().await {
            Err(_) if !polled.failing => get().await,
            first => first,
        };
        let fetched = fetched.map_err(|error| error.to_string())?;
        if fetched.status == StatusCode::NOT_MODIFIED {
            [polled.etag, polled.modified] = conditions.map(|(_, value)| value);
            return Ok(None);
        }
        let select = agenda.select.as_deref().filter(|_| watched(agenda).any(|own| own == key));
        let document = self.read_page(&fetched, select).await?;
        [polled.etag, polled.modified] =
            [header::ETAG, header::LAST_MODIFIED].map(|name| fetched.header(name).map(Into::into));
        Ok(Some(document))
    }
}

impl Call<'_> {
    /// Puts a page that the run has read into its trace, so that it is polled from now on.
    pub fn depend_on_url(&self, url: &Url, text: &Result<String, String>) -> Result<(), CallError> {
        let (agenda, key) = (&self.agenda, url_key(url));
        let woken_by_change =
            self.caller.origin().cause.is_agenda_work() && agenda.schedule.is_none() && agenda.on.is_none();
        if !woken_by_change
            || self.is_rehearsal()
            || watched(agenda).any(|own| own == key)
            || may_poll(&self.present, agenda, &self.reach(), url).is_err()
        {
            return Ok(());
        }
        let found = text.clone().map(|text| Document { text, items: None });
        Polled { at: self.now(), ..Polled::default() }.keep(&self.present, agenda, &key, Some(found))?;
        let kept = bytes(&self.present.polled_scope(agenda), &key).unwrap_or_default();
        let snapshot = self.registry.journal.write(|db| db.keep(&kept, self.now()))?;
        self.report(Effect::Read(Reading::whole(key, snapshot, false)));
        Ok(())
    }
}
