//! `batchd load`, from the command's start until every row has its result.

use std::fmt::Write as _;
use std::io::Write as _;
use std::time::{Duration, Instant};

use zip::write::SimpleFileOptions;

use crate::daemon::Daemon;
use crate::process::Process;
use crate::records::{self, FIELDS};
use crate::{Options, heading, per_second};

fn content(format: &str, rows: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(2);
    let rows = (0..rows).map(|number| records::values(number, 16, &mut rng));
    let mut text = String::new();
    match format {
        "csv" => [FIELDS.map(String::from)]
            .into_iter()
            .chain(rows)
            .for_each(|row| text.extend([&row.join(","), "\r\n"])),
        "xlsx" => {
            return workbook([FIELDS.map(String::from)].into_iter().chain(rows))
                .expect("memory is writable");
        }
        _ => {
            for row in rows {
                text.push_str(if format == "jsonl" {
                    ""
                } else if text.is_empty() {
                    "["
                } else {
                    ","
                });
                records::write_json(&row, &mut text);
                text.push('\n');
            }
            text.push_str(if format == "jsonl" { "" } else { "]" });
        }
    }
    text.into_bytes()
}

/// Text is inline, and phone numbers and scores are numbers.
fn workbook(rows: impl Iterator<Item = [String; 8]>) -> zip::result::ZipResult<Vec<u8>> {
    const OFFICE: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut sheet = String::from("<worksheet><sheetData>");
    for (row, number) in rows.zip(1..) {
        let _ = write!(sheet, r#"<row r="{number}">"#);
        for (cell, column) in row.iter().zip('A'..) {
            let _ = match cell.parse::<u64>() {
                Ok(_) => write!(sheet, r#"<c r="{column}{number}"><v>{cell}</v></c>"#),
                Err(_) => write!(
                    sheet,
                    r#"<c r="{column}{number}" t="inlineStr"><is><t>{cell}</t></is></c>"#
                ),
            };
        }
        sheet.push_str("</row>");
    }
    let relation = |kind, target| {
        format!(
            r#"<Relationships><Relationship Id="one" Type="{OFFICE}/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, part) in [
        ("_rels/.rels", relation("officeDocument", "xl/workbook.xml")),
        (
            "xl/_rels/workbook.xml.rels",
            relation("worksheet", "worksheets/sheet1.xml"),
        ),
        (
            "xl/workbook.xml",
            format!(
                r#"<workbook xmlns:r="{OFFICE}"><sheets><sheet name="Contacts" sheetId="1" r:id="one"/></sheets></workbook>"#
            ),
        ),
        (
            "xl/worksheets/sheet1.xml",
            sheet + "</sheetData></worksheet>",
        ),
    ] {
        zip.start_file(
            name,
            SimpleFileOptions::default()
                .compression_method(zip::CompressionMethod::Deflated)
                .compression_level(Some(1)),
        )?;
        zip.write_all(part.as_bytes())?;
    }
    Ok(zip.finish()?.into_inner())
}

pub fn run(options: &Options) {
    heading(&[
        "Load",
        "Rows",
        "Rows/s",
        "CPU µs/row",
        "Daemon MB",
        "Command MB",
        "`--out` rows/s",
    ]);
    for (format, target) in [
        ("csv", "plain"),
        ("jsonl", "plain"),
        ("json", "plain"),
        ("xlsx", "plain"),
        ("csv", "two_steps"),
    ] {
        let name = format!(
            "{format} through {}",
            if target == "plain" {
                "a task"
            } else {
                "a flow of two steps"
            }
        );
        for rows in [100_000, 1_000_000]
            .map(|rows| options.scaled(rows))
            .into_iter()
            .filter(|_| options.wants(&name))
        {
            let daemon = Daemon::start(options, &[]);
            std::fs::write(daemon.dir.path().join("rows"), content(format, rows))
                .expect("the scratch directory is writable");
            rustix::fs::sync();
            let (mut command_mb, began) = (0, Instant::now());
            let mut command = Process::spawn(
                daemon
                    .command(&["load", target, "rows"])
                    .stderr(std::process::Stdio::null()),
            );
            while command.exit_code().is_none() {
                command_mb = command_mb.max(command.peak_mb());
                std::thread::sleep(Duration::from_millis(5));
            }
            let (rate, cpu) = (
                per_second(rows, began.elapsed()),
                daemon.process.cpu().as_secs_f64() * 1e6 / rows as f64,
            );
            assert_eq!(command.exit_code(), Some(0), "every row is delivered");
            let job = daemon.get("/v1/jobs");
            let out = per_second(
                rows,
                daemon.run(&[
                    "show",
                    job["jobs"][0]["id"].as_str().unwrap_or_default(),
                    "--out",
                    "results.csv",
                ]),
            );
            println!(
                "| {name} | {} | {rate} | {cpu:.1} | {} | {command_mb} | {out} |",
                indicatif::HumanCount(rows as u64),
                daemon.process.peak_mb()
            );
        }
    }
}
