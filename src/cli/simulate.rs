//! `batchd simulate`.

use std::net::SocketAddr;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

use super::{Outcome, output};
use crate::simulator::five9::{Five9, Options};

#[derive(clap::Args)]
pub struct Simulate {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1:9000", value_name = "IP:PORT")]
    listen: SocketAddr,
    #[command(flatten)]
    options: Options,
}

pub async fn run(Simulate { listen, options }: Simulate) -> Outcome {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let listener = tokio::net::TcpListener::bind(listen)
        .await
        .with_context(|| {
            format!("cannot listen on {listen}; choose another address with --listen")
        })?;
    say!(
        "Simulating Five9 at http://{} for user `{}`. Ctrl-C stops it and prints what it saw.",
        listener.local_addr()?,
        options.username
    );
    let five9 = Five9::start(listener, options);
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    let tally = five9.tally();
    let mut rows = vec![
        cells!["uploads", tally.upload_calls],
        cells!["polls", tally.poll_calls],
        cells!["rows received", tally.rows_received],
        cells!["calls over quota", tally.quota_refusals],
        cells!["calls while busy", tally.concurrency_refusals],
        cells!["calls with wrong credentials", tally.credential_refusals],
    ];
    rows.extend(
        tally
            .accepted
            .iter()
            .map(|(list, keys)| cells![format!("added to {list}"), keys.len()]),
    );
    rows.extend(
        tally
            .refused
            .iter()
            .map(|(kind, count)| cells![format!("refused as {kind}"), count]),
    );
    output::table(&[], rows);
    Ok(true)
}
