//! Dead letters.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::auth::Admin;
use super::error::{ApiError, ApiResult};
use super::params::{self, Filtered};
use super::{App, body, control};
use crate::batcher::views::{DeadLetter, Moved};
use crate::batcher::{Cursor, LetterFilter, LetterMove, Scope};
use crate::model::{ErrorCode, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams, clap::Args)]
#[into_params(parameter_in = Query)]
pub struct Narrowing {
    /// Only this record
    #[arg(value_name = "ID")]
    pub id: Option<String>,
    /// Only this error code
    #[arg(long, value_name = "CODE")]
    #[param(inline)]
    pub error: Option<ErrorCode>,
    /// Only those that ended since this UTC time (2027-01-02T10:00:00Z) or this long ago (2h)
    #[arg(long, value_name = "TIME")]
    pub since: Option<String>,
    /// Only those that ended before this UTC time or this long ago
    #[arg(long, value_name = "TIME")]
    pub until: Option<String>,
}

fn moment(text: &str) -> ApiResult<Timestamp> {
    let ago = humantime::parse_duration(text)
        .ok()
        .map(|ago| SystemTime::now().checked_sub(ago).unwrap_or(UNIX_EPOCH));
    let at = ago.or_else(|| {
        humantime::parse_rfc3339_weak(text)
            .or_else(|_| humantime::parse_rfc3339_weak(&format!("{text} 00:00:00")))
            .ok()
    });
    let unreadable = || {
        ApiError::malformed(
            "bad_query",
            format!(
                "`{text}` is not a time; write it in UTC, as 2027-01-02T10:00:00Z, or as an age such as 2h"
            ),
        )
    };
    Ok(Timestamp::default()
        + at.ok_or_else(unreadable)?
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default())
}

fn filter(scope: Scope, narrowing: Narrowing) -> ApiResult<LetterFilter> {
    Ok(LetterFilter {
        scope,
        id: narrowing
            .id
            .map(|id| params::id("record", &id))
            .transpose()?,
        error: narrowing.error,
        since: narrowing.since.as_deref().map(moment).transpose()?,
        until: narrowing.until.as_deref().map(moment).transpose()?,
    })
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LetterQuery {
    /// The `next` of an earlier page.
    #[serde(default, deserialize_with = "params::parsed")]
    #[param(value_type = Option<String>)]
    after: Option<Cursor>,
    limit: Option<usize>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct LetterPage {
    pub dead_letters: Vec<DeadLetter>,
    /// All that are kept, whatever the filter.
    pub total: u64,
    /// A page may be short or empty and still have a next.
    pub next: Option<String>,
}

/// Records that were not delivered, oldest first, with their parameters
#[utoipa::path(get, path = "/v1/dead-letters", tag = "dead letters", params(Scope, Narrowing, LetterQuery), responses((status = 200, description = "A page", body = LetterPage)))]
pub async fn dead_letters(
    State(app): State<Arc<App>>,
    _: Admin,
    Filtered(scope, narrowing, query): Filtered<LetterQuery>,
) -> ApiResult<Json<LetterPage>> {
    let (filter, limit) = (
        filter(scope, narrowing)?,
        params::page_size(query.limit, 100),
    );
    Ok(Json(
        app.daemon
            .look(move |batcher| {
                let (dead_letters, next) =
                    batcher.dead_letters(&filter, query.after.unwrap_or_default(), limit)?;
                Ok(LetterPage {
                    dead_letters,
                    total: batcher.dead_letter_count(),
                    next: next.map(|next| next.to_string()),
                })
            })
            .await?,
    ))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReplayQuery {
    /// Count what would be replayed, and change nothing.
    #[serde(default)]
    dry_run: bool,
    /// Also replay records that the vendor may have applied.
    #[serde(default)]
    include_unknown: bool,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DiscardQuery {
    /// Count what would be discarded, and change nothing.
    #[serde(default)]
    dry_run: bool,
    /// Must be true when no filter is given.
    #[serde(default)]
    all: bool,
}

async fn move_letters(
    app: &App,
    filter: LetterFilter,
    how: LetterMove,
    dry_run: bool,
) -> ApiResult<Json<Moved>> {
    let filter = Arc::new(filter);
    let (mut packs, mut moved) = (None, Moved::default());
    while packs
        .as_ref()
        .is_none_or(|packs: &std::ops::Range<u64>| !packs.is_empty())
    {
        let filter = Arc::clone(&filter);
        (packs, moved) = app
            .daemon
            .ask(move |batcher| {
                let mut packs = packs.unwrap_or_else(|| batcher.letter_packs());
                batcher.move_letters(&filter, how, dry_run, &mut packs, &mut moved)?;
                Ok((Some(packs), moved))
            })
            .await?;
    }
    if !dry_run {
        control::log(
            if how == LetterMove::Discard {
                "discard"
            } else {
                "replay"
            },
            &filter.scope,
            moved.records,
        );
    }
    Ok(Json(moved))
}

/// Submit dead letters again, as new records that name the old
///
/// Replaying twice sends once, so a replay that was cut short can be repeated.
#[utoipa::path(post, path = "/v1/replay", tag = "dead letters", params(Scope, Narrowing, ReplayQuery), responses((status = 200, description = "Done", body = Moved)))]
pub async fn replay(
    State(app): State<Arc<App>>,
    _: Admin,
    Filtered(scope, narrowing, query): Filtered<ReplayQuery>,
    body: Body,
) -> ApiResult<Json<Moved>> {
    body::none(body, &app.bodies).await?;
    move_letters(
        &app,
        filter(scope, narrowing)?,
        LetterMove::Replay {
            include_unknown: query.include_unknown,
        },
        query.dry_run,
    )
    .await
}

/// Delete dead letters
#[utoipa::path(post, path = "/v1/discard", tag = "dead letters", params(Scope, Narrowing, DiscardQuery), responses((status = 200, description = "Done", body = Moved)))]
pub async fn discard(
    State(app): State<Arc<App>>,
    _: Admin,
    Filtered(scope, narrowing, query): Filtered<DiscardQuery>,
    body: Body,
) -> ApiResult<Json<Moved>> {
    body::none(body, &app.bodies).await?;
    if scope == Scope::default()
        && narrowing == Narrowing::default()
        && !query.all
        && !query.dry_run
    {
        return Err(control::needs_scope("discard"));
    }
    move_letters(
        &app,
        filter(scope, narrowing)?,
        LetterMove::Discard,
        query.dry_run,
    )
    .await
}
