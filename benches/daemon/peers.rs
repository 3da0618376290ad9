//! The programs that batchd is measured beside.

use std::path::Path;
use std::process::{Command, Stdio};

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

/// Vector picks the same fields, groups by the same one, and batches by the same limits.
pub fn vector(vector: &Path, dir: &Path, port: u16, vendor_port: u16, on_disk: bool) -> Process {
    let fields = FIELDS
        .map(|field| format!("\"{field}\": .{field}"))
        .join(", ");
    let config = serde_json::json!({
        "data_dir": dir,
        "sources": {"callers": {
            "type": "http_server", "address": format!("127.0.0.1:{port}"), "strict_path": false,
            "framing": {"method": "newline_delimited"}, "decoding": {"codec": "json"},
        }},
        "transforms": {"parameters": {"type": "remap", "inputs": ["callers"], "source": format!(". = {{{fields}}}")}},
        "sinks": {"vendor": {
            "type": "http", "inputs": ["parameters"], "uri": format!("http://127.0.0.1:{vendor_port}/all/{{{{ list }}}}"),
            "encoding": {"codec": "json"}, "batch": {"max_events": 1000, "timeout_secs": 0.1}, "request": {"concurrency": 8},
            "buffer": if on_disk {
                serde_json::json!({"type": "disk", "max_size": 4u64 << 30})
            } else {
                serde_json::json!({"type": "memory", "max_events": 10_000})
            },
        }},
    });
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
