//! `notaql explain`

use notaql_model::Query;
use notaql_runtime::{Analysis, Call, Explanation, ReadError, View, operators};
use tokio::runtime::Handle;

use super::manage::served;
use crate::{
    cli::Explain,
    config::Config,
    error::Error,
    output::{complain, print, print_json},
};

pub fn explain(config: &Config, arguments: &Explain, tokio: &Handle) -> Result<(), Error> {
    config.expect_many_reads();
    let view = served(config.catalog(tokio), &arguments.name)?;
    if view.live().is_some() {
        complain("note: this is how the view is answered while it has no fresh copy");
    }
    let query = arguments.question.query(view.name(), view.claim())?;
    let explanation = tokio.block_on(explanation(&view, query, arguments.analyze))?;
    if arguments.format.json { print_json(&explanation) } else { print(&explanation.to_string()) }
}

pub async fn explanation(
    view: &View,
    query: Query,
    analyze: bool,
) -> Result<Explanation, ReadError> {
    let call = Call::of_admin();
    let mut explanation = view.relation().explain(&query, &call).await?;
    if analyze {
        explanation.analysis = Some(Analysis::of(&call, |call| run(view, query, call)).await?);
    }
    Ok(explanation)
}

async fn run(view: &View, query: Query, call: Call) -> Result<u64, ReadError> {
    operators::count(view.read(query, &call).await?).await
}
