//! Results by id, and the feed of all of them.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::App;
use super::auth::{Admin, Caller};
use super::error::ApiResult;
use super::form::Form;
use super::params::{self, Nothing, Params, Segment};
use super::submit::with_way_back;
use crate::batcher::views::{RecordResult, Story};
use crate::batcher::{Found, Subject};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// Hold the reply until the end has come or this time is up.
    #[serde(default, deserialize_with = "params::wait")]
    #[param(value_type = Option<String>, example = "1s")]
    pub wait: Duration,
}

/// One record's result
#[utoipa::path(
    get, path = "/v1/records/{id}", tag = "records", params(("id" = String, Path), WaitQuery),
    responses((status = 200, description = "The result is final", body = RecordResult), (status = 202, description = "It is pending", body = RecordResult)),
)]
pub async fn record(
    State(app): State<Arc<App>>,
    Caller(audience): Caller,
    Segment(id): Segment,
    Params(query): Params<WaitQuery>,
) -> ApiResult<Response> {
    let id = params::id("record", &id)?;
    let (waiter, waiting) = app.daemon.waiter(query.wait);
    let mut found = app
        .daemon
        .look(move |batcher| batcher.results(&[id], waiter))
        .await?;
    if let Some(waiting) = waiting {
        found = waiting.found().await;
    }
    Ok(with_way_back(
        Form::One.reply(Default::default(), 1, |_, out| {
            found.write(id, audience, out)
        }),
        !query.wait.is_zero(),
        || None,
    ))
}

/// One record's result, with its queue and its batch
#[utoipa::path(get, path = "/v1/records/{id}/story", tag = "inspection", params(("id" = String, Path)), responses((status = 200, description = "The story", body = Story)))]
pub async fn story(
    State(app): State<Arc<App>>,
    _: Admin,
    Segment(id): Segment,
    _: Params<Nothing>,
) -> ApiResult<Json<Story>> {
    let id = params::id("record", &id)?;
    Ok(Json(
        app.daemon.look(move |batcher| batcher.story(id)).await?,
    ))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FeedQuery {
    /// The `next` of an earlier page, or `latest` to skip all so far. Without it, the oldest kept.
    after: Option<String>,
    /// At most this many results: 1,000 unless given, 10,000 at most.
    limit: Option<usize>,
    /// Hold an empty reply until there is a result or this time is up.
    #[serde(default, deserialize_with = "params::wait")]
    #[param(value_type = Option<String>, example = "1s")]
    wait: Duration,
}

#[derive(Deserialize, ToSchema)]
pub struct Feed {
    pub results: Vec<RecordResult>,
    /// Pass it as `after`. It stays valid across restarts, for as long as results are kept.
    pub next: String,
}

/// Finished results, in the order in which they finished
#[utoipa::path(get, path = "/v1/results", tag = "records", params(FeedQuery), responses((status = 200, description = "A page, which may be empty", body = Feed)))]
pub async fn feed(
    State(app): State<Arc<App>>,
    Caller(audience): Caller,
    Params(query): Params<FeedQuery>,
) -> ApiResult<Response> {
    let limit = params::page_size(query.limit, 1000);
    let latest = query.after.as_deref() == Some("latest");
    let after = query
        .after
        .filter(|after| !latest && !after.is_empty())
        .map(|after| after.parse())
        .transpose()?;
    let (waiter, waiting) = app.daemon.waiter(query.wait);
    let mut page = app
        .daemon
        .look(move |batcher| {
            let page = batcher.feed(
                if latest {
                    Some(batcher.feed_end())
                } else {
                    after
                },
                limit,
            )?;
            if let Some(waiter) = waiter.filter(|_| page.ids.is_empty()) {
                batcher.wait(waiter, vec![Subject::Feed], Found::default());
            }
            Ok(page)
        })
        .await?;
    if let Some(waiting) = waiting.filter(|_| page.ids.is_empty()) {
        waiting.found().await;
        page = app
            .daemon
            .look(move |batcher| batcher.feed(Some(page.next), limit))
            .await?;
    }
    let mut body = String::from(r#"{"results":["#);
    for (index, id) in page.ids.iter().enumerate() {
        body.push_str(if index == 0 { "" } else { "," });
        page.found.write(*id, audience, &mut body);
    }
    let _ = writeln!(body, r#"],"next":"{}"}}"#, page.next);
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
}
