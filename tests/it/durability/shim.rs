//! Runs a daemon over `preload.rs`, which injects faults that the product has no switch for.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use fastrand::Rng;

use crate::support::*;

/// What a disk writes whole or not at all.
const SECTOR: u64 = 512;

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/durability/preload.rs");
    // Another run of the tests may be using the library, so it is replaced in one step.
    let fresh = tempfile::tempdir_in(dir).unwrap();
    let built = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["--edition=2024", "--crate-type=cdylib", "--out-dir"])
        .args([fresh.path(), &source])
        .status();
    assert!(built.unwrap().success());
    fs::rename(fresh.path().join("libpreload.so"), dir.join("preload.so")).unwrap();
    dir.join("preload.so")
});

pub fn shimmed(profile: Profile) -> Daemon {
    let daemon = Daemon::new(profile).env("LD_PRELOAD", LIBRARY.to_str().unwrap());
    let dir = daemon.path("shim");
    fs::create_dir(&dir).unwrap();
    daemon.env("SHIM_DIR", dir.to_str().unwrap())
}

/// Each write since the last sync: its offset and what it overwrote. The last may be cut short.
fn overwritten(mut notes: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    std::iter::from_fn(move || {
        let (offset, rest) = notes.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let old;
        (old, notes) = rest.split_at_checked(u64::from_le_bytes(*length) as usize)?;
        Some((u64::from_le_bytes(*offset), old))
    })
}

/// Undoes all, most or some of the sectors that a killed daemon wrote and did not sync.
pub fn cut_power(daemon: &Daemon, rng: &mut Rng) {
    let chance = [1.0, 0.9, 0.3][rng.usize(..3)];
    for entry in fs::read_dir(daemon.path("shim")).unwrap() {
        let entry = entry.unwrap();
        let db = daemon.path("data").join(entry.file_name()).join("db");
        let Ok(db) = OpenOptions::new().write(true).open(db) else {
            continue;
        };
        let notes = fs::read(entry.path()).unwrap();
        fs::remove_file(entry.path()).unwrap();
        let mut lost = BTreeMap::new();
        let writes: Vec<_> = overwritten(&notes).collect();
        for (mut offset, mut old) in writes.into_iter().rev() {
            while !old.is_empty() {
                let part;
                (part, old) = old.split_at(old.len().min((SECTOR - offset % SECTOR) as usize));
                if *lost.entry(offset / SECTOR).or_insert(rng.f64() < chance) {
                    db.write_all_at(part, offset).unwrap();
                }
                offset += part.len() as u64;
            }
        }
    }
}
