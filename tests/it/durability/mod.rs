//! The real binary through kills, power cuts, full disks and damage.
//!
//! `BATCHD_ROUNDS=n` sets how many kills, cuts or flipped bits each test tries.

mod backup;
mod callers;
mod damage;
mod disk;
#[cfg(target_os = "linux")]
mod faults;
mod kills;
#[cfg(target_os = "linux")]
mod shim;

fn rounds() -> u64 {
    crate::setting::setting("BATCHD_ROUNDS").unwrap_or(10)
}
