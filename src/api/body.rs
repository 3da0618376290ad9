//! Reads request bodies, within the limits on size, time and memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use bytes::Bytes;
use bytesize::ByteSize;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::error::{ApiError, ApiResult};
use crate::limits::{MAX_BODY_BYTES, MAX_SILENCE};

/// A body that arrives more slowly than this, on average, is given up.
const SLOWEST_BYTES_PER_SECOND: u64 = 64 << 10;

pub struct Upload {
    body: Body,
    limit: u64,
    received: u64,
    began: Instant,
}

impl Upload {
    pub fn new(body: Body, limit: u64) -> ApiResult<Upload> {
        let upload = Upload {
            body,
            limit,
            received: 0,
            began: Instant::now(),
        };
        upload.check(upload.body.size_hint().lower())?;
        Ok(upload)
    }

    fn check(&self, bytes: u64) -> ApiResult<()> {
        let too_large = || {
            format!(
                "the body is over the limit of {}; send it in several parts",
                ByteSize(self.limit)
            )
        };
        (bytes <= self.limit).then_some(()).ok_or_else(|| {
            ApiError::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "request_too_large",
                too_large(),
            )
        })
    }

    pub async fn next(&mut self) -> ApiResult<Option<Bytes>> {
        loop {
            // A small body has nearly always arrived with its head, and needs no timer.
            let frame = match self.body.frame().now_or_never() {
                Some(frame) => frame,
                None => {
                    let earned =
                        self.began + Duration::from_secs(self.received / SLOWEST_BYTES_PER_SECOND);
                    let slow = |_| {
                        ApiError::new(
                            StatusCode::REQUEST_TIMEOUT,
                            "slow_request",
                            "the body arrived too slowly; nothing was stored, so send it again",
                        )
                    };
                    tokio::time::timeout_at(
                        earned.min(Instant::now()) + MAX_SILENCE,
                        self.body.frame(),
                    )
                    .await
                    .map_err(slow)?
                }
            };
            let broken = |error| {
                ApiError::malformed(
                    "broken_body",
                    format!("the body broke off ({error}); nothing was stored, so send it again"),
                )
            };
            let Some(frame) = frame.transpose().map_err(broken)? else {
                return Ok(None);
            };
            if let Ok(data) = frame.into_data() {
                self.received += data.len() as u64;
                self.check(self.received)?;
                return Ok(Some(data));
            }
        }
    }
}

/// A whole body, and its share of the memory that all bodies together may take.
pub async fn whole(
    body: Body,
    memory: &Semaphore,
) -> ApiResult<(Bytes, Option<SemaphorePermit<'_>>)> {
    /// So that callers with large bodies cannot crowd out those with single records.
    const UNCOUNTED_BYTES: u64 = 16 << 10;
    let mut upload = Upload::new(body, MAX_BODY_BYTES as u64)?;
    let (mut parts, mut share) = (Vec::new(), None::<SemaphorePermit>);
    while let Some(part) = upload.next().await? {
        if upload.received > UNCOUNTED_BYTES {
            let busy = |_| {
                ApiError::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "busy",
                    "too many large requests are arriving at once; send this one again shortly",
                )
            };
            let more = memory.try_acquire_many(part.len() as u32).map_err(busy)?;
            match &mut share {
                Some(share) => share.merge(more),
                None => share = Some(more),
            }
        }
        if upload.body.is_end_stream() && parts.is_empty() {
            return Ok((part, share));
        }
        parts.push(part);
    }
    Ok((parts.concat().into(), share))
}

/// For routes whose parameters are in the query: a scope in the body would silently mean "all".
pub async fn none(body: Body, memory: &Semaphore) -> ApiResult<()> {
    let (bytes, _) = whole(body, memory).await?;
    let message = "this route reads no body; give its parameters in the query, as in ?task=ID";
    matches!(bytes.trim_ascii(), b"" | b"{}")
        .then_some(())
        .ok_or_else(|| ApiError::malformed("unexpected_body", message))
}
