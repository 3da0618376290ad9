//! The request that one record would make.

use std::sync::Arc;

use crate::batcher::{Refusal, RefusalKind};
use crate::model::{BatchId, Call, Drafts, Header, Records, Stamp};
use crate::profile::{Profile, Task, Vars};
use crate::vendor::Vendor;

/// Its method, URL, headers and body, without secrets. Nothing is stored or sent.
pub fn preview(
    profile: &Profile,
    task: &Task,
    vars: &Vars,
    input: &str,
) -> Result<serde_json::Value, Refusal> {
    let (mut drafts, mut records) = (Drafts::default(), Records::default());
    let stamp = Stamp {
        received_at: super::clock::wall(),
        ..Stamp::default()
    };
    task.drafter(vars).draft(input, None, stamp, &mut drafts)?;
    records.push(0, Header::default(), drafts.object(&drafts.items[0]));
    let call = Call {
        batch: BatchId::default(),
        call_parameters: drafts.place(&drafts.items[0]).call_parameters().to_owned(),
        records: Arc::new(records),
        job: None,
        max_bytes: task.route.policy.max_batch_bytes,
        trace: false,
    };
    let connection = &task.route.connection_id;
    let connection = profile
        .connections
        .get(connection)
        .ok_or_else(|| Refusal::not_found("connection", connection))?;
    Vendor::preview(&connection.settings, &task.action, &call)
        .map_err(|message| RefusalKind::Invalid.because("invalid_record", message))
}
