//! Records in, bulk calls out, each caller's own result back.

use crate::support::*;

#[test]
fn ten_thousand_records_make_twenty_calls_in_order_and_each_gets_its_own_result() {
    let vendor = Vendor::accepting();
    let daemon = Daemon::start(Profile::new(&vendor).batching("max_batch_size: 500"));

    let results = daemon.submit("add?wait=30s", numbered(0..10_000));

    assert_eq!(vendor.sizes(), [500; 20]);
    assert_eq!(vendor.applied(), Vec::from_iter(0..10_000));
    assert_eq!(results.len(), 10_000);
    for (n, result) in results.iter().enumerate() {
        assert_eq!(result["status"], "delivered");
        assert_eq!(result["output"]["echo"]["n"], n);
    }
}
