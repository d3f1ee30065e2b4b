//! A damaged journal: finding it, and mending it while no agent is open.

use super::Agent;
use crate::home::{Home, Lock};
use crate::journal::{self, Salvaged};
use crate::protocol::view::Response;
use crate::protocol::{Problem, Time};

impl Agent {
    pub(super) async fn journal_problem(&self) -> Option<Problem> {
        let home = self.registry().live.home().clone();
        tokio::task::spawn_blocking(move || journal_problem(&home)).await.ok()?
    }
}

pub fn journal_problem(home: &Home) -> Option<Problem> {
    let path = home.root().join(journal::FILE);
    let error = path.exists().then(|| journal::verify(&path))?.err()?;
    Some(Problem::new(journal::FILE, None, error.to_string()))
}

pub fn repair(home: &Home, _: &Lock, now: Time) -> anyhow::Result<Response> {
    let message = match journal::salvage(&home.root().join(journal::FILE), now)? {
        None => "The journal is whole; nothing was changed.".into(),
        Some(Salvaged { kept, rows, incomplete }) => {
            let losses = match Vec::from_iter(incomplete).join(", ") {
                tables if tables.is_empty() => "Nothing was lost.".into(),
                tables => format!(
                    "Some were lost from: {tables}. Work whose record is lost may be done again, so look at \
                     `mantisclaw agenda list` before you start the agent."
                ),
            };
            format!("The journal is rebuilt from {rows} rows. {losses} The damaged one is kept as {}.", kept.display())
        }
    };
    Ok(Response::Done { message })
}
