//! The starter home, embedded from the repository's root.

use std::fs;
use std::path::Path;

use anyhow::Context;

use crate::home::config::DEFAULT;
use crate::home::files::{self, Access};
use crate::home::{Home, hub};
use crate::protocol::aams::ROOT;

const FOLDERS: [&str; 9] =
    ["WHITEPAPER", "WORKPAPER/closed", "MEMORY", "DIARY", "GUIDELINES", "SCIENCE", "LOGS", "PROJECT", "TOOLS/skills"];

pub const STARTER_BASE: &str = include_str!("../../identity/base.md.example");

const FILES: [(&str, &str); 10] = [
    ("identity/base.md", STARTER_BASE),
    ("identity/account.md", include_str!("../../identity/account.md.example")),
    ("identity/social.md", include_str!("../../identity/social.md.example")),
    ("identity/decentral.md", include_str!("../../identity/decentral.md.example")),
    ("identity/hook.md", include_str!("../../identity/hook.md.example")),
    ("config/default.yaml", include_str!("../../config/default.yaml")),
    (".agent.json", include_str!("../../.agent.json")),
    ("AGENTS.md", include_str!("../../AGENTS.md")),
    ("READ-AGENT.md", include_str!("../../READ-AGENT.md")),
    // A home may be someone's Git repository, and data/ holds the token.
    ("data/.gitignore", "*\n"),
];

/// Its one live agenda comes last.
const AGENDA: &str = include_str!("../../identity/agenda.md.example");
const INBOX: &str = include_str!("../../WORKSPACE/inbox.md");

/// What `init` writes, which is no one's own work.
pub fn starter_texts() -> impl Iterator<Item = &'static str> {
    FILES.into_iter().map(|(_, text)| text).chain([AGENDA])
}

impl Home {
    /// Creates what is missing, overwrites nothing, and returns what it made, relative to the home.
    ///
    /// The samples (the live agenda, its inbox and `extra`, whose paths are relative to the workspace) go only into
    /// a new home: they stay deleted once deleted, and stay out of an existing AAMS repository.
    pub fn init(&self, extra: &[(&str, &str)]) -> anyhow::Result<Vec<String>> {
        let (workspace, agenda) = (self.workspace(), self.root.join("identity/agenda.md"));
        let working = self.body_path(ROOT);
        let adopted = workspace == self.root || (working.is_dir() && !self.exists());
        let name = |path: &Path| path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().replace('\\', "/");

        // The agenda marks a home as established. Its place in the order lets the next init finish one cut short.
        let mut wanted = Vec::from(FILES.map(|(path, text)| (self.root.join(path), text)));
        let (guide, is_member) =
            (AGENDA.rsplit_once("\n## ").map_or(AGENDA, |(guide, _live)| guide), self.hub().is_some());
        if is_member {
            wanted.insert(0, (self.root.join(DEFAULT), hub::SETTINGS));
        }
        if adopted {
            wanted.insert(0, (agenda, guide));
        } else if agenda.symlink_metadata().is_err() {
            wanted.extend((!is_member).then(|| (workspace.join("inbox.md"), INBOX)));
            wanted.extend(extra.iter().map(|&(path, text)| (self.body_path(path), text)));
            wanted.push((agenda, if is_member { guide } else { AGENDA }));
        }

        self.private_data()?;
        let mut made = Vec::new();
        for (path, text) in wanted {
            if files::create(&path, text, Access::Usual)? {
                made.push(name(&path));
            }
        }
        for folder in
            FOLDERS.map(|folder| self.body_path(&format!("{ROOT}/{folder}"))).iter().filter(|folder| !folder.is_dir())
        {
            fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
            made.push(name(folder) + "/");
        }
        made.sort();
        Ok(made)
    }
}
