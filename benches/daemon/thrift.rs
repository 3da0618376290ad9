//! Calls made, against the fewest that could have carried the same records.

use std::time::Duration;

use crate::daemon::Daemon;
use crate::load::Load;
use crate::records::Pool;
use crate::{Options, heading};

/// Each group's records in full batches.
fn fewest(pool: &Pool, records: usize, batch: usize) -> usize {
    let mut groups = std::collections::HashMap::<_, usize>::new();
    (0..records).for_each(|number| {
        *groups
            .entry(pool.lines(number, 1).split('"').nth(3))
            .or_default() += 1
    });
    groups.values().map(|records| records.div_ceil(batch)).sum()
}

pub fn run(options: &Options) {
    heading(&["Work", "Records", "Calls made", "Fewest possible"]);
    let pool = Pool::new(4);
    for (name, load, batch, gap) in [
        (
            "A burst into 4 groups, batches of 1,000, a 100 ms interval",
            Load::bulk(&pool, "/v1/tasks/plain/records", 100_000),
            1000,
            Duration::ZERO,
        ),
        (
            "450 records/s into 4 groups, batches of 100, a 100 ms interval, 5 calls/s",
            Load {
                connections: 1,
                ..Load::single(&pool, "/v1/tasks/rationed/records", 9000)
            },
            100,
            Duration::from_secs(1) / 450,
        ),
    ] {
        let (daemon, began) = (Daemon::start(options, &[]), std::time::Instant::now());
        load.run_watching(
            daemon.port,
            |number| std::thread::sleep((gap * number as u32).saturating_sub(began.elapsed())),
            |_| {},
        );
        daemon.vendor.wait_for(load.records);
        println!(
            "| {name} | {} | {} | {} |",
            indicatif::HumanCount(load.records as u64),
            daemon.vendor.calls(),
            fewest(&pool, load.records, batch)
        );
    }
}
