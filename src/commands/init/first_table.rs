//! Chooses the table that a first view is drafted from.

use notaql_engines::files::data_file;
use notaql_language::spelling;
use notaql_model::Location;
use notaql_runtime::{Views, catalog::Environment};
use notaql_source::{SourceError, SourceFault};

use super::configuration::Source;
use crate::{browse::Browsed, error::Error, job::Draws, output::counted};

#[derive(Default)]
pub struct Candidates {
    /// For each source, its tables' engine calls in the order that they are tried.
    engines: Vec<Vec<String>>,
    /// Why tables could not be read.
    failures: Vec<Error>,
}

impl Candidates {
    /// A file that was named stands alone, and the `database` of the URL comes first.
    pub fn add(&mut self, source: &Source, mut tables: Vec<Location>, database: Option<&str>) {
        if let Some(file) = &source.file {
            tables = Vec::from_iter(data_file(file.clone()));
            let cause = format!("`{file}` does not end in .csv, .tsv, .json, .jsonl or .ndjson");
            self.failures.extend(tables.is_empty().then_some(Error::Run(cause)));
        }
        let database = database.unwrap_or_default().trim_end_matches('/');
        tables.sort_by_key(|table| match table {
            Location::MongoDb(namespace) => namespace.db != database,
            Location::Redis(keys) => database.parse() != Ok(keys.database),
            _ => true,
        });
        let engines = tables.iter().map(|table| spelling::engine(Some(&source.name), table));
        self.engines.push(engines.collect());
    }

    pub async fn first_with_records(mut self, environment: &Environment) -> Result<Browsed, Error> {
        let (views, draws) = (Views::default(), Draws::default());
        for engines in &self.engines {
            for engine in engines {
                match Browsed::of(engine, None, environment, &views, &draws).await {
                    Ok(browsed) if browsed.attributes.is_empty() => {}
                    Ok(browsed) => return Ok(browsed),
                    Err(error) => {
                        if is_outage(self.failures.push_mut(error)) {
                            break;
                        }
                    }
                }
            }
        }
        Err(Error::Run(match &self.failures[..] {
            [] => "no records were found; the console drafts one once there are some".into(),
            [only] => only.to_string(),
            [first, others @ ..] => {
                format!("{first}; and {} failed too", counted(others.len() as u64, "other read"))
            }
        }))
    }
}

/// Each further table of its source would wait as long.
fn is_outage(error: &Error) -> bool {
    matches!(error, Error::Source(SourceError { fault: SourceFault::Unreachable(_), .. }))
}
