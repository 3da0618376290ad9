//! A batch, from its cut until each of its records has a result.

use serde::{Deserialize, Serialize};

use super::{Cancel, Positions};
use crate::model::{BatchId, Fault, Record, Route, Timestamp, Trigger};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    /// The id under which these records were last sent.
    pub id: Option<BatchId>,
    /// The members have changed since, so the next call needs a new id.
    pub reshaped: bool,
    pub trigger: Trigger,
    pub members: Positions,
    /// Members that timed out while the vendor had them. What it says of them is a late result.
    pub told: Positions,
    pub bytes: u64,
    pub(super) oldest: Timestamp,
    /// When its next member times out.
    pub(super) deadline: Option<Timestamp>,
    pub in_flight: bool,
    pub(super) not_before: Timestamp,
    /// The part of that wait that the vendor asked for, which a publish does not end.
    pub(super) asked_to_wait: Timestamp,
    pub job: Option<VendorJob>,
    /// Uploads that carried these records, not counting those turned away for quota or credentials.
    pub attempts: u32,
    pub(super) failures: u32,
    /// Polls and refused credentials in a row. They lengthen the wait but use no attempt.
    pub(super) setbacks: u32,
    pub(super) applied: Applied,
    pub(super) token_renewed: bool,
    /// It is a part of a batch that is being halved to find bad records.
    pub(super) isolating: bool,
    /// The halving has been called off.
    pub(super) given_up: bool,
    pub(super) cancels: Vec<Cancel>,
    pub last_fault: Option<Fault>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VendorJob {
    pub state: String,
    /// The quota class of the next poll.
    pub class: String,
}

/// Whether an earlier call may have applied a batch's records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Applied {
    #[default]
    No,
    /// The vendor took all but the rows that it dropped, and it drops the same rows each time.
    UnlessDropped,
    Maybe,
}

impl Batch {
    pub fn pending(&self) -> u64 {
        self.members.len() - self.told.len()
    }

    /// The vendor has it, so its members cannot change.
    pub fn is_with_vendor(&self) -> bool {
        self.in_flight || self.job.is_some()
    }

    pub fn is_cancelled(&self, record: &Record) -> bool {
        self.cancels
            .iter()
            .any(|cancel| cancel.covers(record.position, &record.header))
    }

    pub fn reap_at(&self) -> Option<Timestamp> {
        let stopped = self.given_up || !self.cancels.is_empty();
        if stopped && !self.is_with_vendor() {
            Some(Timestamp::default())
        } else {
            self.deadline
        }
    }

    /// A batch of just these records, with this one's past.
    pub(super) fn narrowed<'a>(
        &self,
        route: &Route,
        records: impl Iterator<Item = &'a Record>,
    ) -> Option<Batch> {
        let (mut members, mut bytes, mut oldest) = (Positions::default(), 0, Timestamp(u64::MAX));
        for record in records {
            members.insert(record.position);
            bytes += u64::from(record.header.measure.wire_bytes);
            oldest = oldest.min(record.header.received_at());
        }
        (!members.is_empty()).then(|| Batch {
            reshaped: self.reshaped || members.len() != self.members.len(),
            members,
            told: Positions::default(),
            bytes,
            oldest,
            deadline: match route.job {
                Some(_) => self.deadline,
                None => Some(oldest + route.policy.batch_timeout),
            },
            ..self.clone()
        })
    }
}
