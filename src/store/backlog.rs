//! The waiting records of all queues.
//!
//! A sled key costs about as much as a hundred records, so records are stored in chunks. Each
//! queue's newest records, its *tail*, do not fill one yet. They are held in memory and made durable
//! in the *journal*, where one value per commit serves all queues. A tail is sealed into a chunk
//! when it is full or when the journal has grown too long; most tails are delivered before either.

use std::collections::{BTreeSet, VecDeque};
use std::ops::ControlFlow;

use foldhash::HashMap;
use serde_bytes::{ByteBuf, Bytes};

use super::StoreError;
use super::codec::{self, PART_BYTES};
use super::disk::{Disk, Key, Table};
use crate::engine::{Positions, Queue};
use crate::model::{Header, QueueId, Timestamp};

/// Leaves room in one part for the chunk's own fields.
const CHUNK_BYTES: usize = PART_BYTES - 32;
/// The journal bounds the memory of all tails together, and the work of a restart.
const JOURNAL_BYTES: usize = 32 << 20;
const JOURNAL_ENTRIES: usize = 20_000;
const RECENT_CHUNKS: usize = 32;
const LENGTH_BYTES: usize = 4;

#[derive(Default)]
pub(super) struct Backlog {
    shelves: HashMap<QueueId, Shelf>,
    unjournaled: Vec<QueueId>,
    /// Queues that have sealed a chunk since the last commit.
    sealed: Vec<QueueId>,
    /// Each tail that the journal backs, by the first entry that it needs.
    pins: BTreeSet<(u64, QueueId)>,
    /// The number and size of each entry.
    journal: VecDeque<(u64, usize)>,
    journal_bytes: usize,
    /// The chunks read last, newest first: a queue's next read nearly always starts in one.
    recent: VecDeque<(Key, Span)>,
    scratch: Vec<u8>,
}

/// Records at consecutive positions, each a length and then its header and parameters.
#[derive(Default)]
struct Span {
    first: u64,
    bytes: Vec<u8>,
}

#[derive(Default)]
struct Shelf {
    tail: Span,
    count: u64,
    /// How many of the tail's records and bytes the journal has.
    journaled: (u64, usize),
    pin: Option<u64>,
    last_arrival: Timestamp,
    /// Chunks hold positions before this one only.
    sealed_to: u64,
    /// No chunk ends before this position.
    released_to: u64,
}

/// Each record's position and its bytes, length included.
fn entries(first: u64, mut bytes: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    (first..).map_while(move |position| {
        let length = u32::from_le_bytes(*bytes.first_chunk()?) as usize;
        let entry;
        (entry, bytes) = bytes.split_at_checked(LENGTH_BYTES + length)?;
        Some((position, entry))
    })
}

fn decode(entry: &[u8]) -> Result<(Header, &str), StoreError> {
    codec::decode(&entry[LENGTH_BYTES..])
}

impl Shelf {
    fn push(&mut self, position: u64, arrival: Timestamp, entry: &[u8]) {
        if self.count == 0 {
            self.tail.first = position;
        }
        // Doubling would overshoot a chunk by half, in every queue.
        let bytes = &mut self.tail.bytes;
        if bytes.capacity() - bytes.len() < entry.len() {
            bytes.reserve_exact(
                bytes
                    .len()
                    .min(CHUNK_BYTES.saturating_sub(bytes.len()))
                    .max(entry.len()),
            );
        }
        bytes.extend_from_slice(entry);
        self.count += 1;
        self.last_arrival = arrival;
    }

    /// Whether there is a gap between the tail and this position.
    fn ends_before(&self, position: u64) -> bool {
        self.count > 0 && self.tail.first + self.count < position
    }

    fn clear(&mut self, id: QueueId, pins: &mut BTreeSet<(u64, QueueId)>) -> Span {
        if let Some(pin) = self.pin.take() {
            pins.remove(&(pin, id));
        }
        (self.count, self.journaled) = (0, (0, 0));
        std::mem::take(&mut self.tail)
    }

    fn mark_journaled(&mut self, id: QueueId, entry: u64, pins: &mut BTreeSet<(u64, QueueId)>) {
        self.journaled = (self.count, self.tail.bytes.len());
        if self.pin.is_none() && self.count > 0 {
            self.pin = Some(entry);
            pins.insert((entry, id));
        }
    }
}

impl Backlog {
    /// Rebuilds the tails, and admits to each queue the records that arrived after it was stored.
    pub fn recover(
        disk: &mut Disk,
        queues: &mut HashMap<QueueId, (Queue, u64)>,
    ) -> Result<Backlog, StoreError> {
        let mut backlog = Backlog::default();
        for (id, (_, sealed_to)) in queues.iter() {
            backlog.shelves.insert(
                *id,
                Shelf {
                    sealed_to: *sealed_to,
                    ..Shelf::default()
                },
            );
        }
        let mut from = Key::default();
        while let Some((key, spans)) =
            disk.entry_from::<Vec<(QueueId, u64, ByteBuf)>>(Table::Journal, from)?
        {
            from = key.successor();
            backlog.note_entry(key.0, spans.iter().map(|(_, _, bytes)| bytes.len()).sum());
            for (id, first, bytes) in &spans {
                let Some((queue, sealed_to)) = queues.get_mut(id) else {
                    continue;
                };
                let needed_from = queue.floor().max(*sealed_to);
                for (position, entry) in
                    entries(*first, bytes).filter(|(position, _)| *position >= needed_from)
                {
                    let (header, _) = decode(entry)?;
                    // Records that a damaged journal lacks count as waiting, so reading them fails.
                    while queue.next <= position {
                        queue.admit(&header);
                    }
                    if backlog.shelves[id].ends_before(position) {
                        backlog.seal(disk, *id);
                    }
                    backlog
                        .shelves
                        .entry(*id)
                        .or_default()
                        .push(position, header.at, entry);
                }
                backlog.shelves.entry(*id).or_default().mark_journaled(
                    *id,
                    key.0,
                    &mut backlog.pins,
                );
            }
        }
        Ok(backlog)
    }

    fn note_entry(&mut self, number: u64, bytes: usize) {
        self.journal.push_back((number, bytes));
        self.journal_bytes += bytes;
    }

    pub fn append(
        &mut self,
        disk: &mut Disk,
        id: QueueId,
        position: u64,
        header: &Header,
        object: &str,
    ) {
        let mut entry = std::mem::take(&mut self.scratch);
        entry.clear();
        entry.extend([0; LENGTH_BYTES]);
        codec::encode_into(&mut entry, &(header, object));
        let length = (entry.len() - LENGTH_BYTES) as u32;
        entry[..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());

        let mut shelf = self.shelves.entry(id).or_default();
        if shelf.count > 0 && shelf.tail.bytes.len() + entry.len() > CHUNK_BYTES {
            self.seal(disk, id);
            shelf = self.shelves.entry(id).or_default();
        }
        if shelf.journaled.0 == shelf.count {
            self.unjournaled.push(id);
        }
        shelf.push(position, header.at, &entry);
        if entry.len() > CHUNK_BYTES {
            self.seal(disk, id);
        }
        self.scratch = entry;
    }

    fn seal(&mut self, disk: &mut Disk, id: QueueId) {
        let Some(shelf) = self.shelves.get_mut(&id).filter(|shelf| shelf.count > 0) else {
            return;
        };
        shelf.sealed_to = shelf.tail.first + shelf.count;
        let key = Key(id.0, shelf.sealed_to - 1, shelf.last_arrival.0);
        let tail = shelf.clear(id, &mut self.pins);
        disk.put(Table::Chunks, key, &(tail.first, Bytes::new(&tail.bytes)));
        self.sealed.push(id);
    }

    /// Seals up to `most` of the tails that need journal entries up to `upto`. Returns whether
    /// that was all of them, in which case the next commit deletes those entries.
    pub fn seal_journaled(&mut self, disk: &mut Disk, upto: u64, most: usize) -> bool {
        let pinned = self.pins.iter().take_while(|(entry, _)| *entry <= upto);
        let ids: Vec<_> = pinned.take(most).map(|(_, id)| *id).collect();
        ids.iter().for_each(|id| self.seal(disk, *id));
        ids.len() < most
    }

    /// Calls `each` with the records of `wanted` from position `from` on, until it breaks.
    pub fn read(
        &mut self,
        disk: &Disk,
        id: QueueId,
        wanted: &Positions,
        from: u64,
        mut each: impl FnMut(u64, Header, &str) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        let mut ranges = wanted.ranges_from(from);
        let mut range = ranges.next();
        while let Some(start) = range.as_ref().map(|range| range.start) {
            let missing =
                || StoreError::Damaged(format!("record {start} of queue {id} is missing"));
            let span = self
                .span(disk, id, start)?
                .filter(|span| span.first <= start)
                .ok_or_else(missing)?;
            for (position, entry) in entries(span.first, &span.bytes) {
                let Some(current) = &mut range else { break };
                if position == current.start {
                    let (header, object) = decode(entry)?;
                    if each(position, header, object).is_break() {
                        return Ok(());
                    }
                    current.start += 1;
                    if current.is_empty() {
                        range = ranges.next();
                    }
                }
            }
            if range.as_ref().is_some_and(|range| range.start == start) {
                return Err(missing());
            }
        }
        Ok(())
    }

    /// The tail or chunk that should hold a position.
    fn span(
        &mut self,
        disk: &Disk,
        id: QueueId,
        position: u64,
    ) -> Result<Option<&Span>, StoreError> {
        let Some(shelf) = self.shelves.get(&id) else {
            return Ok(None);
        };
        if position >= shelf.sealed_to {
            return Ok(Some(&shelf.tail));
        }
        let holds =
            |(key, span): &(Key, Span)| key.0 == id.0 && (span.first..=key.1).contains(&position);
        if !self.recent.iter().any(holds)
            && let Some((key, (first, bytes))) =
                disk.entry_from::<(u64, ByteBuf)>(Table::Chunks, Key(id.0, position, 0))?
        {
            self.recent.retain(|(earlier, _)| earlier.0 != key.0);
            self.recent.truncate(RECENT_CHUNKS - 1);
            self.recent.push_front((
                key,
                Span {
                    first,
                    bytes: bytes.into_vec(),
                },
            ));
        }
        Ok(self
            .recent
            .iter()
            .find(|recent| holds(recent))
            .map(|(_, span)| span))
    }

    /// Drops the records before `floor`. Returns the position before which chunks hold the rest.
    pub fn release(&mut self, disk: &mut Disk, id: QueueId, floor: u64) -> Result<u64, StoreError> {
        let Some(shelf) = self.shelves.get_mut(&id) else {
            return Ok(0);
        };
        let upto = floor.min(shelf.sealed_to);
        if shelf.released_to < upto {
            let from = Key(id.0, shelf.released_to, 0);
            disk.remove_while(Table::Chunks, from, usize::MAX, |key| {
                key.0 == id.0 && key.1 < floor
            })?;
            shelf.released_to = upto;
        }
        let done = floor.saturating_sub(shelf.tail.first);
        if done >= shelf.count {
            shelf.clear(id, &mut self.pins);
        } else if done > 0 {
            let bytes = entries(0, &shelf.tail.bytes)
                .take(done as usize)
                .map(|(_, entry)| entry.len())
                .sum();
            shelf.tail.bytes.drain(..bytes);
            (shelf.tail.first, shelf.count) = (floor, shelf.count - done);
            shelf.journaled = (
                shelf.journaled.0.saturating_sub(done),
                shelf.journaled.1.saturating_sub(bytes),
            );
        }
        Ok(shelf.sealed_to)
    }

    pub fn forget(&mut self, disk: &mut Disk, id: QueueId) -> Result<(), StoreError> {
        self.release(disk, id, u64::MAX)?;
        self.shelves.remove(&id);
        Ok(())
    }

    /// Seals the tails that keep the journal too long. Returns every queue that has sealed a chunk:
    /// the journal no longer has those records, so the queue must be stored in the same commit.
    pub fn take_sealed(&mut self, disk: &mut Disk) -> Vec<QueueId> {
        while self.journal_bytes > JOURNAL_BYTES || self.journal.len() > JOURNAL_ENTRIES {
            let Some(&(_, id)) = self.pins.first() else {
                break;
            };
            self.seal(disk, id);
            self.trim_journal(disk);
        }
        std::mem::take(&mut self.sealed)
    }

    fn trim_journal(&mut self, disk: &mut Disk) {
        let needed = self.pins.first().map_or(u64::MAX, |(entry, _)| *entry);
        while let Some((number, bytes)) = self.journal.pop_front_if(|(number, _)| *number < needed)
        {
            disk.remove(Table::Journal, Key::one(number));
            self.journal_bytes -= bytes;
        }
    }

    /// Stages the journal entry of this commit.
    pub fn stage(&mut self, disk: &mut Disk) {
        self.trim_journal(disk);
        let mut ids = std::mem::take(&mut self.unjournaled);
        ids.sort_unstable();
        ids.dedup();
        ids.retain(|id| {
            self.shelves
                .get(id)
                .is_some_and(|shelf| shelf.journaled.0 < shelf.count)
        });
        if ids.is_empty() {
            return;
        }
        let fresh = |id: &QueueId| {
            let Shelf {
                tail, journaled, ..
            } = &self.shelves[id];
            (
                *id,
                tail.first + journaled.0,
                Bytes::new(&tail.bytes[journaled.1..]),
            )
        };
        let spans: Vec<_> = ids.iter().map(fresh).collect();
        let number = disk.commits + 1;
        disk.put(Table::Journal, Key::one(number), &spans);
        self.note_entry(number, spans.iter().map(|(_, _, bytes)| bytes.len()).sum());
        for id in ids {
            if let Some(shelf) = self.shelves.get_mut(&id) {
                shelf.mark_journaled(id, number, &mut self.pins);
            }
        }
    }
}
