//! `batchd executions`.

use super::reach::Reach;
use super::{Outcome, output};
use crate::api::executions::ExecutionPage;
use crate::batcher::views::ExecutionResult;
use crate::client;
use crate::model::{ExecutionStatus, word};

#[derive(clap::Args)]
pub struct Executions {
    /// Only this flow
    #[arg(long, value_name = "ID")]
    flow: Option<String>,
    /// Only those with this status
    #[arg(long, value_enum)]
    status: Option<ExecutionStatus>,
    /// At most this many, newest first
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    /// Only those older than this execution
    #[arg(long, value_name = "ID")]
    after: Option<String>,
    #[command(flatten)]
    reach: Reach,
}

pub async fn run(
    Executions {
        flow,
        status,
        limit,
        mut after,
        reach,
    }: Executions,
) -> Outcome {
    let line = reach.reading().await?;
    let mut executions = Vec::new();
    loop {
        let query = [
            ("flow", flow.clone()),
            ("status", status.map(word)),
            ("after", after),
            ("limit", Some((limit - executions.len()).to_string())),
        ];
        let page: ExecutionPage = line
            .client
            .json(line.client.get(&["executions"]).query(&query))
            .await?;
        executions.extend(page.executions);
        after = page.next;
        if after.is_none() || executions.len() >= limit {
            break;
        }
    }
    line.close().await;
    if reach.json {
        output::json(&ExecutionPage {
            executions,
            next: after,
        });
        return Ok(true);
    }
    let executions: Vec<ExecutionResult> = executions
        .iter()
        .map(|json| client::decode(json.get()))
        .collect::<Result<_, _>>()?;
    let rows = executions.iter().map(|it| {
        let steps: Vec<_> = it
            .tasks
            .iter()
            .map(|(task, result)| format!("{task}: {}", word(result.status)))
            .collect();
        cells![
            it.id,
            it.started_at,
            it.flow_id,
            word(it.status)
                + if it.cancelled == Some(true) {
                    " (cancelled)"
                } else {
                    ""
                },
            steps.join(", ")
        ]
    });
    output::listing(
        "executions",
        &["EXECUTION", "STARTED", "FLOW", "STATUS", "STEPS"],
        rows,
    );
    Ok(true)
}
