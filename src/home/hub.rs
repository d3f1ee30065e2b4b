//! A home under another's `agents/` is a member of that hub, and starts from its settings.

use std::path::PathBuf;
use std::sync::Arc;

use strum::VariantArray;

use crate::home::secrets::Variable;
use crate::home::settings::{Backend, Embeddings, Llm};
use crate::home::{Config, Home, Settings, layer};
use crate::protocol::Env;

pub const MEMBERS: &str = "agents";

/// A member's `config/default.yaml`. The usual one would overrule all that it inherits.
pub(super) const SETTINGS: &str = "\
# This agent starts from its hub's llm, runtime, reflection, budget, security and memory settings,
# and has the hub's provider keys. What you set here and in its own .env wins.

llm:
  # model: another-model
";

impl Home {
    pub fn members(&self) -> PathBuf {
        self.root.join(MEMBERS)
    }

    pub fn member(&self, name: &str) -> Self {
        self.beside(self.members().join(name))
    }

    /// The hub of this home, and the name that it has there.
    pub fn hub(&self) -> Option<(Self, &str)> {
        let members = self.root.parent().filter(|folder| folder.ends_with(MEMBERS))?;
        Some((self.beside(members.parent()?.into()), self.root.file_name()?.to_str()?)).filter(|(hub, _)| hub.exists())
    }

    fn beside(&self, root: PathBuf) -> Self {
        Self { user: self.user.clone(), ..Self::at(root, &Env::new()) }
    }
}

/// What a member's own files are laid over. Paths, ports, channels and MCP servers belong to one home alone.
pub(super) fn inherited(hub: &Home, config: &Config) -> Settings {
    let Settings { runtime, reflection, mut llm, budget, security, mut memory, .. } = config.settings.clone();
    let embedder = if let Embeddings::Local(model) = &mut memory.embeddings { Some(model) } else { None };
    let models = llm.fallback.iter_mut().flat_map(|block| &mut block.model).chain(&mut llm.model);
    for folder in models.chain(embedder).filter(|model| model.starts_with("./")) {
        *folder = hub.expand(folder).display().to_string();
    }
    Settings { runtime, reflection, llm, budget, security, memory, ..Settings::default() }
}

/// Whether the two blocks mean different servers. The address, keys and headers of one must not reach the other.
pub(super) fn is_elsewhere(one: &Llm, other: &Llm) -> bool {
    (one.backend, &one.base_url) != (other.backend, &other.base_url)
}

/// A member's variables: the process's and the hub's provider keys, but none that would overrule its own files.
pub(super) fn variables(hub: &Config, own: &[Variable]) -> Arc<Env> {
    let usual = Backend::VARIANTS.iter().flat_map(|backend| backend.key_variables()).copied();
    let names = hub.settings.llm.chain().flat_map(Llm::key_variables).chain(usual);
    let keys =
        names.chain(["TZ", "AWS_REGION", "AWS_DEFAULT_REGION"]).filter_map(|name| Some((name, hub.secret(name)?)));
    let all = hub.env.iter().map(|(name, value)| (name.as_str(), value.as_str())).chain(keys);
    let is_own = |name: &str| own.iter().any(|variable| variable.name == name && !variable.value.is_empty());
    let kept = all.filter(|(name, _)| layer::key_of(name).is_none() && !is_own(name));
    Arc::new(kept.map(|(name, value)| (name.into(), value.into())).collect())
}
