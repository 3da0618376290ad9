//! Loading files, and following the jobs that they become.

use std::io::Write;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::App;
use super::auth::Admin;
use super::body::Upload;
use super::error::{ApiError, ApiResult};
use super::inspect::PageQuery;
use super::openapi::{File, KeyHeader, Vars};
use super::params::{self, Params, Segment, WithVars};
use super::results::WaitQuery;
use super::submit;
use crate::batcher::views::JobView;
use crate::batcher::{Found, RowResult, Subject, Target};
use crate::daemon::{Load, Loaded, Room, unspooled};
use crate::import::{self, Layout, ResultsWriter, RowOutcome};
use crate::limits::MAX_FILE_BYTES;
use crate::model::{ErrorCode, word};

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LoadQuery {
    /// The task or flow that each row goes to.
    pub target: String,
    /// The file's name, to be shown with the job.
    pub name: Option<String>,
    /// Check the file and plan the calls; store and send nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// Make a new job even if this content, target and vars have been loaded.
    #[serde(default)]
    pub again: bool,
    /// `csv`, `xlsx`, `json` or `jsonl`. Without it, the content decides.
    #[param(value_type = Option<String>, pattern = "^(csv|xlsx|json|jsonl)$")]
    pub format: Option<import::Format>,
    /// For a file with no byte-order mark that is not UTF-8, such as `windows-1252`.
    pub encoding: Option<String>,
    #[param(value_type = Option<String>, min_length = 1, max_length = 1)]
    pub delimiter: Option<char>,
    pub sheet: Option<String>,
}

fn status_of(job: &JobView) -> StatusCode {
    if job.finished_at.is_some() {
        StatusCode::OK
    } else {
        StatusCode::ACCEPTED
    }
}

/// Load a file: one record or execution for each row
///
/// The reply comes when every row is stored. Nothing is sent before that, and sending the same
/// request again resumes the job.
#[utoipa::path(
    post, path = "/v1/jobs", tag = "jobs", params(LoadQuery, Vars, KeyHeader),
    request_body(content = File, content_type = "application/octet-stream"),
    responses((status = 200, description = "A dry run's plan, or a job that has ended", body = Loaded), (status = 202, description = "The job is running", body = Loaded)),
)]
pub async fn load(
    State(app): State<Arc<App>>,
    _: Admin,
    WithVars(vars, query): WithVars<LoadQuery>,
    request: Request,
) -> ApiResult<(StatusCode, Json<Loaded>)> {
    let LoadQuery {
        target,
        name,
        dry_run,
        again,
        format,
        encoding,
        delimiter,
        sheet,
    } = query;
    let (target, key) = (
        Target::find(&app.daemon.live().profile, "task or flow", &target)?,
        submit::key_hash(request.headers())?,
    );
    let media = request.headers().get(header::CONTENT_TYPE);
    if media.is_some_and(|media| media.as_bytes().starts_with(b"multipart/")) {
        let message =
            "the body is a form; send the file itself, as with `curl --data-binary @FILE`";
        return Err(ApiError::malformed("unreadable_file", message));
    }
    let mut upload = Upload::new(request.into_body(), MAX_FILE_BYTES)?;
    let (mut spool, mut content, mut room) = (
        app.daemon.spool().map_err(unspooled)?,
        blake3::Hasher::new(),
        Room::default(),
    );
    while let Some(part) = upload.next().await? {
        room.take(&app.daemon, part.len()).await?;
        content.update(&part);
        tokio::task::block_in_place(|| spool.write_all(&part)).map_err(unspooled)?;
    }
    let options = import::Options {
        format,
        encoding,
        delimiter,
        sheet,
    };
    let file_name = name.unwrap_or_default().chars().take(255).collect();
    let loaded = app
        .daemon
        .load(Load {
            target,
            vars,
            file: spool.into_temp_path(),
            content,
            file_name,
            options,
            key,
            again,
            dry_run,
        })
        .await?;
    Ok((
        loaded.job.as_ref().map_or(StatusCode::OK, status_of),
        Json(loaded),
    ))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct JobList {
    pub jobs: Vec<JobView>,
    pub next: Option<String>,
}

/// Jobs, newest first
#[utoipa::path(get, path = "/v1/jobs", tag = "jobs", params(PageQuery), responses((status = 200, description = "A page", body = JobList)))]
pub async fn jobs(
    State(app): State<Arc<App>>,
    _: Admin,
    Params(query): Params<PageQuery>,
) -> ApiResult<Json<JobList>> {
    let (before, limit) = (
        query.after.map(|id| params::id("job", &id)).transpose()?,
        params::page_size(query.limit, 100),
    );
    let jobs = app
        .daemon
        .look(move |batcher| Ok(batcher.job_views(before, limit)))
        .await?;
    Ok(Json(JobList {
        next: jobs.get(limit - 1).map(|last| last.id.clone()),
        jobs,
    }))
}

/// One job's progress
#[utoipa::path(
    get, path = "/v1/jobs/{id}", tag = "jobs", params(("id" = String, Path), WaitQuery),
    responses((status = 200, description = "It has ended", body = JobView), (status = 202, description = "It is running", body = JobView)),
)]
pub async fn job(
    State(app): State<Arc<App>>,
    _: Admin,
    Segment(id): Segment,
    Params(query): Params<WaitQuery>,
) -> ApiResult<(StatusCode, Json<JobView>)> {
    let id = params::id("job", &id)?;
    let (waiter, waiting) = app.daemon.waiter(query.wait);
    let mut job = app
        .daemon
        .look(move |batcher| {
            let job = batcher.job_view(id)?;
            if let Some(waiter) = waiter.filter(|_| job.finished_at.is_none()) {
                batcher.wait(waiter, vec![Subject::Job(id)], Found::default());
            }
            Ok(job)
        })
        .await?;
    if let Some(waiting) = waiting.filter(|_| job.finished_at.is_none()) {
        waiting.found().await;
        job = app
            .daemon
            .look(move |batcher| Ok(batcher.job_view(id)?))
            .await?;
    }
    Ok((status_of(&job), Json(job)))
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ResultsFormat {
    #[default]
    Csv,
    Jsonl,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ResultsQuery {
    /// `csv` repeats the input's cells; `jsonl` names each row by its line.
    #[serde(default)]
    #[param(inline)]
    format: ResultsFormat,
}

/// One line of a job's results as JSON Lines.
#[derive(Serialize, Deserialize)]
pub struct RowLine {
    pub line: u64,
    pub status: String,
    /// The vendor has or may have one of the row's records.
    pub gone: bool,
    pub error_code: Option<ErrorCode>,
    pub error_message: Option<String>,
    pub record_id: Option<String>,
}

fn write_row(row: RowResult, csv: Option<&mut ResultsWriter>, out: &mut Vec<u8>) {
    let ((error_code, error_message), record_id) =
        (row.error.unzip(), row.record.map(|id| id.to_string()));
    if let Some(csv) = csv {
        let (error_code, error_message) = (
            &error_code.map(word).unwrap_or_default(),
            &error_message.unwrap_or_default(),
        );
        csv.row(
            &row.input,
            RowOutcome {
                status: &row.status,
                error_code,
                error_message,
                record_id: &record_id.unwrap_or_default(),
            },
            out,
        );
    } else {
        let _ = serde_json::to_writer(
            &mut *out,
            &RowLine {
                line: row.line,
                status: row.status,
                gone: row.gone,
                error_code,
                error_message,
                record_id,
            },
        );
        out.push(b'\n');
    }
}

/// Every row of a job, in order, with what has become of it
#[utoipa::path(
    get, path = "/v1/jobs/{id}/results", tag = "jobs", params(("id" = String, Path), ResultsQuery),
    responses((status = 200, description = "The rows", content((String = "text/csv"), (String = "application/x-ndjson")))),
)]
pub async fn job_results(
    State(app): State<Arc<App>>,
    _: Admin,
    Segment(id): Segment,
    Params(query): Params<ResultsQuery>,
) -> ApiResult<Response> {
    let id = params::id("job", &id)?;
    let layout: Layout = serde_json::from_str(
        &app.daemon
            .look(move |batcher| Ok(batcher.job_layout(id)?))
            .await?,
    )
    .unwrap_or_default();
    let mut csv = (query.format == ResultsFormat::Csv).then(|| ResultsWriter::new(&layout));
    let media = if csv.is_some() {
        "text/csv; charset=utf-8"
    } else {
        "application/x-ndjson"
    };
    let mut header = Vec::new();
    csv.iter_mut().for_each(|csv| csv.header(&mut header));
    let page_from = move |index| {
        app.daemon
            .ask(move |batcher| Ok(batcher.job_results(id, index)))
    };
    let pages = futures_util::stream::try_unfold(
        (page_from(0), 0, csv, header, page_from),
        |(page, index, mut csv, mut out, page_from)| async move {
            let rows = page.await??;
            let next = index + rows.len() as u64;
            // The next page is read while this one is written.
            let page = page_from(next);
            rows.into_iter()
                .for_each(|row| write_row(row, csv.as_mut(), &mut out));
            Ok::<_, crate::batcher::Error>(
                (!out.is_empty()).then(|| (out, (page, next, csv, Vec::new(), page_from))),
            )
        },
    );
    Ok(([(header::CONTENT_TYPE, media)], Body::from_stream(pages)).into_response())
}
