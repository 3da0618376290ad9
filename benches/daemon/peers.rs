//! The programs that batchd is measured beside.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::process::Process;
use crate::records::FIELDS;

/// One nginx worker that answers 202 and does nothing else.
pub fn yardstick(nginx: &Path, dir: &Path, port: u16) -> Process {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|name| format!("{name}_temp_path {name};"))
        .join(" ");
    let config = format!(
        "daemon off; master_process off; pid pid; error_log stderr; events {{ worker_connections 1024; }}
        http {{ access_log off; keepalive_requests 1000000000; {temporary} server {{ listen 127.0.0.1:{port}; return 202; }} }}"
    );
    std::fs::write(dir.join("nginx.conf"), config).expect("the scratch directory is writable");
    Process::listening(
        Command::new(nginx)
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(dir),
        port,
    )
}

#[derive(Clone, Copy, PartialEq)]
pub enum VectorSetup {
    Disk,
    Memory,
    /// A transform picks the fields. It also joins requests, so the buffer gets fewer, larger writes.
    DiskWithRemap,
}

/// Vector picks the same fields, groups by the same one, and batches by the same limits.
pub fn vector(
    vector: &Path,
    setup: VectorSetup,
    dir: &Path,
    port: u16,
    vendor_port: u16,
) -> Process {
    let mut config = json!({
        "data_dir": dir,
        "sources": {"callers": {
            "type": "http_server", "address": format!("127.0.0.1:{port}"), "strict_path": false,
            "framing": {"method": "newline_delimited"}, "decoding": {"codec": "json"},
        }},
        "sinks": {"vendor": {
            "type": "http", "inputs": ["callers"], "uri": format!("http://127.0.0.1:{vendor_port}/all/{{{{ list }}}}"),
            "encoding": {"codec": "json"}, "batch": {"max_events": 1000, "timeout_secs": 0.1}, "request": {"concurrency": 8},
            "buffer": if setup == VectorSetup::Memory {
                json!({"type": "memory", "max_events": 10_000})
            } else {
                json!({"type": "disk", "max_size": 4u64 << 30})
            },
        }},
    });
    if setup == VectorSetup::DiskWithRemap {
        let fields = FIELDS.map(|field| format!("\"{field}\": .{field}"));
        let source = format!(". = {{{}}}", fields.join(", "));
        config["transforms"]["pick"] =
            json!({"type": "remap", "inputs": ["callers"], "source": source});
        config["sinks"]["vendor"]["inputs"] = json!(["pick"]);
    } else {
        config["sinks"]["vendor"]["encoding"]["only_fields"] = json!(FIELDS);
    }
    std::fs::write(dir.join("vector.json"), config.to_string())
        .expect("the scratch directory is writable");
    Process::listening(
        Command::new(vector)
            .args(["--quiet", "--config"])
            .arg(dir.join("vector.json"))
            .stderr(Stdio::inherit()),
        port,
    )
}

/// Fluent Bit picks the same fields and groups by the same one. It has no limit on a batch's records.
pub fn fluent_bit(fluent_bit: &Path, dir: &Path, port: u16, vendor_port: u16) -> Process {
    let fields = FIELDS.map(|field| format!("  allowlist_key {field}\n"));
    let config = [
        "[SERVICE]\n  flush 0.1\n  log_level error\n  storage.path storage\n",
        "[INPUT]\n  name http\n  tag_key list\n  storage.type filesystem\n",
        &format!("  listen 127.0.0.1\n  port {port}\n"),
        "[FILTER]\n  name record_modifier\n  match *\n",
        &fields.concat(),
        "[OUTPUT]\n  name http\n  match *\n  uri /all\n  format json\n  json_date_key false\n",
        &format!("  host 127.0.0.1\n  port {vendor_port}\n"),
    ];
    std::fs::write(dir.join("fluent-bit.conf"), config.concat())
        .expect("the scratch directory is writable");
    Process::listening(
        Command::new(fluent_bit)
            .args(["--quiet", "--config", "fluent-bit.conf"])
            .current_dir(dir)
            .stderr(Stdio::null()),
        port,
    )
}
