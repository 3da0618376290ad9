//! A lone caller's acknowledgement, and the time from a batch's last record to its results.

use std::cell::Cell;
use std::io::Write;
use std::time::Instant;

use crate::daemon::Daemon;
use crate::load::{Latencies, Load};
use crate::process::free_port;
use crate::records::Pool;
use crate::{Options, heading, peers};

fn row(name: &str, times: &Latencies) {
    println!(
        "| {name} | {:.3} | {:.3} |",
        times.millis(0.5),
        times.millis(0.99)
    );
}

pub fn run(options: &Options) {
    let (pool, dir, port) = (Pool::new(1), options.scratch(), free_port());
    let lone = Load {
        connections: 1,
        ..Load::single(&pool, "/v1/tasks/plain/records", options.scaled(3000))
    };
    rustix::fs::sync();
    heading(&["Time", "p50 ms", "p99 ms"]);

    let mut file =
        std::fs::File::create(dir.path().join("raw")).expect("the scratch directory is writable");
    let sync = |number| {
        let began = Instant::now();
        file.write_all(pool.lines(number, 1).as_bytes())
            .and_then(|()| file.sync_data())
            .expect("as above");
        began.elapsed()
    };
    row(
        "A raw write and `fdatasync`",
        &Latencies::new((0..lone.records).map(sync).collect()),
    );
    let nginx = peers::yardstick(&options.nginx, dir.path(), port);
    row("The yardstick's round trip", &lone.run(port));
    drop(nginx);
    let daemon = Daemon::start(options, &[]);
    row("A lone caller's acknowledgement", &lone.run(daemon.port));

    // A hundred callers fill each batch and all wait. The vendor's own round trip is included.
    let waiting = Load {
        connections: 100,
        ..Load::single(
            &pool,
            "/v1/tasks/hundred/records?wait=30s",
            options.scaled(500) * 100,
        )
    };
    let (last_sent, mut times) = (Cell::new([Instant::now(); 2]), Vec::new());
    let sending = |number: usize| {
        let mut sent = last_sent.get();
        sent[number / 100 % 2] = Instant::now();
        last_sent.set(sent);
    };
    waiting.run_watching(daemon.port, sending, |_| {
        times.push(last_sent.get()[times.len() / 100 % 2].elapsed())
    });
    row(
        "From a batch's last record to each of its 100 callers' results",
        &Latencies::new(times),
    );
}
