//! `batchd jobs`, and what the other commands need for a job: following it and writing its results.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::Outcome;
use super::output::{self, count};
use super::reach::Reach;
use crate::api::jobs::JobList;
use crate::batcher::views::JobView;
use crate::client::Client;
use crate::model::word;

#[derive(clap::Args)]
pub struct Jobs {
    /// At most this many, newest first
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    #[command(flatten)]
    reach: Reach,
}

pub async fn run(Jobs { limit, reach }: Jobs) -> Outcome {
    output::reply(
        &reach
            .read(&["jobs"], |request| request.query(&[("limit", limit)]))
            .await?,
        reach.json,
        |list: &JobList| {
            let rows = list.jobs.iter().map(|it| {
                cells![
                    it.id,
                    it.created_at,
                    it.target,
                    it.file_name,
                    word(it.status),
                    it.rows,
                    it.pending,
                    it.delivered,
                    it.failed,
                    it.unknown
                ]
            });
            output::listing(
                "jobs",
                &[
                    "JOB",
                    "CREATED",
                    "TARGET",
                    "FILE",
                    "STATUS",
                    "ROWS",
                    "PENDING",
                    "DELIVERED",
                    "FAILED",
                    "UNKNOWN",
                ],
                rows,
            );
        },
    )?;
    Ok(true)
}

pub fn print(job: &JobView) {
    let some = |number: u64| (number > 0).then(|| number.to_string());
    output::fields([
        ("job", Some(format!("{} ({})", job.id, word(job.status)))),
        (
            "load",
            Some(format!(
                "{} of {} through {}",
                count(job.rows, "row"),
                job.file_name,
                job.target
            )),
        ),
        (
            if job.is_flow {
                "completed"
            } else {
                "delivered"
            },
            Some(job.delivered.to_string()),
        ),
        ("of these after a failed step", some(job.with_failed_step)),
        ("failed", Some(job.failed.to_string())),
        ("unknown", some(job.unknown)),
        ("of these cancelled", some(job.cancelled)),
        ("skipped as sent before", some(job.skipped)),
        ("pending", some(job.pending)),
        ("never stored", some(job.rows - job.stored)),
        ("waiting because", job.reason.clone()),
    ]);
}

/// Shows a job's progress until it ends, through restarts of the daemon.
pub async fn follow(reach: &Reach, client: &mut Client, mut job: JobView) -> Result<JobView> {
    let bar = output::progress(job.rows);
    while job.finished_at.is_none() {
        bar.set_position(job.stored - job.pending);
        bar.set_message(output::printable(&job.reason.unwrap_or_default(), false));
        let id = job.id;
        let next = reach.persist(client, async |client| {
            Ok(client
                .json(client.get(&["jobs", &id]).query(&[("wait", "500ms")]))
                .await?)
        });
        job = next.await.with_context(|| {
            format!(
                "job {id} goes on whenever the daemon runs, and the same command attaches to it"
            )
        })?;
    }
    bar.finish_and_clear();
    Ok(job)
}

/// A file beside `out`, so that `out` appears whole or not at all.
pub fn draft_of(out: &Path) -> Result<NamedTempFile> {
    anyhow::ensure!(
        !out.is_dir(),
        "{} is a directory; give --out the name of a file",
        out.display()
    );
    anyhow::ensure!(
        !out.extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("xlsx") || end.eq_ignore_ascii_case("xls")),
        "--out writes CSV, which Excel does not open as {}; end the name in .csv",
        out.display()
    );
    let dir = out
        .parent()
        .filter(|dir| !dir.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    NamedTempFile::new_in(dir)
        .with_context(|| format!("cannot write {}; choose another --out", out.display()))
}

pub async fn write_results(client: &Client, id: &str, out: &Path) -> Result<()> {
    let mut draft = draft_of(out)?;
    let mut response = client.send(client.get(&["jobs", id, "results"])).await?;
    while let Some(part) = response
        .chunk()
        .await
        .map_err(|error| client.no_answer(error))?
    {
        draft
            .write_all(&part)
            .with_context(|| format!("cannot write {}", out.display()))?;
    }
    draft
        .persist(out)
        .with_context(|| format!("cannot write {}", out.display()))?;
    Ok(())
}
