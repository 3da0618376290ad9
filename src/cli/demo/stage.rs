//! The demo's simulator and daemon. Both go, with their files, when it is dropped.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Result, bail};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::process::{Child, Command};

use crate::api;
use crate::cli::reach::{Contact, PAUSE};
use crate::client::Client;
use crate::simulator::five9::{Five9, Options};

const PROFILE: &str = include_str!("../../../data/five9.yaml");
const PROFILE_URL: &str = "http://127.0.0.1:9000";
/// Five9 raises quotas for a customer who asks. Without that, an upload that the kill makes the
/// daemon repeat would be the twenty-first of the minute, and would wait for the next.
const QUOTA_MULTIPLIER: u64 = 2;
const RAISED_QUOTA: &str = "\n    rate_limits: [{class: upload, calls: 40, per: 1m}]";

pub struct Stage {
    pub five9: Five9,
    pub client: Client,
    daemon: Child,
    dir: TempDir,
}

/// Returns the daemon and its address once it is ready.
async fn serve(dir: &Path, listen: &str, token: &str) -> Result<(Child, String)> {
    let (data, log) = (dir.join("data"), dir.join("log"));
    let mut daemon = Command::new(std::env::current_exe()?)
        .args(["serve", "--listen", listen, "--min-free-disk", "16MB"])
        .arg("--profile")
        .arg(dir.join("profile.yaml"))
        .arg("--data-dir")
        .arg(&data)
        .env("BATCHD_TOKEN", token)
        .env("FIVE9_PASSWORD", Options::default().password)
        .env_remove("BATCHD_SUBMIT_TOKEN")
        .stdin(Stdio::null())
        .stderr(std::fs::File::create(&log)?)
        .kill_on_drop(true)
        .spawn()?;
    loop {
        if let Some(contact) =
            Contact::read(&data).filter(|contact| Some(contact.pid) == daemon.id())
        {
            return Ok((daemon, contact.url));
        } else if daemon.try_wait()?.is_some() {
            bail!(
                "the demo's daemon did not start:\n{}",
                std::fs::read_to_string(log)?
            );
        }
        tokio::time::sleep(PAUSE).await;
    }
}

impl Stage {
    pub async fn set() -> Result<Stage> {
        let (dir, token) = (
            tempfile::Builder::new().prefix("batchd-demo-").tempdir()?,
            api::new_token()?,
        );
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let profile = PROFILE.replace(
            PROFILE_URL,
            &format!("http://{}{RAISED_QUOTA}", listener.local_addr()?),
        );
        std::fs::write(dir.path().join("profile.yaml"), profile)?;
        let five9 = Five9::start(
            listener,
            Options {
                quota_multiplier: QUOTA_MULTIPLIER,
                ..Options::default()
            },
        );
        let (daemon, url) = serve(dir.path(), "127.0.0.1:0", &token).await?;
        Ok(Stage {
            five9,
            client: Client::new(&url, &token, Vec::new())?,
            daemon,
            dir,
        })
    }

    /// Kills the daemon with SIGKILL, and starts it again at the same address.
    pub async fn restart(&mut self) -> Result<()> {
        self.daemon.kill().await?;
        (self.daemon, _) = serve(
            self.dir.path(),
            self.client.url.trim_start_matches("http://"),
            &self.client.token,
        )
        .await?;
        Ok(())
    }
}
