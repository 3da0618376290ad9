//! `batchd failed`, `replay` and `discard`.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;

use super::output::{self, count};
use super::reach::Reach;
use super::{Outcome, jobs};
use crate::api::letters::{LetterPage, Narrowing};
use crate::batcher::Scope;
use crate::batcher::views::{DeadLetter, Moved};
use crate::client::Client;
use crate::limits::MAX_PAGE;
use crate::model::word;

#[derive(clap::Args)]
struct Filter {
    #[command(flatten)]
    narrowing: Narrowing,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    reach: Reach,
}

#[derive(clap::Args)]
pub struct Failed {
    /// At most this many, oldest first [default: 50, 1000 with --json, all with --out]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Export them, with their parameters, to this JSON Lines file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(clap::Args)]
pub struct Replay {
    /// Say what would be replayed, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also replay records that the vendor may have applied
    #[arg(long)]
    include_unknown: bool,
    #[command(flatten)]
    filter: Filter,
}

#[derive(clap::Args)]
pub struct Discard {
    /// Say what would be discarded, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Discard every dead letter
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filter: Filter,
}

impl Filter {
    /// Calls `each` with up to `left` letters. Returns the total kept and the cursor to the rest.
    async fn list(
        &self,
        client: &Client,
        mut left: usize,
        mut each: impl FnMut(DeadLetter) -> Result<()>,
    ) -> Result<(u64, Option<String>)> {
        let mut after = None;
        loop {
            let request = client
                .get(&["dead-letters"])
                .query(&self.scope)
                .query(&self.narrowing);
            let page: LetterPage = client
                .json(request.query(&[
                    ("after", after),
                    ("limit", Some(left.min(MAX_PAGE).to_string())),
                ]))
                .await?;
            left = left.saturating_sub(page.dead_letters.len());
            page.dead_letters.into_iter().try_for_each(&mut each)?;
            if left == 0 || page.next.is_none() {
                return Ok((page.total, page.next));
            }
            after = page.next;
        }
    }

    async fn post(
        &self,
        route: &str,
        flags: [(&str, bool); 2],
        for_people: impl FnOnce(&Moved),
    ) -> Outcome {
        let client = self.reach.running().await?;
        let request = client
            .post(&[route])
            .query(&self.scope)
            .query(&self.narrowing)
            .query(&flags);
        output::reply(&client.text(request).await?, self.reach.json, for_people)?;
        Ok(true)
    }
}

pub async fn failed(Failed { limit, out, filter }: Failed) -> Outcome {
    let line = filter.reach.reading().await?;
    if let Some(out) = out {
        let (mut file, mut written) = (BufWriter::new(jobs::draft_of(&out)?), 0);
        filter
            .list(&line.client, limit.unwrap_or(usize::MAX), |letter| {
                written += 1;
                serde_json::to_writer(&mut file, &letter)?;
                Ok(file.write_all(b"\n")?)
            })
            .await?;
        file.into_inner()?.persist(&out)?;
        note!(
            "Wrote {} to {}.",
            count(written, "dead letter"),
            out.display()
        );
    } else {
        let mut dead_letters = Vec::new();
        let limit = limit.unwrap_or(if filter.reach.json { 1000 } else { 50 });
        let (total, next) = filter
            .list(&line.client, limit, |letter| {
                dead_letters.push(letter);
                Ok(())
            })
            .await?;
        if filter.reach.json {
            output::json(&LetterPage {
                dead_letters,
                total,
                next,
            });
        } else {
            let rows = dead_letters.iter().map(|it| {
                cells![
                    it.id,
                    it.finished_at,
                    it.task_id,
                    it.group,
                    word(it.status),
                    word(it.error.code),
                    it.error.message
                ]
            });
            output::listing(
                "dead letters",
                &[
                    "RECORD", "ENDED", "TASK", "GROUP", "STATUS", "ERROR", "MESSAGE",
                ],
                rows,
            );
            if total > 0 {
                say!(
                    "\n{} shown of {} kept.",
                    dead_letters.len(),
                    count(total, "dead letter")
                );
            }
        }
    }
    line.close().await;
    Ok(true)
}

pub async fn replay(
    Replay {
        dry_run,
        include_unknown,
        filter,
    }: Replay,
) -> Outcome {
    let print = |moved: &Moved| {
        let done = if dry_run { "Would replay" } else { "Replayed" };
        say!("{done} {}.", count(moved.records, "record"));
        if moved.left_unknown > 0 {
            say!(
                "Left {} that the vendor may have applied; --include-unknown replays those too.",
                moved.left_unknown
            );
        }
        if moved.left_unsendable > 0 {
            say!(
                "Left {} that the action no longer takes; export them with `batchd failed --out`.",
                moved.left_unsendable
            );
        }
        if moved.records + moved.left_unknown + moved.left_unsendable == 0 {
            say!("No dead letter matches; `batchd failed` lists them.");
        }
        for record in moved.replayed.iter().take(10) {
            say!("{} is now {}", record.replay_of, record.id);
        }
    };
    let flags = [("dry_run", dry_run), ("include_unknown", include_unknown)];
    filter.post("replay", flags, print).await
}

pub async fn discard(
    Discard {
        dry_run,
        all,
        filter,
    }: Discard,
) -> Outcome {
    filter
        .post("discard", [("dry_run", dry_run), ("all", all)], |moved| {
            say!(
                "{} {}.",
                if dry_run {
                    "Would discard"
                } else {
                    "Discarded"
                },
                count(moved.records, "dead letter")
            );
        })
        .await
}
