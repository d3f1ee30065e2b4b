//! The settings and identity in force, and what is derived from them. Derived again only when a file changes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::budget::Holds;
use crate::home::identity::{IdentityStore, Texts};
use crate::home::{Config, ConfigStore, Home};
use crate::identity::{Agenda, Identity, Rules, Soul, Sources, Trigger};
use crate::llm::{Model, Quote};
use crate::logging::Logs;
use crate::memory::Terms;
use crate::protocol::effect::hash;
use crate::protocol::{AgendaId, Redactor};
use crate::world::files::Scope;

/// Builds the model of the settings, or the one that a name means.
pub type MakeModel = Box<dyn Fn(&Present, Option<&str>) -> Model + Send + Sync>;

pub struct Live {
    home: Home,
    config: ConfigStore,
    pub store: IdentityStore,
    /// The tools and groups that an agenda may name.
    names: Vec<&'static str>,
    make_model: MakeModel,
    /// Kept told of the secrets in force.
    logs: Option<Logs>,
    present: Mutex<Option<Arc<Present>>>,
    pub(super) holds: Holds,
}

pub struct Present {
    pub config: Arc<Config>,
    /// What has been still for `identity_settle`. Orders come from this.
    pub identity: Arc<Identity>,
    /// What is on disk now. A right must stand in both, so that one withdrawn is gone at once.
    pub latest: Arc<Identity>,
    pub redactor: Redactor,
    texts: [Arc<Texts>; 2],
    scope: Scope,
    models: Arc<Mutex<HashMap<Option<String>, Arc<Model>>>>,
    /// The request that each agenda last had no budget for.
    pub(super) refused: Mutex<HashMap<AgendaId, Quote>>,
}

impl Live {
    pub fn new(
        home: Home,
        config: ConfigStore,
        names: Vec<&'static str>,
        make_model: MakeModel,
        logs: Option<Logs>,
    ) -> Self {
        Self {
            store: IdentityStore::new(home.clone()),
            home,
            config,
            names,
            make_model,
            logs,
            present: Mutex::default(),
            holds: Holds::default(),
        }
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn logs(&self) -> Option<&Logs> {
        self.logs.as_ref()
    }

    pub fn present(&self) -> Arc<Present> {
        self.refresh(true).0
    }

    /// As of the last look at the files, for what follows a tick.
    pub fn last(&self) -> Arc<Present> {
        let last = self.present.lock().clone();
        last.unwrap_or_else(|| self.present())
    }

    /// With `patient` false an edit counts as settled at once. Also tells how long until one will have settled.
    pub fn refresh(&self, patient: bool) -> (Arc<Present>, Option<Duration>) {
        let mut cached = self.present.lock();
        let config = self.config.current();
        let (latest, still) = self.store.read();
        let wait = config.settings.runtime.identity_settle.checked_sub(still).filter(|_| patient);
        let settled = cached.as_ref().filter(|_| wait.is_some()).map_or(&latest, |old| &old.texts[0]).clone();
        let wait = wait.filter(|_| !Arc::ptr_eq(&settled, &latest));
        let texts = [settled, latest];
        let old = cached.take().filter(|old| Arc::ptr_eq(&old.config, &config));
        let present = match old {
            Some(old) if old.texts.iter().zip(&texts).all(|(old, new)| Arc::ptr_eq(old, new)) => old,
            old => Arc::new(self.derive(config, texts, old.as_deref())),
        };
        (cached.insert(present).clone(), wait)
    }

    /// `old` has the same settings.
    fn derive(&self, config: Arc<Config>, texts: [Arc<Texts>; 2], old: Option<&Present>) -> Present {
        let parse = |texts: &Arc<Texts>| match old {
            Some(old) if Arc::ptr_eq(&old.texts[0], texts) => old.identity.clone(),
            Some(old) if Arc::ptr_eq(&old.texts[1], texts) => old.latest.clone(),
            _ => {
                let [base, agenda, account, social, decentral, hook] = texts.files.clone();
                let sources =
                    Sources { base, agenda, account, social, decentral, hook, unreadable: texts.unreadable.clone() };
                let servers = config.settings.mcp_servers.keys().map(String::as_str);
                let tools: Vec<_> = self.names.iter().copied().chain(servers).collect();
                Arc::new(Identity::parse(&sources, &Rules { zone: config.zone, tools: &tools }))
            }
        };
        let latest = parse(&texts[1]);
        let identity = if Arc::ptr_eq(&texts[0], &texts[1]) { latest.clone() } else { parse(&texts[0]) };
        let (redactor, models) = match old.filter(|old| old.latest.secret_names() == latest.secret_names()) {
            Some(old) => (old.redactor.clone(), old.models.clone()),
            None => {
                let names =
                    [latest.secret_names(), config.settings.tools.key_names(), config.settings.voice.key_names()];
                (config.redactor(&names.concat()), Arc::default())
            }
        };
        self.logs.iter().for_each(|logs| logs.redact_with(redactor.clone()));
        let paths = &config.settings.tools.filesystem;
        let roots = paths
            .allowed_paths
            .iter()
            .map(|path| (path, false))
            .chain(paths.read_only_paths.iter().map(|path| (path, true)));
        let scope = roots.fold(Scope::new(&self.home), |scope, (path, read_only)| scope.with(path, read_only));
        Present { config, identity, latest, redactor, texts, scope, models, refused: Mutex::default() }
    }

    pub fn model(&self, present: &Present, agenda: &Agenda) -> Arc<Model> {
        self.model_named(present, agenda.llm.as_deref())
    }

    pub fn model_named(&self, present: &Present, name: Option<&str>) -> Arc<Model> {
        let make = || Arc::new((self.make_model)(present, name));
        present.models.lock().entry(name.map(Into::into)).or_insert_with(make).clone()
    }
}

impl Present {
    /// The paths within reach of this agenda's runs.
    pub fn scope(&self, agenda: &Agenda) -> Scope {
        let latest = self.latest.agenda(&agenda.name).map_or(&[][..], |latest| &latest.paths);
        agenda.paths.iter().fold(self.scope.clone(), |scope, grant| {
            match latest.iter().find(|still| still.path == grant.path) {
                Some(still) => scope.with(&grant.path, grant.read_only || still.read_only),
                None => scope,
            }
        })
    }

    /// The same, and the texts of its polled URLs and probes under their keys. For traces, never for tools.
    pub fn polled_scope(&self, agenda: &Agenda) -> Scope {
        self.scope(agenda).with_polled(&hash(agenda.name.to_lowercase()))
    }

    /// Whether the agenda's `allow` names one of these.
    pub fn allows(&self, agenda: &Agenda, names: [&str; 2]) -> bool {
        let allows = |agenda: &Agenda| agenda.allow.iter().any(|name| names.contains(&name.as_str()));
        allows(agenda) && self.latest.agenda(&agenda.name).is_some_and(|latest| allows(latest))
    }

    /// As the files on disk have it, so that an entry that was taken out reaches no further request.
    pub fn soul(&self, agenda: &Agenda) -> Soul {
        match self.latest.agenda(&agenda.name).filter(|latest| !latest.held) {
            Some(latest) => self.latest.soul(latest),
            None => self.identity.soul(agenda),
        }
    }

    /// The agendas that run on this event.
    pub fn hooks<'a>(&'a self, trigger: &'a Trigger) -> impl Iterator<Item = &'a Arc<Agenda>> {
        self.identity
            .agendas
            .iter()
            .filter(move |hook| hook.on.as_ref() == Some(trigger) && hook.has_work() && !self.is_paused(hook))
    }

    /// Where programs are looked for.
    pub fn search_path(&self) -> &str {
        self.config.secret("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin")
    }

    pub fn is_paused(&self, agenda: &Agenda) -> bool {
        agenda.paused || self.latest.agenda(&agenda.name).is_some_and(|latest| latest.paused)
    }

    pub fn terms(&self) -> Terms {
        Terms {
            config: self.config.clone(),
            keys: self.config.keys(&self.config.settings.llm),
            redactor: self.redactor.clone(),
        }
    }

    /// Everything but files that could make an attempt end differently.
    pub fn conditions(&self, agenda: &Agenda) -> String {
        let all = &self.config.settings;
        let limits =
            (all.runtime.max_rounds, all.runtime.max_retries, all.budget.tokens_per_run, all.budget.cost_per_run);
        let keys: Vec<_> = all
            .llm
            .chain()
            .chain(&agenda.llm.as_ref().map(|name| all.llm.named(name)))
            .map(|block| self.config.keys(block))
            .collect();
        hash(format!("{:?}", (&agenda.soul_hash, &all.llm, &all.security, &all.tools, limits, keys)))
    }
}
