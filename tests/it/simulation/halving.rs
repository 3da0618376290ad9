//! Batches that are halved.

use batchd::model::{FaultClass, Outcome, Reason, Verdict};
use serde_json::json;

use super::rig::{Rig, SECOND, fault};
use super::schedule::{inputs, profile};

#[test]
fn a_row_that_the_vendor_may_have_kept_is_failed_only_when_it_is_named_as_dropped() {
    let reason = || Box::new(Reason::new("no"));
    for (alone, status) in [
        (Outcome::All(Verdict::Failed(reason())), "failed"),
        (Outcome::All(Verdict::Retry(reason())), "unknown"),
        (fault(FaultClass::Rejected), "unknown"),
        (fault(FaultClass::TooLarge), "unknown"),
    ] {
        let config = json!({"max_batch_size": 2, "max_attempts": 1});
        let mut rig = Rig::new(&profile(json!({}), config));
        let ids = rig.submit("add", &inputs("a", 2));
        rig.run_until(SECOND, |dispatch| match dispatch.call.records.len() {
            1 => alone.clone(),
            _ => Outcome::All(Verdict::Unaccounted(reason())),
        });
        assert_eq!(rig.result(ids[0])["status"], status, "after {alone:?}");
    }
}

#[test]
fn halves_wait_for_a_slot_that_a_later_batch_holds() {
    let config = json!({"max_batch_size": 2, "max_in_flight": 2});
    let mut rig = Rig::new(&profile(json!({}), config));
    rig.submit("add", &inputs("a", 4));
    let first = rig.turn().remove(0);
    rig.end_call(first, fault(FaultClass::TooLarge));
    assert_eq!(rig.turn().len(), 1);
}
