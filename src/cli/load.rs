//! `batchd load`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::output::{self, count, span};
use super::reach::Reach;
use super::submit::Vars;
use super::{Outcome, jobs, status};
use crate::api::{self, jobs::LoadQuery};
use crate::batcher::views::JobStatus;
use crate::daemon::{Loaded, Plan};
use crate::import;

/// Bad rows and groups that are shown to people.
const SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Load {
    #[arg(value_name = "TASK_OR_FLOW")]
    target: String,
    /// The file, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    vars: Vars,
    /// Write every row, with its status and reason, to this CSV file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Report bad rows, rows per group, calls and time; send nothing
    #[arg(long)]
    dry_run: bool,
    /// Send the rows again even if this file has been loaded before
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    options: import::Options,
    #[command(flatten)]
    reach: Reach,
}

fn print_problems(plan: &Plan, shown: usize, print: fn(&str)) {
    plan.problems
        .iter()
        .take(shown)
        .for_each(|problem| print(&format!("line {}: {}", problem.line, problem.message)));
    if let more @ 1.. = plan.bad_rows - plan.problems.len().min(shown) as u64 {
        print(&format!("and {} more", count(more, "bad row")));
    }
}

fn print_plan(plan: &Plan) {
    say!(
        "{}: {} can be sent, {} cannot. Nothing was sent.",
        count(plan.rows, "row"),
        plan.rows - plan.bad_rows - plan.skipped_rows,
        plan.bad_rows
    );
    if plan.skipped_rows > 0 {
        say!(
            "{} would be skipped, as sent by an earlier load.",
            count(plan.skipped_rows, "row")
        );
    }
    print_problems(plan, usize::MAX, output::line);
    say!("");
    output::table(
        &["GROUP", "ROWS", "CALLS"],
        plan.groups
            .iter()
            .take(SHOWN)
            .map(|group| cells![group.group, group.rows, group.calls]),
    );
    if plan.group_count > SHOWN as u64 {
        say!(
            "and {} more",
            count(plan.group_count - SHOWN as u64, "group")
        );
    }
    say!("");
    let time = match plan.quota_wait_seconds {
        0.0 => format!(
            "the vendor's own time for {}; no wait for quota",
            count(plan.calls, "call")
        ),
        wait => format!(
            "about {} waiting for quota, plus the vendor's own time",
            span(wait)
        ),
    };
    output::fields([
        ("calls needed", Some(plan.calls.to_string())),
        (
            "quota left",
            Some(if plan.quota.is_empty() {
                "no limit is set".into()
            } else {
                status::quota(&plan.quota)
            }),
        ),
        ("should take", Some(time)),
        (
            "loaded before",
            plan.earlier_job
                .as_ref()
                .map(|job| format!("as {job}; without --again, nothing is sent twice")),
        ),
    ]);
}

/// A pipe cannot be read twice, as a repeated upload needs, so it is kept in a file.
fn spool(file: &Path) -> Result<Option<NamedTempFile>> {
    let unreadable = || format!("cannot read {}", file.display());
    let mut source: Box<dyn std::io::Read> = match file.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ if file.metadata().with_context(unreadable)?.is_file() => return Ok(None),
        _ => Box::new(std::fs::File::open(file).with_context(unreadable)?),
    };
    let mut spooled = NamedTempFile::new()?;
    std::io::copy(&mut source, &mut spooled).with_context(unreadable)?;
    Ok(Some(spooled))
}

pub async fn run(
    Load {
        target,
        file,
        vars,
        out,
        dry_run,
        again,
        options,
        reach,
    }: Load,
) -> Outcome {
    if let Some(out) = &out {
        ensure!(
            out.canonicalize()
                .ok()
                .is_none_or(|out| file.canonicalize().ok() != Some(out)),
            "--out would overwrite the file that is being loaded; choose another name"
        );
        jobs::draft_of(out)?;
    }
    let mut client = reach.running().await?;
    client
        .send(client.get(&["jobs"]).query(&[("limit", 1)]))
        .await?;
    let spooled = spool(&file)?;
    let name = file
        .file_name()
        .map(|name| name.to_string_lossy().into_owned())
        .filter(|name| name != "-");
    let import::Options {
        format,
        encoding,
        delimiter,
        sheet,
    } = options;
    let query = LoadQuery {
        target,
        name: Some(name.unwrap_or("standard input".into())),
        dry_run,
        again,
        format,
        encoding,
        delimiter,
        sheet,
    };
    let key = api::new_token()?;
    let json = reach
        .persist(&mut client, async |client| {
            let path = spooled.as_ref().map_or(&*file, NamedTempFile::path);
            let content = tokio::fs::File::open(path)
                .await
                .with_context(|| format!("cannot read {}", path.display()))?;
            let request = client
                .post(&["jobs"])
                .query(&query)
                .query(&vars.query())
                .header("idempotency-key", &key);
            let request = request.header("content-length", content.metadata().await?.len());
            Ok(client
                .text(request.body(reqwest::Body::wrap_stream(
                    tokio_util::io::ReaderStream::with_capacity(content, 256 << 10),
                )))
                .await?)
        })
        .await?;
    drop(spooled);

    let Loaded { job, resumed, plan } = crate::client::decode(&json)?;
    let Some(job) = job else {
        output::reply(&json, reach.json, |_: &Loaded| print_plan(&plan))?;
        return Ok(plan.bad_rows == 0);
    };
    match (resumed, job.status) {
        (true, JobStatus::Cancelled) => note!(
            "This file was loaded as job {}, which was cancelled. Load the failed rows of its --out file, or use --again to send all rows.",
            job.id
        ),
        (true, JobStatus::Finished) => note!(
            "Resuming job {}, which loaded this file at {} and has finished; nothing is sent twice, so nothing is sent now. --again makes a new job.",
            job.id,
            job.created_at
        ),
        (true, _) => note!(
            "Resuming job {}, which has this file already; nothing is sent twice. --again makes a new job.",
            job.id
        ),
        (false, _) => note!(
            "Job {}: {} stored. Ctrl-C does not stop it; the same command attaches again.",
            job.id,
            count(job.rows, "row")
        ),
    }
    print_problems(&plan, SHOWN, output::aside);
    let job = jobs::follow(&reach, &mut client, job).await?;
    if let Some(out) = &out {
        reach
            .persist(&mut client, async |client| {
                jobs::write_results(client, &job.id, out).await
            })
            .await?;
    }
    if reach.json {
        output::json(&job)
    } else {
        jobs::print(&job)
    }
    let all_delivered = job.delivered + job.skipped == job.rows;
    if (!all_delivered || job.with_failed_step > 0) && out.is_none() {
        note!(
            "`batchd show {} --out results.csv` writes each row with its reason.",
            job.id
        );
    }
    if job.failed > 0 && job.delivered > 0 {
        note!(
            "To try failed rows again, fix them in the --out file and load that. A corrected original is a new file, and all its rows would be sent again."
        );
    }
    Ok(all_delivered)
}
