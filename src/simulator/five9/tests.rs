//! The simulator against requests written out by hand.

use std::net::SocketAddr;

use clap::{Args, Command, FromArgMatches};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

const HOUR: Duration = Duration::from_secs(3600);
const LOGIN: &str = "loader:rehearsal";

fn soap(operation: &str, content: &str) -> String {
    let (envelope, service) = (reply::ENVELOPE, reply::SERVICE);
    format!(
        "<e:Envelope xmlns:e='{envelope}' xmlns:a='{service}'><e:Body>\
         <a:{operation}>{content}</a:{operation}></e:Body></e:Envelope>"
    )
}

fn upload(numbers: &[&str]) -> String {
    let row = |number| format!("<values><item>{number}</item></values>");
    let rows: String = numbers.iter().map(row).collect();
    let content = format!(
        "<listName>spring</listName><listUpdateSettings>\
         <failOnFieldParseError>true</failOnFieldParseError><fieldsMapping>\
         <columnNumber>1</columnNumber><fieldName>number1</fieldName><key>true</key>\
         </fieldsMapping><skipHeaderLine>false</skipHeaderLine>\
         <cleanListBeforeUpdate>false</cleanListBeforeUpdate><crmAddMode>ADD_NEW</crmAddMode>\
         <crmUpdateMode>UPDATE_FIRST</crmUpdateMode><listAddMode>ADD_FIRST</listAddMode>\
         </listUpdateSettings><importData>{rows}</importData>"
    );
    soap("addToList", &content)
}

fn flags(line: &str) -> Result<Options, clap::Error> {
    let command = Options::augment_args(Command::new("simulate").no_binary_name(true));
    Options::from_arg_matches(&command.try_get_matches_from(line.split_whitespace())?)
}

/// A service whose clock the test sets.
struct Bench {
    service: Service,
    started: Instant,
}

impl Bench {
    fn new(line: &str) -> Bench {
        let started = Instant::now();
        let service = Service::new(flags(line).unwrap(), started);
        Bench { service, started }
    }

    fn ask(&mut self, second: u64, body: &str) -> String {
        let now = self.started + Duration::from_secs(second);
        format!("{:?}", self.service.answer(body.as_bytes(), now))
    }

    fn serves(&mut self, second: u64, body: &str) -> bool {
        self.ask(second, body).starts_with("Reply")
    }
}

#[test]
fn the_tally_has_each_accepted_row_once_in_arrival_order() {
    let mut bench = Bench::new("");
    bench.ask(0, &upload(&["2025550102", "12", "202-555-0102", ""]));
    bench.ask(0, &upload(&["2025550101", "+12025550102"]));

    let tally = &bench.service.tally;
    assert_eq!(tally.accepted["spring"], ["2025550102", "2025550101"]);
    assert_eq!((tally.upload_calls, tally.rows_received), (2, 6));
    let kinds = ["AllKeyFieldsAreEmpty", "DuplicateKey", "ParseError"];
    assert_eq!(tally.refused, kinds.map(|kind| (kind.into(), 1)).into());
}

#[test]
fn a_result_is_not_ready_until_its_import_has_run() {
    let mut bench = Bench::new("--import-duration 10s");
    let reply = bench.ask(0, &upload(&["2025550101"]));
    let identifier = reply.split("return>").nth(1).unwrap();
    let identifier = format!("<identifier>{identifier}identifier>");
    let running = soap("isImportRunning", &identifier);
    let result = soap("getListImportResult", &identifier);

    assert!(bench.ask(9, &running).contains("<return>true<"));
    assert!(bench.ask(9, &result).contains("ResultIsNotReadyFault"));
    assert!(bench.ask(10, &running).contains("<return>false<"));
    assert!(bench.ask(10, &result).contains("<listRecordsInserted>1<"));
}

#[test]
fn each_default_window_refuses_the_call_after_its_last() {
    let mut bench = Bench::new("");
    let body = upload(&["2025550101"]);
    let mut limits = Vec::new();
    for minute in 0..24 * 60 {
        while bench.serves(minute * 60, &body) {}
        let fault = bench.ask(minute * 60, &body);
        let limit = fault.split(['<', '>']).find_map(|it| it.parse().ok());
        limits.extend(limit.filter(|limit: &u32| !limits.contains(limit)));
    }
    assert_eq!(limits, [20, 400, 2000]);
    assert_eq!(bench.service.tally.upload_calls, 2000);
    assert!(bench.serves(86_400, &body));
}

#[test]
fn a_spent_class_leaves_the_others_open() {
    let mut bench = Bench::new("--quota upload=1/1h");
    assert!(bench.serves(0, &upload(&["2025550101"])));
    assert!(!bench.serves(3599, &upload(&["2025550102"])));
    assert!(bench.serves(3599, &soap("checkDncForNumbers", "")));
    assert_eq!(bench.service.tally.quota_refusals, 1);
}

#[test]
fn a_multiplier_raises_the_default_quotas() {
    let mut bench = Bench::new("--quota-multiplier 3");
    while bench.serves(0, &upload(&["2025550101"])) {}
    assert_eq!(bench.service.tally.upload_calls, 60);
}

#[test]
fn a_recurring_mishap_counts_only_the_requests_that_it_can_befall() {
    let mut bench = Bench::new("--mishap lost-reply:2");
    let served = [(); 4].map(|()| {
        assert!(bench.serves(0, &soap("checkDncForNumbers", "")));
        bench.serves(0, &upload(&["2025550101"]))
    });
    assert_eq!(served, [true, false, true, false]);
    assert_eq!(bench.service.tally.rows_received, 4);
}

#[test]
fn a_request_that_breaks_the_schema_changes_nothing() {
    let mut bench = Bench::new("");
    let good = upload(&["2025550101"]);
    let qualified = good.replace("<a:addToList>", "<a:addToList xmlns='urn:other'>");
    let no_cells = good.replace("<item>2025550101</item>", "");
    assert!(bench.ask(0, &qualified).contains("MissedArgumentFault"));
    assert!(bench.ask(0, &no_cells).contains("InvalidImportDataFault"));
    assert!(bench.ask(0, &good[..90]).contains("env:Client"));
    assert_eq!(bench.service.tally, Tally::default());
}

#[test]
fn the_dangerous_options_do_what_they_do_in_five9() {
    let mut bench = Bench::new("");
    bench.ask(0, &upload(&["2025550101"]));
    let both_on = upload(&["2025550102", "2025550103"]).replace(">false<", ">true<");
    bench.ask(0, &both_on);
    assert_eq!(bench.service.domain.numbers_on("spring"), ["2025550103"]);
}

#[test]
fn a_mistyped_flag_says_what_would_do() {
    let error = |line| flags(line).unwrap_err().to_string();
    assert!(error("--quota uploads=1/1m").contains("async_upload"));
    assert!(error("--quota upload=1/0s").contains("upload=5/1m"));
    assert!(error("--mishap busy:0").contains("above 0"));
    assert!(error("--mishap fire:1").contains("html-401"));
}

async fn start(latency: Duration) -> (Five9, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let options = Options {
        latency,
        ..Options::default()
    };
    (Five9::start(listener, options), address)
}

/// Sends all but the last `withheld` bytes of an upload.
async fn send(address: SocketAddr, login: &str, withheld: usize) -> TcpStream {
    let body = upload(&["2025550101"]);
    let request = format!(
        "POST /wsadmin/v13/AdminWebService HTTP/1.1\r\nHost: five9\r\nConnection: close\r\n\
         Authorization: Basic {}\r\nContent-Length: {}\r\n\r\n{body}",
        STANDARD.encode(login),
        body.len()
    );
    let mut stream = TcpStream::connect(address).await.unwrap();
    let sent = &request.as_bytes()[..request.len() - withheld];
    stream.write_all(sent).await.unwrap();
    stream
}

async fn exchange(address: SocketAddr, login: &str) -> String {
    let mut reply = String::new();
    let mut stream = send(address, login, 0).await;
    stream.read_to_string(&mut reply).await.unwrap();
    reply
}

async fn until(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came to pass");
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
async fn a_wrong_password_is_refused_and_counted() {
    let (five9, address) = start(Duration::ZERO).await;
    let reply = exchange(address, "loader:guess").await;
    assert!(reply.contains("InvalidAccountFault"));
    let tally = five9.tally();
    assert_eq!((tally.credential_refusals, tally.upload_calls), (1, 0));
}

#[tokio::test]
async fn a_second_request_is_refused_until_the_client_of_the_first_is_gone() {
    let (five9, address) = start(HOUR).await;
    let first = send(address, LOGIN, 0).await;
    until(|| five9.tally().upload_calls == 1).await;
    let second = exchange(address, LOGIN).await;
    assert!(second.contains("UserAlreadyLoggedInFault"));
    assert_eq!(five9.tally().concurrency_refusals, 1);

    drop(first);
    until(|| five9.shared.slot.available_permits() == 1).await;
    assert_eq!(five9.list("spring"), ["2025550101"]);
}

#[tokio::test]
async fn half_a_request_applies_nothing_and_holds_up_nobody() {
    let (five9, address) = start(Duration::ZERO).await;
    let _stalled = send(address, LOGIN, 40).await;
    drop(send(address, LOGIN, 40).await);
    assert!(exchange(address, LOGIN).await.contains("addToListResponse"));
    assert_eq!(five9.tally().upload_calls, 1);
}

#[tokio::test]
async fn a_dropped_simulator_stops_serving() {
    let (five9, address) = start(Duration::ZERO).await;
    assert!(exchange(address, LOGIN).await.contains("200 OK"));
    let shared = Arc::downgrade(&five9.shared);
    drop(five9);
    until(|| shared.strong_count() == 0).await;
}
