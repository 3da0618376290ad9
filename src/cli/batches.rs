//! `batchd batches`.

use super::reach::Reach;
use super::{Outcome, output};
use crate::api::inspect::BatchPage;
use crate::model::word;

#[derive(clap::Args)]
pub struct Batches {
    /// At most this many, newest first
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    /// Only those older than this batch
    #[arg(long, value_name = "ID")]
    after: Option<String>,
    #[command(flatten)]
    reach: Reach,
}

pub async fn run(
    Batches {
        limit,
        after,
        reach,
    }: Batches,
) -> Outcome {
    let json = reach
        .read(&["batches"], |request| {
            request.query(&[("limit", Some(limit.to_string())), ("after", after)])
        })
        .await?;
    output::reply(&json, reach.json, |page: &BatchPage| {
        let rows = page.batches.iter().map(|it| {
            cells![
                it.id,
                it.sent_at,
                it.connection_id,
                it.group,
                word(it.trigger),
                it.records,
                word(it.state),
                it.delivered,
                it.failed,
                it.unknown,
                it.fault.as_deref().unwrap_or_default()
            ]
        });
        output::listing(
            "batches",
            &[
                "BATCH",
                "SENT",
                "CONNECTION",
                "GROUP",
                "TRIGGER",
                "RECORDS",
                "STATE",
                "DELIVERED",
                "FAILED",
                "UNKNOWN",
                "LAST FAULT",
            ],
            rows,
        );
    })?;
    Ok(true)
}
