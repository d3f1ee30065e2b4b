//! What each skill is about, kept in `data/` so that a wake reads only the skills that changed or bear on its task.

use std::collections::BTreeMap;
use std::io::Write;

use serde::{Deserialize, Serialize};

use super::shelf::{Shelf, Spot, Stored, same};
use crate::protocol::relevance::{Likeness, Topic, rank};
use crate::world::files::Result;

const FILE: &str = "skills.json";
/// How many of the best matches are looked at for being fit to use.
const LOOKED_AT: usize = 50;

#[derive(Serialize, Deserialize)]
struct Card {
    stamp: Option<i64>,
    title: String,
    topic: Topic,
}

impl Shelf<'_> {
    /// By file.
    fn cards(&self, spots: &[Spot]) -> BTreeMap<String, Card> {
        let data = self.registry.live.home().data();
        let kept = std::fs::read(data.join(FILE)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let (mut kept, mut changed): (BTreeMap<String, Card>, _) = (kept.unwrap_or_default(), false);
        let card = |spot: &Spot| {
            let stamp = self.scope.stat(&spot.file).and_then(|stat| stat.firm_stamp());
            let card = kept.remove(&spot.file).filter(|card| card.stamp == stamp && stamp.is_some());
            let card = card.unwrap_or_else(|| {
                let skill = self.load(spot, spots).skill;
                changed |= stamp.is_some();
                Card { stamp, topic: Topic::new(&spot.name, &skill.description), title: skill.title }
            });
            (spot.file.clone(), card)
        };
        let cards = spots.iter().map(card).collect();
        let save = || -> std::io::Result<()> {
            let mut draft = tempfile::NamedTempFile::with_prefix_in(crate::home::files::DRAFT, &data)?;
            draft.write_all(&serde_json::to_vec(&cards)?)?;
            Ok(draft.persist(data.join(FILE)).map(drop)?)
        };
        if (changed || !kept.is_empty())
            && let Err(error) = save()
        {
            tracing::warn!("data/{FILE} was not saved, so every skill will be read again: {error}");
        }
        cards
    }

    pub(super) fn titled<'s>(&self, title: &str, spots: &'s [Spot]) -> Option<&'s Spot> {
        let cards = self.cards(spots);
        spots.iter().find(|spot| !title.trim().is_empty() && same(&cards[&spot.file].title, title))
    }

    /// At most `count` skills that bear on `task` and can be used, best first.
    pub fn bearing_on(&self, task: &str, count: usize) -> Result<Vec<Stored>> {
        let spots = self.spots()?;
        let cards = self.cards(&spots);
        let ranked = rank(task, Likeness::Clear, spots.iter().map(|spot| (&cards[&spot.file].topic, spot)));
        let loaded = ranked.into_iter().take(LOOKED_AT).map(|spot| self.load(spot, &spots));
        Ok(loaded.filter(|stored| stored.problem().is_none() && !stored.skill.unlisted).take(count).collect())
    }
}
