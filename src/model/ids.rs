//! Identifiers. Each counter starts at a random number, so ids do not repeat across directories.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
#[error("not an id that batchd gave out")]
pub struct BadId;

fn parse_hex(text: &str, digits: usize) -> Result<u64, BadId> {
    let lower_hex = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    if text.len() != digits || !text.bytes().all(lower_hex) {
        return Err(BadId);
    }
    u64::from_str_radix(text, 16).map_err(|_| BadId)
}

macro_rules! numbered_id {
    ($name:ident, $prefix:literal) => {
        #[derive(
            Clone,
            Copy,
            Debug,
            Default,
            PartialEq,
            Eq,
            PartialOrd,
            Ord,
            Hash,
            Serialize,
            Deserialize,
        )]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, concat!($prefix, "{:016x}"), self.0)
            }
        }

        impl FromStr for $name {
            type Err = BadId;
            fn from_str(text: &str) -> Result<Self, BadId> {
                parse_hex(text.strip_prefix($prefix).ok_or(BadId)?, 16).map(Self)
            }
        }
    };
}

numbered_id!(QueueId, "q_");
numbered_id!(BatchId, "b_");
numbered_id!(ExecutionId, "e_");
numbered_id!(JobId, "j_");

/// A record is named by where it stands, so finding it needs no index.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct RecordId {
    pub queue: QueueId,
    pub position: u64,
}

impl RecordId {
    /// Every id has this length, so a request can be measured before its ids are known.
    pub const TEXT_BYTES: usize = 30;

    pub fn text(self) -> [u8; Self::TEXT_BYTES] {
        let mut text = [b'_'; Self::TEXT_BYTES];
        text[0] = b'r';
        let mut rest = u128::from(self.queue.0) << 48 | u128::from(self.position);
        for digit in text[2..].iter_mut().rev() {
            *digit = b"0123456789abcdef"[(rest & 15) as usize];
            rest >>= 4;
        }
        text
    }
}

impl fmt::Display for RecordId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(str::from_utf8(&self.text()).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for RecordId {
    type Err = BadId;
    fn from_str(text: &str) -> Result<Self, BadId> {
        let digits = text.strip_prefix("r_").ok_or(BadId)?;
        let (queue, position) = digits.split_at_checked(16).ok_or(BadId)?;
        Ok(RecordId {
            queue: QueueId(parse_hex(queue, 16)?),
            position: parse_hex(position, 12)?,
        })
    }
}

/// A task id as the store's table of names numbers it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskNo(pub u32);

/// The store's table of names: task ids and copies of flows, by number.
#[derive(Clone, Debug, Default)]
pub struct Names(pub Arc<[Arc<str>]>);

impl Names {
    pub fn get(&self, number: u32) -> &str {
        self.0.get(number as usize).map_or("", |name| name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_reads_back_and_has_one_spelling() {
        let id = RecordId {
            queue: QueueId(0xabc << 50),
            position: 77,
        };
        assert_eq!(id.to_string().parse::<RecordId>().unwrap(), id);
        assert!(
            id.to_string()
                .replace('a', "A")
                .parse::<RecordId>()
                .is_err()
        );
        assert!("r_ééééééééééééé".parse::<RecordId>().is_err());
        assert!(JobId(5).to_string().parse::<BatchId>().is_err());
    }
}
