//! Reads `find`, `aggregate`, `count` and `distinct` as pipelines.

use std::sync::Arc;

use notaql_model::{Object, Projection, Rejection, Value};
use notaql_mongodb_query::{
    Distinct, Find, Pipeline,
    code::{self, reject, unsupported},
};

use super::{Arguments, Context, arguments::wrong_type, hoist::hoist, operators::uses_chance};
use crate::{
    access::{FIND, Resource},
    route::{claimant, stages_before_a_view},
    wire::{MAX_DOCUMENT_BYTES, Request, raw},
};

const FIRST_BATCH_SIZE: u64 = 101;
/// What a `distinct` reply needs around its values.
const ENVELOPE_BYTES: usize = 64;

#[rustfmt::skip]
const FIND_FIELDS: &[&str] = &[
    "filter", "projection", "sort", "skip", "limit", "batchSize", "singleBatch", "noCursorTimeout",
    "collation", "hint", "allowDiskUse", "allowPartialResults", "let", "oplogReplay",
    "tailable", "awaitData", "returnKey", "showRecordId", "min", "max",
];
#[rustfmt::skip]
const AGGREGATE_FIELDS: &[&str] = &[
    "pipeline", "cursor", "collation", "hint", "allowDiskUse", "bypassDocumentValidation", "let",
    "explain",
];
const COUNT_FIELDS: &[&str] = &["query", "skip", "limit", "collation", "hint", "fields"];
const DISTINCT_FIELDS: &[&str] = &["key", "query", "collation", "hint"];

/// One of the four commands, checked.
pub(super) struct Read<'a> {
    /// None for an `aggregate` on the database.
    pub collection: Option<&'a str>,
    pub arguments: Arguments,
    /// The stages that come before `pipeline`: those for the upstream, a view's statistics, or its change stream.
    pub head: Vec<Value>,
    pub pipeline: Pipeline,
    pub answer: Answer,
}

pub(super) enum Answer {
    Cursor {
        first_batch: u64,
        is_single: bool,
        never_times_out: bool,
    },
    Count,
    Distinct(Distinct),
    /// The `$out` or `$merge` that takes the records.
    Output(Value),
}

type Parsed = Result<(Pipeline, Answer), Rejection>;

impl Context<'_, '_> {
    /// `request` is the client's own, or the one inside its `explain`.
    pub(super) fn parse<'r>(&self, request: &Request<'r>) -> Result<Read<'r>, Rejection> {
        // A view is denied before its command is parsed. Any other name must fail as early.
        if let Ok(name) = collection(request) {
            let view = claimant(self.views, request.db, name).map(Arc::as_ref);
            self.require_any(&[FIND], &Resource::new(request.db, name, view))?;
        }
        let (known, parse): (_, fn(&Arguments) -> Parsed) = match request.name {
            "aggregate" => return self.parse_aggregate(request),
            "find" => (FIND_FIELDS, find),
            "count" => (COUNT_FIELDS, count),
            "distinct" => (DISTINCT_FIELDS, distinct),
            name => {
                let feature = format_args!("explaining {name}");
                return unsupported(code::COMMAND_NOT_SUPPORTED_ON_VIEW, feature);
            }
        };
        let collection = Some(collection(request)?);
        let arguments = read_arguments(known, request)?;
        check_hint(&arguments)?;
        let (pipeline, answer) = parse(&arguments)?;
        Ok(Read { collection, arguments, head: Vec::new(), pipeline, answer })
    }

    fn parse_aggregate<'r>(&self, request: &Request<'r>) -> Result<Read<'r>, Rejection> {
        let collection = match (collection(request), &self.link) {
            (Err(_), Some(_)) => None,
            (named, _) => Some(named?),
        };
        let arguments = read_arguments(AGGREGATE_FIELDS, request)?;
        let stages = arguments.required("pipeline", "an array", Value::as_array)?;
        let (stages, output) = match stages {
            [rest @ .., last] if is_output(last) => (rest, Some(last.clone())),
            _ => (stages, None),
        };
        if stages.iter().any(is_output) {
            return reject(40601, "$out and $merge can only be the final stage in the pipeline");
        }
        let is_view = collection.and_then(|it| claimant(self.views, request.db, it)).is_some();
        let first = stages.first().and_then(stage_name);
        let is_explained = self.request.name == "explain" || arguments.is_set("explain");
        let (head, rest) = if self.link.is_some() && !is_view && first != Some("$changeStream") {
            let (head, rest) =
                stages.split_at(stages_before_a_view(request, self.views)?.min(stages.len()));
            let (hoisted, rest) = hoist(rest);
            ([head, &hoisted].concat(), rest)
        } else {
            check_hint(&arguments)?;
            let is_statistics = is_view && matches!(first, Some("$collStats" | "$indexStats"));
            let is_watch = is_view && first == Some("$changeStream") && !is_explained;
            let (head, rest) = stages.split_at((is_statistics || is_watch).into());
            (head.into(), rest.into())
        };
        let variables = arguments.document("let")?;
        let pipeline = Pipeline::aggregate(&rest, variables)?;
        // The upstream evaluates `let` anew for its stages, and would draw another number.
        let is_split = !is_view && !head.is_empty() || output.is_some();
        if is_split && uses_chance(variables.into_iter().flat_map(Object::iter).map(|it| it.1)) {
            let feature = "$rand in the 'let' of a pipeline that runs partly on the upstream";
            return unsupported(code::INVALID_PIPELINE_OPERATOR, feature);
        }

        if arguments.0.get("cursor").is_none() && !is_explained {
            return reject(code::FAILED_TO_PARSE, "The 'cursor' option is required");
        }
        let first_batch = arguments.cursor_batch_size()?.unwrap_or(FIRST_BATCH_SIZE);
        let cursor = Answer::Cursor { first_batch, is_single: false, never_times_out: false };
        let answer = output.map_or(cursor, Answer::Output);
        Ok(Read { collection, arguments, head, pipeline, answer })
    }
}

pub(super) fn stage_name(stage: &Value) -> Option<&str> {
    stage.as_object()?.entries().first().map(|(name, _)| name.as_str())
}

fn is_output(stage: &Value) -> bool {
    matches!(stage_name(stage), Some("$out" | "$merge"))
}

fn find(arguments: &Arguments) -> Parsed {
    for option in ["tailable", "awaitData", "returnKey", "showRecordId"] {
        if arguments.flag(option)? == Some(true) {
            return unsupported(code::INVALID_PIPELINE_OPERATOR, option);
        }
    }
    for option in ["min", "max"] {
        if arguments.document(option)?.is_some() {
            return unsupported(code::INVALID_PIPELINE_OPERATOR, option);
        }
    }
    let document = |name| match arguments.0.get(name) {
        Some(Value::Null) => wrong_type(name, "an object"),
        _ => arguments.document(name),
    };
    let limit = arguments.count("limit")?.filter(|limit| *limit > 0);
    let first_batch = arguments.count("batchSize")?.unwrap_or(FIRST_BATCH_SIZE);
    let is_single = arguments.flag("singleBatch")? == Some(true);
    let never_times_out = arguments.flag("noCursorTimeout")? == Some(true);
    let find = Find {
        filter: document("filter")?,
        sort: document("sort")?.filter(|sort| !is_natural_order(sort)),
        skip: arguments.count("skip")?.unwrap_or(0),
        limit: limit.into_iter().chain(is_single.then_some(first_batch)).min(),
        projection: document("projection")?,
        variables: arguments.document("let")?,
    };
    let answer = Answer::Cursor { first_batch, is_single, never_times_out };
    Ok((Pipeline::find(find, Projection::All)?, answer))
}

fn count(arguments: &Arguments) -> Parsed {
    let find = Find {
        filter: arguments.document("query")?,
        skip: arguments.count("skip")?.unwrap_or(0),
        limit: arguments.integer("limit")?.filter(|limit| *limit != 0).map(i64::unsigned_abs),
        ..Find::default()
    };
    Ok((Pipeline::find(find, Projection::NOTHING)?, Answer::Count))
}

fn distinct(arguments: &Arguments) -> Parsed {
    let key = arguments.required("key", "a string", Value::as_str)?;
    let distinct = Distinct::new(key, MAX_DOCUMENT_BYTES - ENVELOPE_BYTES)?;
    let find = Find { filter: arguments.document("query")?, ..Find::default() };
    Ok((Pipeline::find(find, distinct.reads())?, Answer::Distinct(distinct)))
}

/// Reads a command, and refuses the options common to all reads that would change its answer.
fn read_arguments(known: &[&str], request: &Request) -> Result<Arguments, Rejection> {
    let arguments = Arguments::limited_to(known, request)?;
    if let Some(collation) = arguments.document("collation")?
        && collation.get("locale").and_then(Value::as_str) != Some("simple")
    {
        return unsupported(code::OPTION_NOT_SUPPORTED_ON_VIEW, "a collation other than 'simple'");
    }
    let level = arguments.document("readConcern")?.and_then(|concern| concern.get("level"));
    if let Some(level @ ("snapshot" | "linearizable")) = level.and_then(Value::as_str) {
        return unsupported(code::INVALID_OPTIONS, format_args!("the read concern '{level}'"));
    }
    Ok(arguments)
}

/// A view has no index to hint at.
fn check_hint(arguments: &Arguments) -> Result<(), Rejection> {
    match arguments.0.get("hint") {
        Some(hint) if !hint.as_object().is_some_and(|it| it.is_empty() || is_natural_order(it)) => {
            unsupported(code::BAD_VALUE, format_args!("the index hint {hint}"))
        }
        _ => Ok(()),
    }
}

fn collection<'a>(request: &Request<'a>) -> Result<&'a str, Rejection> {
    let unnamed =
        || reject(code::INVALID_NAMESPACE, format!("{} needs a collection's name", request.name));
    raw::text(request.argument).map_or_else(unnamed, Ok)
}

fn is_natural_order(order: &Object) -> bool {
    matches!(order.entries(), [(name, direction)] if name == "$natural" && direction.as_i64() == Some(1))
}
