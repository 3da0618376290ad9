//! Looking at executions, and cancelling one.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::App;
use super::auth::{Admin, Caller};
use super::error::ApiResult;
use super::form::Form;
use super::params::{self, Nothing, Params, Segment};
use super::results::WaitQuery;
use super::submit::with_way_back;
use crate::batcher::views::ExecutionResult;
use crate::batcher::{Audience, Executions};
use crate::daemon::Waiting;
use crate::model::{ExecutionId, ExecutionStatus};

/// Waits if asked to, and writes the executions as they are then.
pub(super) async fn reply(
    app: &App,
    form: Form,
    audience: Audience,
    mut executions: Executions,
    waiting: Option<Waiting<'_>>,
) -> ApiResult<Response> {
    let waited = waiting.is_some();
    if let Some(waiting) = waiting {
        let ids: Vec<_> = executions.list.iter().map(|(id, _)| *id).collect();
        waiting.found().await;
        // If the daemon has stopped meanwhile, the caller must still learn the ids.
        executions = app
            .daemon
            .look(|batcher| batcher.executions(ids.into_iter(), None))
            .await
            .unwrap_or(executions);
    }
    let reply = form.reply(Default::default(), executions.list.len(), |index, out| {
        executions.write(index, audience, out)
    });
    Ok(with_way_back(reply, waited, || {
        (form == Form::One).then(|| format!("/v1/executions/{}", executions.list[0].0))
    }))
}

/// One execution, with the results of its steps
#[utoipa::path(
    get, path = "/v1/executions/{id}", tag = "flows", params(("id" = String, Path), WaitQuery),
    responses((status = 200, description = "It has ended", body = ExecutionResult), (status = 202, description = "It is running", body = ExecutionResult)),
)]
pub async fn execution(
    State(app): State<Arc<App>>,
    Caller(audience): Caller,
    Segment(id): Segment,
    Params(query): Params<WaitQuery>,
) -> ApiResult<Response> {
    let id = params::id("execution", &id)?;
    let (waiter, waiting) = app.daemon.waiter(query.wait);
    let executions = app
        .daemon
        .look(move |batcher| batcher.executions([id].into_iter(), waiter))
        .await?;
    reply(&app, Form::One, audience, executions, waiting).await
}

/// Cancel an execution
///
/// Its record is withdrawn unless the vendor has it, and no further step starts.
#[utoipa::path(
    post, path = "/v1/executions/{id}/cancel", tag = "flows", params(("id" = String, Path)),
    responses((status = 200, description = "It has ended", body = ExecutionResult), (status = 202, description = "It ends with its open call", body = ExecutionResult)),
)]
pub async fn cancel_execution(
    State(app): State<Arc<App>>,
    _: Admin,
    Segment(id): Segment,
    _: Params<Nothing>,
) -> ApiResult<Response> {
    let id = params::id("execution", &id)?;
    app.daemon
        .ask(move |batcher| batcher.cancel_execution(id))
        .await?;
    tracing::info!(execution = %id, "cancel");
    let executions = app
        .daemon
        .look(move |batcher| batcher.executions([id].into_iter(), None))
        .await?;
    reply(&app, Form::One, Audience::Admin, executions, None).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ExecutionQuery {
    flow: Option<String>,
    #[param(inline)]
    status: Option<ExecutionStatus>,
    /// The `next` of an earlier page.
    #[serde(default, deserialize_with = "params::parsed")]
    #[param(value_type = Option<String>)]
    after: Option<ExecutionId>,
    limit: Option<usize>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ExecutionPage {
    #[schema(value_type = Vec<ExecutionResult>)]
    pub executions: Vec<Box<RawValue>>,
    /// A page may be short or empty and still have a next.
    pub next: Option<String>,
}

/// Executions, newest first
#[utoipa::path(get, path = "/v1/executions", tag = "flows", params(ExecutionQuery), responses((status = 200, description = "A page", body = ExecutionPage)))]
pub async fn executions(
    State(app): State<Arc<App>>,
    _: Admin,
    Params(query): Params<ExecutionQuery>,
) -> ApiResult<Json<ExecutionPage>> {
    let limit = params::page_size(query.limit, 100);
    let (found, next) = app
        .daemon
        .look(move |batcher| {
            batcher.list_executions(query.flow.as_deref(), query.status, query.after, limit)
        })
        .await?;
    let written = (0..found.list.len()).filter_map(|index| {
        let mut json = String::new();
        found.write(index, Audience::Admin, &mut json);
        RawValue::from_string(json).ok()
    });
    Ok(Json(ExecutionPage {
        executions: written.collect(),
        next: next.map(|id| id.to_string()),
    }))
}
