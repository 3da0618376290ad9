//! Turns a spooled file into a job. It is read twice: to check all of it, and then to store it.

use std::sync::{Arc, mpsc};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempPath};
use tokio::runtime::Handle;
use utoipa::ToSchema;

use super::Daemon;
use super::plan::{Plan, Planner};
use crate::batcher::views::JobView;
use crate::batcher::{Error, JobPage, NewJob, Preparer, Refusal, RefusalKind, Submission, Target};
use crate::import::{self, Layout, Row};
use crate::model::{Became, JobId};
use crate::store::Directory;

/// One commit stores this many rows or bytes.
const PAGE_ROWS: usize = 4096;
const PAGE_BYTES: usize = 2 << 20;
const SLAB_BYTES: usize = 64 << 10;

/// Rows on their way from the reading thread: their inputs, and each one's line, end and problem.
#[derive(Default)]
struct Slab {
    text: String,
    rows: Vec<(u64, usize, Option<String>)>,
}

pub struct Load {
    pub target: Target,
    pub vars: Vec<(String, String)>,
    pub file: TempPath,
    pub content: blake3::Hasher,
    pub file_name: String,
    pub options: import::Options,
    pub key: Option<[u8; 12]>,
    pub again: bool,
    pub dry_run: bool,
}

/// A plan for a dry run, and otherwise a job.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Loaded {
    pub job: Option<JobView>,
    /// The job is an earlier one of the same content, target and vars. Nothing is sent twice.
    pub resumed: bool,
    pub plan: Plan,
}

/// Files that were arriving when the daemon died hold personal data and belong to no job.
pub(super) fn clear_spool(directory: &Directory) -> io::Result<()> {
    let spool = directory.path().join("spool");
    if spool.exists() {
        fs::remove_dir_all(&spool)?;
    }
    fs::create_dir(spool)
}

fn refuse(code: &'static str, message: impl ToString) -> Error {
    RefusalKind::Invalid
        .because(code, message.to_string())
        .into()
}

/// What becomes of a row that is not to be sent. Any other's draft is added to the preparer.
fn prepare(preparer: &mut Preparer, row: &mut Row) -> Option<Became> {
    match row.problem.take() {
        Some(why) if import::SENT_BEFORE.contains(&&*why) => Some(Became::Skipped(why)),
        Some(why) => Some(Became::Refused(why)),
        None => preparer
            .push(row.input)
            .err()
            .map(|refusal| Became::Refused(refusal.message)),
    }
}

impl Load {
    fn fingerprint(&self) -> [u8; 16] {
        let mut vars = self.vars.clone();
        vars.sort();
        let mut hasher = self.content.clone();
        hasher.update(
            serde_json::json!([self.target.id(), vars, self.options.sheet])
                .to_string()
                .as_bytes(),
        );
        let mut fingerprint = [0; 16];
        hasher.finalize_xof().fill(&mut fingerprint);
        fingerprint
    }

    /// Reads the file on a thread of its own, while `each` resolves the rows on this one.
    fn read(&self, each: &mut dyn FnMut(Row<'_>) -> bool) -> Result<Layout, Error> {
        let (sender, slabs) = mpsc::sync_channel::<Slab>(4);
        std::thread::scope(|scope| {
            let reader = scope.spawn(move || {
                let mut slab = Slab::default();
                let layout = import::read(
                    &self.file,
                    &self.options,
                    &self.target.input_fields(),
                    &mut |row| {
                        slab.text.push_str(row.input);
                        slab.rows.push((row.line, slab.text.len(), row.problem));
                        slab.text.len() < SLAB_BYTES
                            || sender.send(std::mem::take(&mut slab)).is_ok()
                    },
                );
                // If nothing listens any more, `each` has asked to stop.
                let _ = sender.send(slab);
                layout
            });
            slabs.into_iter().all(|Slab { text, rows }| {
                let mut start = 0;
                rows.into_iter().all(|(line, end, problem)| {
                    each(Row {
                        line,
                        input: &text[std::mem::replace(&mut start, end)..end],
                        problem,
                    })
                })
            });
            let read = reader
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            read.map_err(|error| refuse("unreadable_file", error))
        })
    }

    fn check(&self, max_queues: usize) -> Result<(Planner, Layout), Error> {
        let given = |name: &String| self.vars.iter().any(|(var, _)| var == name);
        if let Some(name) = self
            .target
            .tasks()
            .iter()
            .flat_map(|task| task.required_vars())
            .find(|name| !given(name))
        {
            return Err(refuse(
                "missing_field",
                format!(
                    "`{}` reads `var.{name}`; give it as --var {name}=VALUE",
                    self.target.id()
                ),
            ));
        }
        let (mut planner, mut preparer) =
            (Planner::default(), Preparer::new(&self.target, &self.vars));
        let layout = self.read(&mut |mut row| {
            match prepare(&mut preparer, &mut row) {
                Some(Became::Refused(problem)) => planner.bad_row(row.line, problem),
                Some(_) => planner.skipped_row(),
                None => {
                    let drafts = preparer.drafts();
                    planner.good_row(
                        drafts.place(&drafts.items[0]),
                        drafts.items[0].measure,
                        &self.target.first_task().route.policy,
                    );
                    preparer.clear();
                }
            }
            planner.queues() <= max_queues
        })?;
        if planner.queues() > max_queues {
            let message = format!(
                "the file has more than {max_queues} groups; check that batch_group_key is not unique to each row, or raise --max-queues"
            );
            return Err(refuse("too_many_queues", message));
        }
        Ok((planner, layout))
    }

    /// Stores the rows that the job lacks. One page is resolved while the one before it commits.
    fn store(&self, daemon: &Daemon, id: JobId, mut wanted: u64) -> Result<(), Error> {
        let runtime = Handle::current();
        let mut preparer = Preparer::new(&self.target, &self.vars);
        let (mut rows, mut bytes, mut read) = (Vec::new(), 0, 0);
        let (mut committing, mut outcome) = (None, Ok(Some(wanted)));
        let mut send = |rows: Vec<_>, preparer: &mut Preparer, end: u64| {
            let submission = Submission {
                target: self.target.clone(),
                vars: self.vars.clone(),
                prepared: preparer.take(),
                trace: false,
                flush: false,
                key: None,
            };
            let page = JobPage {
                first: end - rows.len() as u64,
                rows,
                submission,
            };
            let next = daemon.ask(move |batcher| batcher.add_rows(id, page));
            committing
                .replace(next)
                .map_or(Ok(Some(end)), |earlier| runtime.block_on(earlier))
        };
        self.read(&mut |mut row| {
            read += 1;
            if read > wanted {
                let problem = prepare(&mut preparer, &mut row);
                bytes += row.input.len();
                rows.push((row.line, row.input.to_owned(), problem));
            }
            if rows.len() >= PAGE_ROWS || bytes + preparer.drafts().text.len() >= PAGE_BYTES {
                outcome = send(std::mem::take(&mut rows), &mut preparer, read);
                bytes = 0;
                // Another loader of the same file may be ahead.
                wanted = wanted.max(outcome.as_ref().ok().copied().flatten().unwrap_or(0));
            }
            matches!(outcome, Ok(Some(_)))
        })?;
        if outcome?.is_some() && !rows.is_empty() {
            send(rows, &mut preparer, read)?;
        }
        committing.map_or(Ok(()), |last| runtime.block_on(last).map(drop))
    }
}

impl Daemon {
    pub fn spool(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(self.directory.path().join("spool"))
    }

    /// Goes on when its caller hangs up.
    pub async fn load(self: &Arc<Self>, load: Load) -> Result<Loaded, Error> {
        let daemon = Arc::clone(self);
        let loading = tokio::task::spawn_blocking(move || daemon.run_load(&load));
        loading.await.unwrap_or_else(|_| {
            Err(refuse(
                "unreadable_file",
                "the file could not be read; save it again as CSV",
            ))
        })
    }

    fn run_load(&self, load: &Load) -> Result<Loaded, Error> {
        let runtime = Handle::current();
        let (task, fingerprint) = (load.target.first_task(), load.fingerprint());
        let connection = task.route.connection_id.clone();
        let (max_queues, mut quota, earlier) = runtime.block_on(self.look(move |batcher| {
            Ok((
                batcher.settings().max_queues,
                batcher.quota(&connection),
                batcher.job_like(fingerprint),
            ))
        }))?;
        quota.retain(|window| {
            window
                .class
                .as_deref()
                .is_none_or(|class| class == task.action.quota_class(None))
        });
        let (planner, layout) = load.check(max_queues)?;
        let plan = Plan {
            earlier_job: earlier.map(|id| id.to_string()),
            ..planner.finish(quota)
        };
        if load.dry_run {
            return Ok(Loaded {
                job: None,
                resumed: false,
                plan,
            });
        }
        let layout =
            serde_json::to_string(&layout).map_err(|error| refuse("unreadable_file", error))?;
        let new = NewJob {
            target: load.target.id().to_owned(),
            file_name: load.file_name.clone(),
            fingerprint,
            key: load.key,
            layout,
            rows: plan.rows,
        };
        let again = load.again;
        let (id, resumed, job) = runtime.block_on(self.ask(move |batcher| {
            let (id, resumed) = batcher.begin_job(new, again)?;
            Ok((id, resumed, batcher.job_view(id)?))
        }))?;
        tracing::info!(job = %id, target = job.target, rows = job.rows, resumed, "load");
        if job.stored < job.rows {
            load.store(self, id, job.stored)?;
        }
        let job = runtime
            .block_on(self.look(move |batcher| batcher.job_view(id).map_err(Refusal::into)))?;
        Ok(Loaded {
            job: Some(job),
            resumed,
            plan,
        })
    }
}
