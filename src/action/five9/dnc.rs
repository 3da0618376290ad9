//! Verdicts for a change to the do-not-call list, from a look at the list afterwards.

use std::iter;

use foldhash::HashSet;
use roxmltree::Node;

use super::row::key_hash;
use super::{Operation, xml};
use crate::model::{Outcome, Reason, Verdict};

/// `check` is the reply to `checkDncForNumbers`, and `returned` the reply to the change itself.
pub fn outcome(operation: Operation, check: Node, keys: &[u64], returned: u64) -> Outcome {
    let numbers = xml::texts(check, "return");
    let listed: HashSet<u64> = numbers.map(|number| key_hash(iter::once(number))).collect();
    let asked: HashSet<u64> = keys.iter().copied().collect();
    let is_adding = operation == Operation::AddNumbersToDnc;
    // A number that was not asked about is one of ours in a spelling that we cannot match, and
    // fewer numbers than were just added mean that the list is behind.
    let is_complete = listed.is_subset(&asked) && !(is_adding && returned > listed.len() as u64);

    let because = |message| Box::new(Reason::new(message));
    let verdict = |key| match (is_adding, listed.contains(key)) {
        (_, false) if !is_complete => Verdict::Unknown(because(
            "Five9's do-not-call list could not be matched to this call; look the number up there",
        )),
        (true, true) | (false, false) => Verdict::Delivered(None),
        (true, false) => Verdict::Failed(because(
            "Five9 did not put the number on its do-not-call list; check the number's form",
        )),
        (false, true) => Verdict::Failed(because(
            "the number is still on Five9's do-not-call list; ask its administrator why",
        )),
    };
    Outcome::Each(keys.iter().map(verdict).collect())
}
