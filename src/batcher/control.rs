//! An operator's commands: flush, pause, resume and cancel.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::views::Affected;
use super::{Batcher, Error, Refusal};
use crate::engine::{Cancel, Queue, Selector};
use crate::model::{JobId, QueueId, TaskNo, Trigger};
use crate::store::{QUEUES_PER_COMMIT, StoreError};

/// Which queues a command concerns. With no part given, all of them.
#[derive(
    Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, IntoParams, clap::Args,
)]
#[into_params(parameter_in = Query)]
pub struct Scope {
    /// Only this connection
    #[arg(long, value_name = "ID")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
    /// Only this task
    #[arg(long, value_name = "ID")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// Only this group, such as one list
    #[arg(long, value_name = "VALUE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Only this job
    #[arg(long, value_name = "ID")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
}

impl Batcher {
    /// A mistyped name is refused, because a command that silently matches nothing looks done.
    pub(super) fn selector(&mut self, scope: &Scope) -> Result<Selector, Refusal> {
        let connection = scope.connection.clone();
        if let Some(id) = connection
            .as_ref()
            .filter(|id| self.serving && !self.engine.connections.contains_key(*id))
        {
            return Err(Refusal::unknown(
                "connection",
                id,
                self.profile.connections.keys(),
            ));
        }
        let task = match &scope.task {
            Some(id) if self.profile.tasks.contains_key(id) => Some(self.store.intern(id)),
            Some(id) => Some(
                self.store
                    .number_of(id)
                    .ok_or_else(|| Refusal::unknown("task", id, self.profile.tasks.keys()))?,
            ),
            None => None,
        };
        let job = |id: &String| {
            id.parse::<JobId>()
                .ok()
                .filter(|id| self.job(*id).is_ok())
                .ok_or_else(|| Refusal::not_found("job", id))
        };
        Ok(Selector {
            connection,
            task: task.map(TaskNo),
            group: scope.group.clone(),
            job: scope.job.as_ref().map(job).transpose()?,
        })
    }

    pub(super) fn pauses(&self) -> Vec<Scope> {
        let scope = |selector: &Selector| Scope {
            connection: selector.connection.clone(),
            task: selector
                .task
                .map(|task| self.store.names().get(task.0).to_owned()),
            group: selector.group.clone(),
            job: selector.job.map(|job| job.to_string()),
        };
        self.engine.pauses().iter().map(scope).collect()
    }

    /// Changes queues that are independent of each other. sled holds kilobytes for each key until
    /// a commit ends, so a great many are changed in several commits.
    pub(super) fn change_each(
        &mut self,
        queues: &[QueueId],
        change: impl Fn(&mut Queue),
    ) -> Result<(), StoreError> {
        for (done, slice) in queues.chunks(QUEUES_PER_COMMIT).enumerate() {
            if done > 0 {
                self.store.commit(&mut self.engine, self.now)?;
            }
            slice.iter().for_each(|id| change(self.engine.change(*id)));
        }
        Ok(())
    }

    fn affected(&self, queues: &[QueueId]) -> Affected {
        let records = queues
            .iter()
            .map(|id| self.engine.queue(*id).pending())
            .sum();
        Affected {
            queues: queues.len() as u64,
            records,
            pauses: self.pauses(),
        }
    }

    pub fn flush(&mut self, scope: &Scope) -> Result<Affected, Error> {
        let selector = self.selector(scope)?;
        let queues = self
            .engine
            .select(|queue| selector.matches(queue) && !queue.waiting.is_empty());
        self.change_each(&queues, |queue| queue.flush(Trigger::Manual))?;
        Ok(self.affected(&queues))
    }

    /// A pause also covers queues that do not exist yet. Resuming lifts every pause within the scope.
    pub fn set_paused(&mut self, scope: &Scope, paused: bool) -> Result<Affected, Error> {
        let selector = self.selector(scope)?;
        let mut pauses = self.engine.pauses().to_vec();
        pauses.retain(|pause| {
            if paused {
                *pause != selector
            } else {
                !pause.is_within(&selector)
            }
        });
        pauses.extend(paused.then(|| selector.clone()));
        self.store
            .change_controls(|controls| controls.pauses.clone_from(&pauses));
        self.engine.set_pauses(pauses);
        let changed = |queue: &Queue| {
            paused
                || !self
                    .engine
                    .pauses()
                    .iter()
                    .any(|pause| pause.matches(queue))
        };
        Ok(self.affected(
            &self
                .engine
                .select(|queue| selector.matches(queue) && changed(queue)),
        ))
    }

    /// Marks what is pending in the scope as cancelled. The following turns carry it out.
    pub fn cancel(&mut self, scope: &Scope) -> Result<Vec<QueueId>, Error> {
        let selector = self.selector(scope)?;
        let queues = self.engine.select(|queue| selector.matches(queue));
        self.change_each(&queues, |queue| {
            queue.cancel(Cancel {
                positions: 0..queue.next,
                task: selector.task,
            })
        })?;
        if let Some(id) = selector.job.filter(|job| {
            selector
                == Selector {
                    job: Some(*job),
                    ..Selector::default()
                }
        }) {
            if let Some(job) = self
                .store
                .job_mut(id)
                .filter(|job| job.finished_at.is_none())
            {
                job.cancelled = true;
            }
            self.job_progressed(id);
        }
        Ok(queues)
    }

    /// The records cancelled since the directory was made.
    pub fn cancelled(&self) -> u64 {
        self.store.state.totals.cancelled
    }

    /// Once these queues have carried out their cancellations: the records that the vendor has.
    pub fn left_after_cancel(&self, queues: &[QueueId]) -> Result<Option<u64>, Refusal> {
        if self.stopping {
            return Err(Refusal::stopping());
        }
        let queues = || queues.iter().filter_map(|id| self.engine.get(*id));
        let done = queues().all(|queue| queue.reap_at().is_none_or(|at| at.0 > 0));
        let with_vendor = queues()
            .flat_map(|queue| &queue.batches)
            .filter(|batch| batch.is_with_vendor());
        Ok(done.then(|| with_vendor.map(|batch| batch.pending()).sum()))
    }
}
