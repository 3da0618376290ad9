//! Turns a spooled file into a job. All of it is checked and resolved before any of it is stored.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempPath};
use tokio::runtime::Handle;
use utoipa::ToSchema;

use super::Daemon;
use super::plan::{Plan, Planner};
use crate::batcher::views::JobView;
use crate::batcher::{Error, JobPage, Preparer, Refusal, RefusalKind, Target};
use crate::import::{self, Layout, Row};
use crate::model::{Became, JobFile, JobId, Texts};
use crate::store::{Aside, Directory};

/// A page holds this many rows or bytes.
const PAGE_ROWS: usize = 4096;
const PAGE_BYTES: usize = 2 << 20;
/// One is being synced, one is being stored, and one is ready.
const PAGES_UNDER_WAY: usize = 3;
const SLAB_BYTES: usize = 64 << 10;
/// Disk room is claimed for spooled files in steps of this size.
const ROOM_STEP: usize = 4 << 20;

/// Rows on their way from the reading thread: their inputs, and each one's line and problem.
#[derive(Default)]
struct Slab {
    inputs: Texts,
    rows: Vec<(u64, Option<String>)>,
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

fn spool_path(directory: &Directory) -> PathBuf {
    directory.path().join("spool")
}

/// Files that were arriving when the daemon died hold personal data and belong to no job.
pub(super) fn clear_spool(directory: &Directory) -> io::Result<()> {
    let spool = spool_path(directory);
    if spool.exists() {
        fs::remove_dir_all(&spool)?;
    }
    fs::create_dir(spool)
}

/// The disk room that a load has claimed and not yet used.
#[derive(Default)]
pub struct Room(usize);

impl Room {
    pub async fn take(&mut self, daemon: &Daemon, bytes: usize) -> Result<(), Error> {
        if self.0 < bytes {
            let step = bytes.max(ROOM_STEP);
            (daemon.ask(move |batcher| Ok(batcher.check_room(0, step)?))).await?;
            self.0 += step;
        }
        self.0 -= bytes;
        Ok(())
    }
}

pub fn unspooled(error: io::Error) -> Refusal {
    let message =
        format!("the file could not be spooled ({error}); free some space and send it again");
    RefusalKind::Unavailable.because("disk_full", message)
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
                        slab.inputs.push(row.input);
                        slab.rows.push((row.line, row.problem));
                        slab.inputs.bytes() < SLAB_BYTES
                            || sender.send(std::mem::take(&mut slab)).is_ok()
                    },
                );
                // If nothing listens any more, `each` has asked to stop.
                let _ = sender.send(slab);
                layout
            });
            slabs.into_iter().all(|Slab { inputs, rows }| {
                (inputs.iter().zip(rows)).all(|(input, (line, problem))| {
                    each(Row {
                        line,
                        input,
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

    /// Resolves every row, and gives them to `keep` a page at a time.
    fn resolve(
        &self,
        max_queues: usize,
        mut keep: impl FnMut(&JobPage) -> Result<(), Error>,
    ) -> Result<(Planner, Layout), Error> {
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
        let (mut page, mut kept) = (JobPage::default(), Ok::<_, Error>(()));
        let mut turn = |page: &mut JobPage, preparer: &mut Preparer| {
            std::mem::swap(&mut page.prepared, preparer.prepared());
            keep(page)?;
            page.first += page.rows.len() as u64;
            page.rows.clear();
            page.inputs.clear();
            page.prepared.clear();
            Ok(())
        };
        let policy = &self.target.first_task().route.policy;
        let layout = self.read(&mut |mut row| {
            let unsent = prepare(&mut preparer, &mut row);
            let drafts = &preparer.prepared().drafts;
            match (&unsent, drafts.items.last()) {
                (None, Some(draft)) => planner.good_row(drafts.place(draft), draft.measure, policy),
                (Some(Became::Refused(problem)), _) => planner.bad_row(row.line, problem),
                _ => planner.skipped_row(),
            }
            page.rows.push((row.line, unsent));
            page.inputs.push(row.input);
            if page.rows.len() >= PAGE_ROWS || page.inputs.bytes() + drafts.text.len() >= PAGE_BYTES
            {
                kept = turn(&mut page, &mut preparer);
            }
            kept.is_ok() && planner.queues() <= max_queues
        })?;
        kept.and_then(|()| turn(&mut page, &mut preparer))?;
        if planner.queues() > max_queues {
            let message = format!(
                "the file has more than {max_queues} groups; check that batch_group_key is not unique to each row, or raise --max-queues"
            );
            return Err(refuse("too_many_queues", message));
        }
        Ok((planner, layout))
    }

    /// Stores the rows that the job lacks.
    fn store(&self, daemon: &Daemon, id: JobId, pages: Vec<Aside<JobPage>>) -> Result<(), Error> {
        let (runtime, mut under_way) = (Handle::current(), VecDeque::new());
        for page in pages {
            let page = page.take().map_err(unspooled)?;
            let (target, vars) = (self.target.clone(), self.vars.clone());
            under_way
                .push_back(daemon.ask(move |batcher| batcher.add_rows(id, target, vars, page)));
            if under_way.len() == PAGES_UNDER_WAY
                && let Some(oldest) = under_way.pop_front()
                && !runtime.block_on(oldest)?
            {
                break;
            }
        }
        (under_way.into_iter()).try_for_each(|page| runtime.block_on(page).map(drop))
    }
}

impl Daemon {
    pub fn spool(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(spool_path(&self.directory))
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
                (batcher.job_like(fingerprint)).and_then(|id| batcher.job_view(id).ok()),
            ))
        }))?;
        quota.retain(|window| {
            window
                .class
                .as_deref()
                .is_none_or(|class| class == task.action.quota_class(None))
        });
        let (spool, mut room) = (spool_path(&self.directory), Room::default());
        let (mut pages, mut buffer) = (Vec::new(), Vec::new());
        let is_stored = !load.again && earlier.as_ref().is_some_and(|job| job.stored == job.rows);
        let (planner, layout) = load.resolve(max_queues, |page| {
            if !load.dry_run && !is_stored {
                runtime.block_on(room.take(self, page.bytes()))?;
                pages.push(Aside::put(page, &spool, &mut buffer).map_err(unspooled)?);
            }
            Ok(())
        })?;
        let plan = Plan {
            earlier_job: earlier.map(|job| job.id),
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
        let file = JobFile {
            target: load.target.id().to_owned(),
            is_flow: matches!(load.target, Target::Flow(_)),
            file_name: load.file_name.clone(),
            fingerprint,
            key: load.key,
            layout,
            rows: plan.rows,
        };
        let again = load.again;
        let (id, resumed, job) = runtime.block_on(self.ask(move |batcher| {
            let (id, resumed) = batcher.begin_job(file, again)?;
            Ok((id, resumed, batcher.job_view(id)?))
        }))?;
        tracing::info!(job = %id, target = job.target, rows = job.rows, resumed, "load");
        if job.stored < job.rows {
            if is_stored {
                // The earlier job expired meanwhile, so the rows are needed after all.
                return self.run_load(load);
            }
            load.store(self, id, pages)?;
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
