//! Values as bytes: bincode inside, compression and a checksum outside.

use bincode::Options;
use serde::{Deserialize, Serialize};

use super::StoreError;

/// sled writes a leaf of 16 values to a blob file once it passes 2 MiB, and never syncs blob
/// files. So no value in a table is longer than this; a longer one is kept in parts.
pub(super) const PART_BYTES: usize = 32 << 10;
/// Shorter values do not shrink enough to be worth it.
const COMPRESS_FROM: usize = 512;
/// Checksum, number of further parts, and whether the rest is compressed.
const HEAD_BYTES: usize = 9;

pub(super) fn encode_into<T: Serialize + ?Sized>(out: &mut Vec<u8>, value: &T) {
    bincode::options()
        .serialize_into(out, value)
        .expect("stored types always encode");
}

pub(super) fn encoded_bytes<T: Serialize>(value: &T) -> usize {
    bincode::options()
        .serialized_size(value)
        .expect("stored types always encode") as usize
}

pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, StoreError> {
    let undecodable = |error| StoreError::Damaged(format!("a value does not decode ({error})"));
    bincode::options().deserialize(bytes).map_err(undecodable)
}

fn checksum(key: &[u8], rest: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(rest);
    hasher.finalize().to_le_bytes()
}

/// The checksum covers the key too, so a value under the wrong key is noticed.
pub(super) fn seal(key: &[u8], further_parts: u32, part: &[u8]) -> Vec<u8> {
    let compress = part.len() >= COMPRESS_FROM;
    let mut sealed = Vec::with_capacity(HEAD_BYTES + part.len());
    sealed.extend([0; 4]);
    sealed.extend(further_parts.to_le_bytes());
    sealed.push(u8::from(compress));
    if compress {
        sealed.extend_from_slice(&lz4_flex::block::compress_prepend_size(part));
    } else {
        sealed.extend_from_slice(part);
    }
    let checksum = checksum(key, &sealed[4..]);
    sealed[..4].copy_from_slice(&checksum);
    sealed
}

pub(super) fn is_intact(key: &[u8], sealed: &[u8]) -> bool {
    sealed.len() >= HEAD_BYTES && sealed[..4] == checksum(key, &sealed[4..])
}

pub(super) fn stated_checksum(sealed: &[u8]) -> u32 {
    (sealed.first_chunk()).map_or(0, |checksum| u32::from_le_bytes(*checksum))
}

pub(super) fn further_parts(sealed: &[u8]) -> u32 {
    sealed
        .get(4..)
        .and_then(|rest| rest.first_chunk())
        .map_or(0, |count| u32::from_le_bytes(*count))
}

pub(super) fn unseal(key: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
    match is_intact(key, sealed).then(|| sealed.split_at(HEAD_BYTES))? {
        ([.., 0], part) => Some(part.to_vec()),
        (_, part) => lz4_flex::block::decompress_size_prepended(part).ok(),
    }
}
