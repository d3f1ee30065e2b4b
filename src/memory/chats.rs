//! Keeps the index of past conversations and runs in step with the journal.

use std::sync::Arc;

use anyhow::Result;

use super::index::Index;
use super::passage::{self, Passage};
use super::schema::{self, Card, Source};
use super::snapshot::Snapshot;
use crate::home::Home;
use crate::journal::Journal;
use crate::protocol::run::Cause;
use crate::protocol::{ConversationId, Redactor, RunId, Time};

/// The card whose stamp is the run up to which the index is known to be right.
const MARK: &str = "mark";

/// An index of its own, so that no search of the files can come upon it.
pub struct Chats {
    pub index: Index,
    journal: Arc<Journal>,
}

enum Past {
    Conversation(ConversationId),
    Run(RunId),
}

/// A passage's `line` is the number of its turn.
struct Said {
    turn: usize,
    at: Time,
    text: String,
}

impl Chats {
    pub fn new(home: &Home, journal: Arc<Journal>) -> Self {
        Self { index: Index::new(home.data().join("index/chats")), journal }
    }

    pub fn refresh(&self, anew: bool, redactor: &Redactor) -> Result<Arc<Snapshot>> {
        let turn = self.index.turn()?;
        let snapshot = if anew { turn.clear() } else { turn.open() }?;
        let card = |path, stamp| Card { path, stamp, firm: true, skipped: String::new() };
        let (oldest, settled) = self.journal.read(|db| db.settled_runs())?;
        // It changes when old runs are pruned, or the journal is another one. Then every run is compared.
        let mark = card(format!("{MARK}/{oldest}"), settled);
        let mut marks = snapshot.cards(MARK)?;
        let from = marks.remove(&mark.path).map(|old| old.stamp).filter(|from| *from <= settled);
        let (conversations, runs) =
            self.journal.read(|db| Ok((db.conversation_versions()?, db.lone_runs(from.unwrap_or(0))?)))?;
        let conversations = conversations.into_iter().map(|(id, version)| {
            (Past::Conversation(id), card(format!("conversation/{id}"), schema::key(&version).cast_signed()))
        });
        let runs: Vec<_> =
            runs.into_iter().map(|(id, started)| (Past::Run(id), card(format!("run/{id}"), started))).collect();
        let mut old = snapshot.cards("conversation")?;
        old.extend(marks);
        for path in from.map_or(vec!["run"], |_| runs.iter().map(|(_, card)| card.path.as_str()).collect()) {
            old.extend(snapshot.cards(path)?);
        }
        let stale: Vec<_> =
            conversations.chain(runs).filter(|(_, card)| old.remove(&card.path).as_ref() != Some(card)).collect();
        if stale.is_empty() && old.is_empty() && from.is_some() {
            return Ok(snapshot);
        }
        let sources = stale.into_iter().map(|(past, card)| Ok(Source { card, passages: self.read(&past, redactor)? }));
        // Last, since a long write commits on its way.
        let mark = Source { card: mark, passages: Vec::new() };
        turn.write(&Vec::from_iter(old.into_keys()), sources.chain([Ok(mark)]))
    }

    fn read(&self, past: &Past, redactor: &Redactor) -> Result<Vec<Passage>> {
        let exchange = |turn, at, texts: [String; 2]| texts.map(|text| Said { turn, at, text });
        let (heading, said): (String, Vec<Said>) = self.journal.read(|db| {
            Ok(match *past {
                Past::Conversation(id) => {
                    let turns = (1..).zip(db.turns(id, 0, u32::MAX)?);
                    let said = turns.flat_map(|(number, turn)| exchange(number, turn.at, [turn.message, turn.reply]));
                    (db.conversation(id)?.map(|found| found.title).unwrap_or_default(), said.collect())
                }
                // The result of the owner's own call of a tool is a copy of something else.
                Past::Run(id) => match db.find_run(id)?.filter(|run| run.order.cause != Cause::Tool) {
                    Some(run) => (run.order.agenda, exchange(1, run.started, [run.order.task, run.summary]).into()),
                    None => Default::default(),
                },
            })
        })?;
        let heading = redactor.text(&heading);
        let passages = said.iter().flat_map(|said| {
            passage::cut("", &redactor.text(&said.text)).into_iter().map(|passage| Passage {
                line: said.turn,
                heading: heading.to_string(),
                date: Some(said.at.date_naive()),
                ..passage
            })
        });
        Ok(passages.collect())
    }
}
