//! Idempotency keys. They are stored in arrival order and found through an index in memory,
//! because random keys in sled cost more than all the rest of a record's life.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::StoreError;
use super::disk::{Disk, Key, Table};
use super::log::Log;
use crate::model::{ExecutionId, RecordId, Timestamp};

/// Hashes of a key and of the request that it came with.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct IdempotencyKey {
    pub key: [u8; 12],
    pub request: [u8; 12],
}

/// What a request made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Accepted {
    Records(Vec<RecordId>),
    Executions(Vec<ExecutionId>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Remembered {
    pub key: IdempotencyKey,
    pub at: Timestamp,
    pub accepted: Accepted,
}

pub(super) struct Keys {
    log: Log<Remembered>,
    /// The low half of each key's number in the log.
    index: HashMap<[u8; 12], u32>,
}

impl Keys {
    pub fn open(disk: &Disk) -> Result<Keys, StoreError> {
        let log = Log::open(disk, Table::Keys)?;
        let mut index = HashMap::default();
        index.reserve((log.next() - log.first()) as usize);
        disk.scan(Table::Keys, |Key(first, ..), page: Vec<Remembered>| {
            index.extend(
                page.iter()
                    .zip(first..)
                    .map(|(entry, number)| (entry.key.key, number as u32)),
            );
        })?;
        Ok(Keys { log, index })
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn recall(
        &mut self,
        disk: &Disk,
        key: &IdempotencyKey,
    ) -> Result<Option<Remembered>, StoreError> {
        let Some(low) = self.index.get(&key.key) else {
            return Ok(None);
        };
        let first = self.log.first();
        Ok(self
            .log
            .get(disk, first + u64::from(low.wrapping_sub(first as u32)))?
            .cloned())
    }

    pub fn remember(&mut self, entry: Remembered) {
        self.index
            .insert(entry.key.key, self.log.push(entry) as u32);
    }

    /// Returns how many were forgotten.
    pub fn forget_until(
        &mut self,
        disk: &mut Disk,
        until: Timestamp,
        most: usize,
    ) -> Result<usize, StoreError> {
        let expired = self.log.trim(disk, most, |entry| entry.at <= until)?;
        for (_, entry) in &expired {
            self.index.remove(&entry.key.key);
        }
        Ok(expired.len())
    }

    pub fn stage(&mut self, disk: &mut Disk) {
        self.log.stage(disk);
    }
}
