//! `batchd token` and `batchd dashboard`.

use anyhow::{Context, Result};

use super::Outcome;
use super::reach::{self, DataDir, Reach};
use crate::api;
use crate::store::{Directory, StoreError};

const TOKEN_FILE: &str = "token";

fn stored(dir: &std::path::Path) -> Option<String> {
    std::fs::read_to_string(dir.join(TOKEN_FILE))
        .ok()
        .map(|token| token.trim().to_owned())
        .filter(|token| !token.is_empty())
}

/// `BATCHD_TOKEN`, or the directory's own, which is made when it is first needed.
pub fn admin_token(directory: &Directory) -> Result<String> {
    if let Some(token) = reach::secret_from_env("BATCHD_TOKEN").or_else(|| stored(directory.path()))
    {
        return Ok(token);
    }
    let token = api::new_token()?;
    directory
        .replace(TOKEN_FILE, &format!("{token}\n"))
        .map_err(StoreError::from)?;
    Ok(token)
}

pub async fn token(dir: DataDir) -> Outcome {
    let path = dir.path()?;
    let lasting = reach::secret_from_env("BATCHD_TOKEN").or_else(|| stored(&path));
    let token = match (lasting, Reach::contact(&dir).await) {
        (lasting, Ok(Some(contact))) => {
            let client = crate::client::Client::new(
                &contact.command_url,
                lasting.as_deref().unwrap_or_default(),
                Vec::new(),
            )?;
            if client
                .send(client.get(&["batches"]).query(&[("limit", 1)]))
                .await
                .is_ok()
            {
                client.token
            } else {
                note!(
                    "The daemon has its token from BATCHD_TOKEN; this other one is valid until it stops."
                );
                contact.token
            }
        }
        (Some(token), _) => token,
        (None, contact) => contact
            .map(|_| None)?
            .context("this directory has no token; its daemon takes one from BATCHD_TOKEN")?,
    };
    say!("{token}");
    Ok(true)
}

/// The token is in the fragment, which a browser never sends, and lasts until the daemon stops.
pub async fn dashboard(reach: Reach) -> Outcome {
    let client = reach.running().await?;
    let contact = if reach.url.is_none() {
        Reach::contact(&reach.dir).await?
    } else {
        None
    };
    // The callers' port is the one that an operator can forward; it may not be one to browse to.
    let url = contact
        .map(|contact| contact.url)
        .filter(|url| url.starts_with("http://127.") || url.starts_with("http://[::1]"));
    let token: String = form_urlencoded::byte_serialize(client.token.as_bytes()).collect();
    let link = format!("{}/#token={token}", url.unwrap_or(client.url));
    if reach.json {
        super::output::json(&serde_json::json!({"url": link}))
    } else {
        say!("{link}")
    }
    Ok(true)
}
