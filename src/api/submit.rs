//! Submitting records and starting executions.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::response::Response;
use serde::Deserialize;
use tokio::sync::SemaphorePermit;
use utoipa::IntoParams;

use super::auth::{Admin, Caller};
use super::error::{ApiError, ApiResult};
use super::form::{self, Form};
use super::openapi::{Input, Inputs, KeyHeader, Many, Vars};
use super::params::{self, Nothing, Segment, WithVars};
use super::{App, body, executions};
use crate::batcher::views::{ExecutionResult, RecordResult};
use crate::batcher::{Audience, Found, Preparer, Refusal, Submission, Target};
use crate::daemon;
use crate::store::{Accepted, IdempotencyKey};

/// Resolving a longer body would keep the other requests of its thread waiting.
const BLOCKING_BYTES: usize = 1 << 20;
const MAX_KEY_BYTES: usize = 255;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SubmitQuery {
    /// Hold the reply until every result is final or this time is up.
    #[serde(default, deserialize_with = "params::wait")]
    #[param(value_type = Option<String>, example = "1s")]
    wait: Duration,
    /// Send each record alone and at once, and keep its request and reply.
    #[serde(default)]
    trace: bool,
    /// Flush the queues that these records join.
    #[serde(default)]
    flush: bool,
}

fn short_hash(hasher: &blake3::Hasher) -> [u8; 12] {
    *hasher
        .finalize()
        .as_bytes()
        .first_chunk()
        .expect("a hash has 32 bytes")
}

pub(super) fn key_hash(headers: &HeaderMap) -> ApiResult<Option<[u8; 12]>> {
    let Some(key) = headers.get("idempotency-key").map(HeaderValue::as_bytes) else {
        return Ok(None);
    };
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Err(ApiError::malformed(
            "bad_idempotency_key",
            format!("an Idempotency-Key has 1 to {MAX_KEY_BYTES} bytes"),
        ));
    }
    Ok(Some(short_hash(blake3::Hasher::new().update(key))))
}

/// `wait` and `flush` are left out: they do not change what is stored.
fn request_hash(target: &Target, vars: &[(String, String)], trace: bool, body: &[u8]) -> [u8; 12] {
    let mut hasher = blake3::Hasher::new();
    let texts = vars
        .iter()
        .flat_map(|(name, value)| [name.as_str(), value])
        .chain([target.id()]);
    hasher
        .update(&[u8::from(trace)])
        .update(&(vars.len() as u64).to_le_bytes());
    for text in texts {
        hasher
            .update(&(text.len() as u64).to_le_bytes())
            .update(text.as_bytes());
    }
    short_hash(hasher.update(body))
}

async fn receive<'a>(
    app: &'a App,
    target: Target,
    vars: Vec<(String, String)>,
    query: &SubmitQuery,
    headers: &HeaderMap,
    body: Body,
) -> ApiResult<(Form, Submission, Option<SemaphorePermit<'a>>)> {
    let key = key_hash(headers)?;
    let (bytes, share) = body::whole(body, &app.bodies).await?;
    let text = form::text(&bytes)?;
    let form = Form::of(headers, text);
    let resolve = || {
        let mut preparer = Preparer::new(&target, &vars);
        preparer.reserve(text.len() + 128);
        form.split(text, |input| preparer.push(input))
            .map(|()| preparer.take())
    };
    let prepared = if text.len() > BLOCKING_BYTES {
        tokio::task::block_in_place(resolve)
    } else {
        resolve()
    }?;
    let key = key.map(|key| IdempotencyKey {
        key,
        request: request_hash(&target, &vars, query.trace, &bytes),
    });
    Ok((
        form,
        Submission {
            target,
            vars,
            prepared,
            trace: query.trace,
            flush: query.flush,
            key,
        },
        share,
    ))
}

/// Tells a caller whose wait has ended without a result where and when to come back.
pub(super) fn with_way_back(
    mut response: Response,
    waited: bool,
    location: impl FnOnce() -> Option<String>,
) -> Response {
    if waited && response.status() == StatusCode::ACCEPTED {
        response
            .headers_mut()
            .insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        response
            .headers_mut()
            .extend(location().and_then(|path| Some((header::LOCATION, path.try_into().ok()?))));
    }
    response
}

/// Submit one record or many
///
/// The request is stored whole or not at all, and the reply comes after it is synced. The reply has
/// the form of the request, with a result for each input, in order.
#[utoipa::path(
    post, path = "/v1/tasks/{task_id}/records", tag = "records",
    params(("task_id" = String, Path), SubmitQuery, Vars, KeyHeader),
    request_body(content((Inputs = "application/json"), (String = "application/x-ndjson"))),
    responses(
        (status = 200, description = "Every result is final", content((Many<RecordResult> = "application/json"), (String = "application/x-ndjson"))),
        (status = 202, description = "Stored; some result is pending", content((Many<RecordResult> = "application/json"), (String = "application/x-ndjson"))),
    ),
)]
pub async fn submit_records(
    State(app): State<Arc<App>>,
    Caller(audience): Caller,
    Segment(task): Segment,
    WithVars(vars, query): WithVars<SubmitQuery>,
    request: Request,
) -> ApiResult<Response> {
    let target = Target::find(&app.daemon.live().profile, "task", &task)?;
    submit(&app, audience, target, vars, query, request).await
}

/// The task of a submission whose path needs no decoding.
pub(super) fn task_in_path<'a>(method: &Method, uri: &'a Uri) -> Option<&'a str> {
    let task = uri
        .path()
        .strip_prefix("/v1/tasks/")?
        .strip_suffix("/records")?;
    (method == Method::POST
        && !task.is_empty()
        && !task.bytes().any(|byte| matches!(byte, b'/' | b'%')))
    .then_some(task)
}

/// [`submit_records`] for a request that [`task_in_path`] has recognised.
pub(super) async fn unrouted(app: &App, request: Request) -> ApiResult<Response> {
    let audience = app.tokens.audience(request.headers())?;
    let WithVars(vars, query) = WithVars::of(request.uri())?;
    let task = task_in_path(request.method(), request.uri()).unwrap_or_default();
    let target = Target::find(&app.daemon.live().profile, "task", task)?;
    submit(app, audience, target, vars, query, request).await
}

async fn submit(
    app: &App,
    audience: Audience,
    target: Target,
    vars: Vec<(String, String)>,
    query: SubmitQuery,
    request: Request,
) -> ApiResult<Response> {
    let (Parts { headers, .. }, body) = request.into_parts();
    let (form, mut submission, share) = receive(app, target, vars, &query, &headers, body).await?;
    let (waiter, waiting) = app.daemon.waiter(query.wait);
    // The submission comes back, to be freed where it was made.
    let (ids, mut found, _) = app
        .daemon
        .ask(move |batcher| {
            let may_have_ended = submission.key.is_some() || waiter.is_some();
            let Accepted::Records(ids) = batcher.submit(&mut submission)? else {
                return Err(Refusal::key_reused().into());
            };
            let found = if may_have_ended {
                batcher.results(&ids, waiter)?
            } else {
                Found::default()
            };
            Ok((ids, found, submission.prepared))
        })
        .await?;
    drop(share);
    if let Some(waiting) = waiting {
        found = waiting.found().await;
    }
    let reply = form.reply(headers, ids.len(), |index, out| {
        found.write(ids[index], audience, out)
    });
    Ok(with_way_back(reply, !query.wait.is_zero(), || {
        (form == Form::One).then(|| format!("/v1/records/{}", ids[0]))
    }))
}

/// Start one execution or many
#[utoipa::path(
    post, path = "/v1/flows/{flow_id}/executions", tag = "flows",
    params(("flow_id" = String, Path), SubmitQuery, Vars, KeyHeader),
    request_body(content((Inputs = "application/json"), (String = "application/x-ndjson"))),
    responses(
        (status = 200, description = "Every execution has ended", content((Many<ExecutionResult> = "application/json"), (String = "application/x-ndjson"))),
        (status = 202, description = "Stored; some execution is running", content((Many<ExecutionResult> = "application/json"), (String = "application/x-ndjson"))),
    ),
)]
pub async fn start_executions(
    State(app): State<Arc<App>>,
    Caller(audience): Caller,
    Segment(flow): Segment,
    WithVars(vars, query): WithVars<SubmitQuery>,
    request: Request,
) -> ApiResult<Response> {
    let target = Target::find(&app.daemon.live().profile, "flow", &flow)?;
    let (Parts { headers, .. }, body) = request.into_parts();
    let (form, mut submission, share) = receive(&app, target, vars, &query, &headers, body).await?;
    let (waiter, waiting) = app.daemon.waiter(query.wait);
    let executions = app
        .daemon
        .ask(move |batcher| {
            let Accepted::Executions(ids) = batcher.submit(&mut submission)? else {
                return Err(Refusal::key_reused().into());
            };
            batcher.executions(ids.into_iter(), waiter)
        })
        .await?;
    drop(share);
    executions::reply(&app, form, audience, executions, waiting).await
}

/// Show the request that one record would make
///
/// Nothing is stored or sent, and secrets are left out.
#[utoipa::path(
    post, path = "/v1/tasks/{task_id}/preview", tag = "records",
    params(("task_id" = String, Path), Vars), request_body = Input,
    responses((status = 200, description = "The request's method, URL, headers and body", body = Object)),
)]
pub async fn preview(
    State(app): State<Arc<App>>,
    _: Admin,
    Segment(task): Segment,
    WithVars(vars, _): WithVars<Nothing>,
    request: Request,
) -> ApiResult<Json<serde_json::Value>> {
    let target = Target::find(&app.daemon.live().profile, "task or flow", &task)?;
    let (bytes, _share) = body::whole(request.into_body(), &app.bodies).await?;
    Ok(Json(daemon::preview(
        &app.daemon.live().profile,
        target.first_task(),
        &vars,
        form::text(&bytes)?,
    )?))
}
