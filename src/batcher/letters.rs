//! Dead letters: list, replay and discard, a bounded page at a time.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::views::{DeadLetter, ErrorView, Moved, Replayed};
use super::{Batcher, Cursor, Error, Refusal, Scope};
use crate::engine::Selector;
use crate::model::{
    Draft, Drafts, ErrorCode, Letter, LetterPack, Origin, Place, RecordId, Route, Status, Timestamp,
};

/// Letters that one page looks through.
const SCAN_LETTERS: usize = 50_000;
/// What reading a pack costs beyond its letters, as a number of letters.
const PACK_COST: usize = 16;
/// New ids that a replay reports; the feed has them all.
const REPORTED_REPLAYS: usize = 1000;

#[derive(Clone, Default)]
pub struct LetterFilter {
    pub scope: Scope,
    pub id: Option<RecordId>,
    pub error: Option<ErrorCode>,
    /// Wall-clock times.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LetterMove {
    Replay { include_unknown: bool },
    Discard,
}

struct Matcher<'a> {
    filter: &'a LetterFilter,
    selector: Selector,
    skew: i64,
}

impl Matcher<'_> {
    fn matches(&self, pack: &LetterPack, letter: &Letter) -> bool {
        let (filter, selector, at) = (
            self.filter,
            &self.selector,
            pack.ended_at.shifted(self.skew),
        );
        filter.id.is_none_or(|id| id == letter.id)
            && filter
                .error
                .is_none_or(|code| code == pack.failures[letter.failure as usize].code)
            && filter.since.is_none_or(|since| since <= at)
            && filter.until.is_none_or(|until| at < until)
            && selector.task.is_none_or(|task| task == letter.task)
            && selector.covers(&pack.route, &pack.place)
    }
}

/// The call parameters and the record's own, as one object.
fn parameters(call: &str, object: &str) -> Box<RawValue> {
    let members = [call, object].map(|object| {
        object
            .get(1..object.len().saturating_sub(1))
            .unwrap_or_default()
    });
    let comma = if members.contains(&"") { "" } else { "," };
    RawValue::from_string(format!("{{{}{comma}{}}}", members[0], members[1])).unwrap_or_default()
}

impl Batcher {
    fn matcher<'a>(&mut self, filter: &'a LetterFilter) -> Result<Matcher<'a>, Refusal> {
        Ok(Matcher {
            selector: self.selector(&filter.scope)?,
            filter,
            skew: self.store.state.skew,
        })
    }

    /// Oldest first. Also returns where to go on, since a page may end before it is full.
    pub fn dead_letters(
        &mut self,
        filter: &LetterFilter,
        mut at: Cursor,
        limit: usize,
    ) -> Result<(Vec<DeadLetter>, Option<Cursor>), Error> {
        let (matcher, names) = (self.matcher(filter)?, self.store.names().clone());
        let (mut page, mut scanned) = (Vec::new(), 0);
        while let Some((number, pack)) = self.store.letters_from(at.0)? {
            let from = if number == at.0 { at.1 } else { 0 };
            for letter in pack
                .letters
                .iter()
                .filter(|letter| letter.id.position >= from && matcher.matches(pack, letter))
            {
                if page.len() >= limit || scanned >= SCAN_LETTERS {
                    return Ok((page, Some(Cursor(number, letter.id.position))));
                }
                scanned += letter.object.len() / 256;
                let (failure, place) =
                    (&pack.failures[letter.failure as usize], Place(&pack.place));
                page.push(DeadLetter {
                    id: letter.id.to_string(),
                    task_id: names.get(letter.task.0).to_owned(),
                    connection_id: pack.route.connection_id.clone(),
                    group: place.group().to_owned(),
                    job_id: pack.route.job.map(|at| at.job.to_string()),
                    status: failure.status,
                    error: ErrorView::of(failure),
                    batch_id: pack.batch.map(|id| id.to_string()),
                    attempts: pack.attempts,
                    finished_at: pack.ended_at.shifted(matcher.skew).to_string(),
                    parameters: parameters(place.call_parameters(), &letter.object),
                });
            }
            (at, scanned) = (
                Cursor(number + 1, 0),
                scanned + pack.letters.len() + PACK_COST,
            );
            if scanned >= SCAN_LETTERS {
                return Ok((page, Some(at)));
            }
        }
        Ok((page, None))
    }

    pub fn dead_letter_count(&self) -> u64 {
        self.store.state.totals.dead_letters
    }

    /// All packs filed so far. Letters that a replay makes anew fall outside it.
    pub fn letter_packs(&self) -> std::ops::Range<u64> {
        0..self.store.letters_end()
    }

    /// Replays or discards matching letters from the front of `packs`, and moves `packs` on.
    /// A letter leaves in the commit that stores its new record, so replaying twice sends once.
    pub fn move_letters(
        &mut self,
        filter: &LetterFilter,
        how: LetterMove,
        preview: bool,
        packs: &mut std::ops::Range<u64>,
        moved: &mut Moved,
    ) -> Result<(), Error> {
        let matcher = self.matcher(filter)?;
        let mut scanned = 0;
        while scanned < SCAN_LETTERS {
            let Some((number, pack)) = self
                .store
                .letters_from(packs.start)?
                .filter(|(number, _)| *number < packs.end)
            else {
                packs.start = packs.end;
                break;
            };
            scanned += pack.letters.len() + PACK_COST;
            let letters = pack
                .letters
                .iter()
                .filter(|letter| matcher.matches(pack, letter))
                .cloned()
                .collect();
            let mut chosen = LetterPack {
                letters,
                route: Arc::clone(&pack.route),
                place: Arc::clone(&pack.place),
                failures: pack.failures.clone(),
                ..*pack
            };
            if let LetterMove::Replay { include_unknown } = how {
                let before = chosen.letters.len();
                chosen.letters.retain(|letter| {
                    include_unknown
                        || chosen.failures[letter.failure as usize].status != Status::Unknown
                });
                moved.left_unknown += (before - chosen.letters.len()) as u64;
            }
            for group in chosen.letters.chunk_by(|a, b| a.task == b.task) {
                let taken = match how {
                    LetterMove::Replay { .. } => self.replay(&chosen, group, preview, moved)?,
                    LetterMove::Discard => group.iter().map(|letter| letter.id).collect(),
                };
                moved.records += taken.len() as u64;
                if !preview {
                    self.store.take_letters(number, |_, letter| {
                        taken.binary_search(&letter.id).is_ok()
                    })?;
                }
            }
            packs.start = number + 1;
        }
        Ok(())
    }

    /// Submits letters of one task again. Returns the ids of those that the action still takes.
    fn replay(
        &mut self,
        pack: &LetterPack,
        letters: &[Letter],
        preview: bool,
        moved: &mut Moved,
    ) -> Result<Vec<RecordId>, Refusal> {
        let task = letters[0].task;
        let same_target = |route: &&Route| {
            route.action_id == pack.route.action_id
                && route.connection_id == pack.route.connection_id
        };
        // The task's present settings apply, since a changed one may be the cure.
        let present = self
            .profile
            .tasks
            .get(self.store.names().get(task.0))
            .map(|task| &task.route)
            .filter(same_target);
        let route = Arc::new(Route {
            job: None,
            ..present.unwrap_or(&pack.route).clone()
        });
        self.check_route(&route)?;
        let mut drafts = Drafts {
            text: pack.place.to_string(),
            items: Vec::new(),
        };
        let mut old = Vec::new();
        for letter in letters {
            match self.profile.actions[&route.action_id]
                .measure(Place(&pack.place).call_parameters(), &letter.object)
            {
                Ok(measure) => {
                    let start = drafts.text.len();
                    drafts.text.push_str(&letter.object);
                    drafts.items.push(Draft {
                        place: 0..pack.place.len(),
                        object: start..drafts.text.len(),
                        measure,
                    });
                    old.push(letter.id);
                }
                Err(_) => moved.left_unsendable += 1,
            }
        }
        if !preview {
            self.check_room(old.len(), drafts.text.len())?;
            let queues = self.queues_for(&route, &drafts, true)?;
            let mut origins = old.iter().map(|&of| Origin::Replay { of });
            let new = self.enqueue(task, &queues, &drafts, || {
                origins.next().unwrap_or_default()
            });
            let pairs = new
                .iter()
                .zip(&old)
                .take(REPORTED_REPLAYS.saturating_sub(moved.replayed.len()));
            moved.replayed.extend(pairs.map(|(id, of)| Replayed {
                id: id.to_string(),
                replay_of: of.to_string(),
            }));
        }
        Ok(old)
    }
}
