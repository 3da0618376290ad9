//! A disk that is nearly full.

use std::fs::{self, File};

use crate::support::*;

/// Far more than other programs add or free during the test.
const MARGIN: u64 = 1 << 30;

#[test]
fn intake_is_refused_before_the_disk_fills_while_the_rest_goes_on_and_resumes_by_itself() {
    let vendor = Vendor::accepting();
    let daemon = Daemon::new(Profile::new(&vendor));
    let free = fs4::available_space(daemon.path("")).unwrap();
    let floor = free.checked_sub(MARGIN).expect("the test needs 2 GiB free");
    let daemon = daemon.flags(&format!("--min-free-disk {floor}")).started();
    let waiting = daemon.submit("add", numbered(0..10));

    let ballast = File::create(daemon.path("ballast")).unwrap();
    fs4::FileExt::allocate(&ballast, MARGIN * 2).unwrap();
    until("intake stops", || daemon.status()["accepting"] == false);
    let refusal = daemon.try_submit("add", numbered(10..11));
    refusal.refused(503, &["free some space"]);
    assert!(refusal.header("retry-after").parse::<u32>().unwrap() > 0);

    assert_eq!(daemon.queues()[0]["pending"], 10);
    daemon.post("/v1/flush");
    assert_eq!(daemon.results(&waiting)[9]["status"], "delivered");

    drop(ballast);
    fs::remove_file(daemon.path("ballast")).unwrap();
    until("intake resumes", || daemon.status()["accepting"] == true);
    daemon.deliver("add", numbered(11..12));
    assert_eq!(vendor.applied(), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11]);
}
