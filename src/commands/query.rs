//! `notaql query`

use futures::TryStreamExt;
use notaql_model::Query;
use notaql_runtime::Call;
use tokio::runtime::Handle;

use super::manage::served;
use crate::{
    cli,
    config::Config,
    error::Error,
    output::{print, print_to_reader},
};

/// Records are printed as they come, so only the exit code tells that they are all there.
pub fn query(config: &Config, arguments: &cli::Query, tokio: &Handle) -> Result<(), Error> {
    let view = served(config.catalog(tokio), &arguments.name)?;
    let query =
        Query { limit: arguments.limit, ..arguments.question.query(view.name(), view.claim())? };
    let mut batches = tokio.block_on(view.read(query, &Call::of_admin()))?;
    let mut is_first = true;
    while let Some(batch) = tokio.block_on(batches.try_next())? {
        let lines =
            batch.iter().map(|record| match (arguments.json, std::mem::take(&mut is_first)) {
                (false, _) => format!("{record}\n"),
                (true, true) => format!("[\n  {record}"),
                (true, false) => format!(",\n  {record}"),
            });
        if !print_to_reader(&String::from_iter(lines))? {
            return Ok(());
        }
    }
    if arguments.json { print(if is_first { "[]\n" } else { "\n]\n" }) } else { Ok(()) }
}
