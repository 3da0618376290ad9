//! Results, late results, the feed and dead letters.

use serde::{Deserialize, Serialize};

use super::disk::{Key, Table};
use super::{Store, StoreError};
use crate::model::{LetterPack, RecordId, Run, Timestamp};

/// Points to one run, in the order in which runs ended.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct FeedEntry {
    pub last: RecordId,
    pub ended_at: Timestamp,
    /// Jobs and executions read the run, so it is kept as long as they are.
    pub lasting: bool,
    /// Only these can have late results.
    pub has_failures: bool,
}

pub(super) fn record_key(id: RecordId) -> Key {
    Key(id.queue.0, id.position, 0)
}

impl Store {
    /// Stores first results, adds them to the feed, and files their dead letters.
    pub fn add_results(
        &mut self,
        run: &mut Run,
        letters: Option<LetterPack>,
        lasting: bool,
        now: Timestamp,
    ) {
        run.letters = letters.map(|pack| self.add_letters(pack));
        self.disk.put(Table::Results, record_key(run.last()), run);
        self.feed.push(FeedEntry {
            last: run.last(),
            ended_at: now,
            lasting,
            has_failures: !run.failures.is_empty(),
        });
    }

    /// Stores what one record came to after its first result. Its dead letter follows suit.
    pub fn add_late_result(
        &mut self,
        mut late: Run,
        letter: Option<LetterPack>,
    ) -> Result<(), StoreError> {
        let id = late.first;
        let first = self.run(id)?;
        let earlier = self.late_result(id)?;
        let filed = earlier
            .as_ref()
            .and_then(|earlier| earlier.letters)
            .or(first.as_ref().and_then(|run| run.letters));
        let withdrawn = match filed {
            Some(pack) => Some(
                self.take_letters(pack, |_, letter| letter.id == id)?
                    .is_some(),
            ),
            None => None,
        };
        // A letter that has been replayed or discarded meanwhile does not come back.
        let retried = first
            .as_ref()
            .and_then(|run| run.failure(run.item(id)?))
            .is_some_and(|failure| failure.retrying && earlier.is_none());
        late.letters = letter
            .filter(|_| retried || withdrawn != Some(false))
            .map(|pack| self.add_letters(pack));
        if first.is_some() {
            self.disk.put(Table::Late, record_key(id), &late);
        }
        Ok(())
    }

    pub fn run(&self, id: RecordId) -> Result<Option<Run>, StoreError> {
        let key = self
            .disk
            .key_from(Table::Results, record_key(id))?
            .filter(|key| key.0 == id.queue.0);
        let run: Option<Run> = key.map_or(Ok(None), |key| self.disk.get(Table::Results, key))?;
        Ok(run.filter(|run| run.item(id).is_some()))
    }

    fn late_result(&self, id: RecordId) -> Result<Option<Run>, StoreError> {
        self.disk.get(Table::Late, record_key(id))
    }

    /// The late results of a run's records, each a run of one.
    pub fn late_results(&self, run: &Run) -> Result<Vec<Run>, StoreError> {
        let (mut from, last) = (record_key(run.first), record_key(run.last()));
        let mut found = Vec::new();
        while !run.failures.is_empty()
            && let Some(key) = self
                .disk
                .key_from(Table::Late, from)?
                .filter(|key| *key <= last)
        {
            found.extend(self.disk.get::<Run>(Table::Late, key)?);
            from = key.successor();
        }
        Ok(found)
    }

    /// The numbers of the feed's first entry and of the next one to come.
    pub fn feed_bounds(&self) -> (u64, u64) {
        (self.feed.first(), self.feed.next())
    }

    /// The feed's first run at or after entry `number`.
    pub fn feed_run(&mut self, mut number: u64) -> Result<Option<(u64, Run)>, StoreError> {
        while let Some((found, &FeedEntry { last, .. })) =
            self.feed.at_or_after(&self.disk, number)?
        {
            match self.disk.get(Table::Results, record_key(last))? {
                Some(run) => return Ok(Some((found, run))),
                None => number = found + 1,
            }
        }
        Ok(None)
    }

    fn add_letters(&mut self, pack: LetterPack) -> u64 {
        self.state.totals.dead_letters += pack.letters.len() as u64;
        self.letters.push(pack)
    }

    /// The number of the next pack of dead letters to come.
    pub fn letters_end(&self) -> u64 {
        self.letters.next()
    }

    /// The first pack at or after `number`.
    pub fn letters_from(&mut self, number: u64) -> Result<Option<(u64, &LetterPack)>, StoreError> {
        self.letters.at_or_after(&self.disk, number)
    }

    /// Removes the wanted letters from a pack and returns them, if there are any.
    pub fn take_letters(
        &mut self,
        number: u64,
        wanted: impl Fn(&LetterPack, &crate::model::Letter) -> bool,
    ) -> Result<Option<LetterPack>, StoreError> {
        let Some(pack) = self.letters.get_mut(&self.disk, number)? else {
            return Ok(None);
        };
        let all = std::mem::take(&mut pack.letters);
        let (letters, kept): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|letter| wanted(pack, letter));
        let taken = LetterPack {
            letters,
            ..pack.clone()
        };
        pack.letters = kept;
        let count = &mut self.state.totals.dead_letters;
        *count = count.saturating_sub(taken.letters.len() as u64);
        Ok(Some(taken).filter(|taken| !taken.letters.is_empty()))
    }
}
