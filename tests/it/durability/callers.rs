//! Callers that keep a daemon busy, and their own ledger of what it has acknowledged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use crate::support::*;

/// One caller for each list, so that a list's numbers arrive in rising order.
struct Caller {
    list: String,
    next: u64,
    /// The numbers of a request that got no answer.
    unanswered: Option<std::ops::Range<u64>>,
    /// Each record's number, and its batch if the caller has seen its result.
    acknowledged: BTreeMap<String, (u64, Value)>,
    rng: Rng,
}

pub struct Callers {
    callers: Vec<Caller>,
    /// Without keys and results that last, a request cannot be repeated nor a result read again.
    lasting: bool,
    rng: Rng,
}

pub fn busy_profile(vendor: &Vendor) -> Profile {
    Profile::new(vendor).batching("max_batch_size: 25, flush_interval: 20ms")
}

impl Caller {
    /// Returns whether the daemon answered.
    fn submit(&mut self, daemon: &Daemon, repeat: bool) -> bool {
        let earlier = self.unanswered.take().filter(|_| repeat);
        let numbers = earlier.unwrap_or_else(|| self.next..self.next + self.rng.u64(1..30));
        self.next = numbers.end;
        let inputs = numbers.clone().map(|n| json!({"list": self.list, "n": n}));
        let task = ["add", "add", "add", "add?wait=30s"][self.rng.usize(..4)];
        let request = daemon.submission(task, &inputs.collect());
        let key = format!("{}-{}", self.list, numbers.start);
        let response = request.header("idempotency-key", &key).begin().finish();
        let Some(response) = response.ok().filter(|response| response.status != 503) else {
            self.unanswered = Some(numbers);
            return false;
        };
        for (result, n) in response.ok().as_array().unwrap().iter().zip(numbers) {
            let id = result["id"].as_str().unwrap().to_owned();
            if result["status"] != "pending" {
                assert_eq!(result["output"]["echo"]["n"], n, "{result}");
            }
            let known = self
                .acknowledged
                .insert(id, (n, result["batch_id"].clone()));
            assert_eq!(known, None, "an id is given twice");
        }
        true
    }

    /// Of a batch that was in flight, a resend follows at once, with the same key and body.
    fn check_calls(&self, calls: &[Call]) {
        let path = format!("/lists/{}", self.list);
        let mut calls: Vec<_> = calls.iter().filter(|call| call.path == path).collect();
        calls.dedup_by_key(|call| (call.header("idempotency-key"), &call.body));
        let keys: BTreeSet<_> = calls.iter().map(|c| c.header("idempotency-key")).collect();
        assert_eq!(keys.len(), calls.len(), "a batch id is used again");
        let numbers: Vec<_> = calls.iter().flat_map(|call| call.numbers()).collect();
        let disorder = numbers.windows(2).find(|pair| pair[0] >= pair[1]);
        assert_eq!(disorder, None, "repeated or out of order in {path}");
        for (id, (n, _)) in &self.acknowledged {
            assert!(numbers.binary_search(n).is_ok(), "{id} was never sent");
        }
    }
}

impl Callers {
    pub fn new(lasting: bool) -> Callers {
        let mut rng = Rng::with_seed(1);
        let caller = |list: &str| Caller {
            list: list.into(),
            next: 0,
            unanswered: None,
            acknowledged: BTreeMap::new(),
            rng: rng.fork(),
        };
        Callers {
            callers: ["a", "b", "c"].map(caller).into(),
            lasting,
            rng,
        }
    }

    /// Runs `meanwhile` under load, once a request has been answered.
    pub fn during<T>(&mut self, daemon: &Daemon, meanwhile: impl FnOnce() -> T) -> T {
        let (answered, over) = (&AtomicBool::new(false), &AtomicBool::new(false));
        let repeat = self.lasting;
        thread::scope(|scope| {
            for caller in &mut self.callers {
                scope.spawn(move || {
                    while !over.load(Ordering::Relaxed) && caller.submit(daemon, repeat) {
                        answered.store(true, Ordering::Relaxed);
                    }
                });
            }
            let work = std::panic::AssertUnwindSafe(|| {
                until("a request is answered", || answered.load(Ordering::Relaxed));
                meanwhile()
            });
            let ended = std::panic::catch_unwind(work);
            over.store(true, Ordering::Relaxed);
            ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Starts the daemon and kills it at a random moment: under load, in a compaction, or now and
    /// then before it has finished starting.
    pub fn kill_round(&mut self, daemon: &mut Daemon) {
        let mut rng = self.rng.fork();
        let mut moment = || thread::sleep(Duration::from_micros(rng.u64(..120_000)));
        if self.rng.u8(..4) == 0 {
            let _starting = daemon.spawn(&daemon.serve());
            moment();
        }
        daemon.restart();
        let compacts = self.rng.u8(..3) == 0;
        self.during(daemon, || {
            let _compaction = compacts.then(|| daemon.request("POST", "/v1/compact").begin());
            moment();
            daemon.signal(Signal::KILL);
        });
        daemon.kill();
    }

    /// Lets a running daemon finish, and holds its results and the vendor's calls to the ledger.
    pub fn audit(mut self, daemon: &Daemon, vendor: &Vendor) {
        for caller in &mut self.callers {
            assert!(caller.submit(daemon, self.lasting));
        }
        let totals = daemon.drained();
        assert_eq!(totals["accepted"], totals["delivered"]);
        let calls = vendor.calls();
        self.callers.iter().for_each(|it| it.check_calls(&calls));
        if !self.lasting {
            return;
        }
        let callers = self.callers.into_iter();
        let mut expected: BTreeMap<_, _> = callers.flat_map(|it| it.acknowledged).collect();
        assert_eq!(totals["accepted"], expected.len());
        let mut path = "/v1/results".to_owned();
        while !expected.is_empty() {
            let page = daemon.get(&path);
            let results = page["results"].as_array().unwrap();
            assert!(!results.is_empty(), "{} have no result", expected.len());
            for result in results {
                let id = result["id"].as_str().unwrap();
                let (n, batch) = expected.remove(id).expect("one result for each record");
                assert_eq!(result["output"]["echo"]["n"], n, "{result}");
                assert!(batch.is_null() || batch == result["batch_id"], "{result}");
            }
            path = format!("/v1/results?after={}", page["next"].as_str().unwrap());
        }
    }
}
