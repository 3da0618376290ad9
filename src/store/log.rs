//! A numbered list on disk that grows at the back and is trimmed at the front.
//!
//! A sled key costs far more than its bytes, so entries share pages. A page's key is the number of
//! its first entry. The last page stays even when it is empty, to mark where the numbers go on.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::disk::{Disk, Key, Table};
use super::{StoreError, codec};

/// The last page is written again whenever it grows, so it is kept small.
const PAGE_BYTES: usize = 2048;

pub(super) struct Log<T> {
    table: Table,
    first: u64,
    next: u64,
    last_page: u64,
    last_page_bytes: usize,
    /// The last page, and the others that have been read since the last commit.
    pages: BTreeMap<u64, Page<T>>,
}

struct Page<T> {
    entries: Vec<T>,
    changed: bool,
}

impl<T: Serialize + DeserializeOwned> Log<T> {
    pub fn open(disk: &Disk, table: Table) -> Result<Log<T>, StoreError> {
        let first = disk.key_from(table, Key::default())?.unwrap_or_default().0;
        let last_page = disk
            .key_upto(table, Key::one(u64::MAX))?
            .unwrap_or_default();
        let entries: Vec<T> = disk.get(table, last_page)?.unwrap_or_default();
        Ok(Log {
            table,
            first,
            next: last_page.0 + entries.len() as u64,
            last_page: last_page.0,
            last_page_bytes: codec::encoded_bytes(&entries),
            pages: BTreeMap::from([(
                last_page.0,
                Page {
                    entries,
                    changed: false,
                },
            )]),
        })
    }

    pub fn first(&self) -> u64 {
        self.first
    }

    pub fn next(&self) -> u64 {
        self.next
    }

    pub fn push(&mut self, entry: T) -> u64 {
        let bytes = codec::encoded_bytes(&entry);
        if self.last_page_bytes + bytes > PAGE_BYTES {
            self.skip(0);
        }
        self.last_page_bytes += bytes;
        let page = self
            .pages
            .get_mut(&self.last_page)
            .expect("the last page is always held");
        page.entries.push(entry);
        page.changed = true;
        self.next += 1;
        self.next - 1
    }

    /// Starts a new page, leaving `numbers` unused.
    pub fn skip(&mut self, numbers: u64) {
        self.next += numbers;
        (self.last_page, self.last_page_bytes) = (self.next, 0);
        self.pages.insert(
            self.next,
            Page {
                entries: Vec::new(),
                changed: true,
            },
        );
    }

    /// Holds the last page that starts at or before `number`, and returns its key.
    fn hold(&mut self, disk: &Disk, number: u64) -> Result<Option<u64>, StoreError> {
        let held = self.pages.range(..=number).next_back();
        if let Some((&key, _)) =
            held.filter(|(key, page)| number - **key < page.entries.len() as u64)
        {
            return Ok(Some(key));
        }
        let stored = disk
            .key_upto(self.table, Key::one(number))?
            .map(|key| key.0);
        let Some(key) = stored.max(held.map(|(key, _)| *key)) else {
            return Ok(None);
        };
        self.load(disk, key)?;
        Ok(Some(key))
    }

    fn load(&mut self, disk: &Disk, key: u64) -> Result<&mut Page<T>, StoreError> {
        use std::collections::btree_map::Entry;
        Ok(match self.pages.entry(key) {
            Entry::Occupied(held) => held.into_mut(),
            Entry::Vacant(free) => free.insert(Page {
                entries: disk.get(self.table, Key::one(key))?.unwrap_or_default(),
                changed: false,
            }),
        })
    }

    pub fn get(&mut self, disk: &Disk, number: u64) -> Result<Option<&T>, StoreError> {
        let Some(key) = self.hold(disk, number)? else {
            return Ok(None);
        };
        Ok(self.pages[&key].entries.get((number - key) as usize))
    }

    pub fn get_mut(&mut self, disk: &Disk, number: u64) -> Result<Option<&mut T>, StoreError> {
        let Some(key) = self.hold(disk, number)? else {
            return Ok(None);
        };
        let page = self.load(disk, key)?;
        page.changed = true;
        Ok(page.entries.get_mut((number - key) as usize))
    }

    /// The first entry at or after `number`.
    pub fn at_or_after(
        &mut self,
        disk: &Disk,
        number: u64,
    ) -> Result<Option<(u64, &T)>, StoreError> {
        let mut number = number.max(self.first);
        while number < self.next && self.get(disk, number)?.is_none() {
            let stored = disk
                .key_from(self.table, Key::one(number + 1))?
                .map(|key| key.0);
            let held = self.pages.range(number + 1..).next().map(|(key, _)| *key);
            number = stored.into_iter().chain(held).min().unwrap_or(self.next);
        }
        Ok(Some(number).zip(self.get(disk, number)?))
    }

    /// The last entry before `number`.
    pub fn before(
        &mut self,
        disk: &Disk,
        mut number: u64,
    ) -> Result<Option<(u64, &T)>, StoreError> {
        while number > self.first
            && let Some(key) = self.hold(disk, number - 1)?
        {
            let entries = (self.pages[&key].entries.len() as u64).min(number - key);
            if entries > 0 {
                return Ok(Some((
                    key + entries - 1,
                    &self.pages[&key].entries[entries as usize - 1],
                )));
            }
            number = key;
        }
        Ok(None)
    }

    /// Takes up to `most` entries off the front, while they are `expired`.
    pub fn trim(
        &mut self,
        disk: &mut Disk,
        most: usize,
        expired: impl Fn(&T) -> bool,
    ) -> Result<Vec<(u64, T)>, StoreError> {
        let mut taken = Vec::new();
        while taken.len() < most && self.first < self.next {
            let key = self.first;
            let page = self.load(disk, key)?;
            let count = page
                .entries
                .iter()
                .take(most - taken.len())
                .take_while(|entry| expired(entry))
                .count();
            if count == 0 && !page.entries.is_empty() {
                break;
            }
            let mut entries = self
                .pages
                .remove(&key)
                .map(|page| page.entries)
                .unwrap_or_default();
            taken.extend((key..).zip(entries.drain(..count)));
            disk.remove(self.table, Key::one(key));
            self.first = key + count as u64;
            if key == self.last_page {
                self.last_page = self.first;
            } else if entries.is_empty() {
                let stored = disk
                    .key_from(self.table, Key::one(self.first))?
                    .map(|key| key.0);
                self.first = stored
                    .into_iter()
                    .chain(self.pages.keys().copied().find(|held| *held >= self.first))
                    .min()
                    .unwrap_or(self.next);
                continue;
            }
            self.pages.insert(
                self.first,
                Page {
                    entries,
                    changed: true,
                },
            );
        }
        Ok(taken)
    }

    pub fn stage(&mut self, disk: &mut Disk) {
        self.pages.retain(|key, page| {
            if std::mem::take(&mut page.changed) {
                disk.put(self.table, Key::one(*key), &page.entries);
            }
            *key == self.last_page
        });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::store::Directory;

    #[test]
    fn it_agrees_with_a_plain_map_through_gaps_trims_and_reopening() {
        let dir = tempfile::tempdir().unwrap();
        let mut disk =
            Disk::open(Arc::new(Directory::create(dir.path(), "a test").unwrap())).unwrap();
        let mut log = Log::<String>::open(&disk, Table::Feed).unwrap();
        let mut model = BTreeMap::new();
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..4000 {
            let near = rng.u64(log.first().saturating_sub(2)..log.next() + 2);
            match rng.u8(..40) {
                0 => log.skip(rng.u64(..5)),
                1 => {
                    log.stage(&mut disk);
                    disk.commit().unwrap();
                    let next = log.next();
                    log = Log::open(&disk, Table::Feed).unwrap();
                    assert_eq!(log.next(), next);
                }
                2 => {
                    for entry in log.trim(&mut disk, rng.usize(..50), |_| true).unwrap() {
                        assert_eq!(model.pop_first(), Some(entry));
                    }
                }
                3..8 => {
                    log.get_mut(&disk, near)
                        .unwrap()
                        .into_iter()
                        .for_each(|text| text.push('!'));
                    model
                        .entry(near)
                        .and_modify(|text: &mut String| text.push('!'));
                }
                _ => {
                    let text = "x".repeat(if rng.u8(..50) == 0 {
                        70_000
                    } else {
                        rng.usize(..600)
                    });
                    model.insert(log.push(text.clone()), text);
                }
            }
            let numbered = |(number, text): (&u64, _)| (*number, text);
            assert_eq!(
                log.at_or_after(&disk, near).unwrap(),
                model.range(near..).next().map(numbered)
            );
            assert_eq!(
                log.before(&disk, near).unwrap(),
                model.range(..near).next_back().map(numbered)
            );
        }
    }
}
