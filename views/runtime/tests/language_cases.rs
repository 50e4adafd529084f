//! The language's table of cases holds for the planner and the executor too.

#![cfg(test)]

#[expect(dead_code, reason = "diagnostics are tested beside the language")]
#[path = "../../language/tests/language/table.rs"]
mod table;

use std::{collections::BTreeSet, path::Path, sync::Arc};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use notaql_language::{Functions, Script};
use notaql_model::{Name, Object, Projection, Query, object};
use notaql_runtime::{Binding, Call, Relation, View};
use notaql_source::{Batches, OneTable, Request, SourceError, Table};
use table::{Case, Expected};

/// A case's input. It gives no more than it is asked for, so a wrong projection shows.
struct Given(Vec<Object>);

#[async_trait]
impl Table for Given {
    fn describe(&self, _: &Request) -> String {
        "the case's records".into()
    }

    async fn families(&self) -> Result<BTreeSet<Name>, SourceError> {
        let attributes = self.0.iter().flat_map(Object::iter);
        Ok(attributes.map(|(name, _)| name.clone()).filter(|name| name != "_r").collect())
    }

    async fn read(&self, Request { projection, .. }: Request) -> Result<Batches, SourceError> {
        let mut records = self.0.clone();
        if projection != Projection::All {
            records
                .iter_mut()
                .for_each(|record| record.retain(|name, _| projection.includes(name)));
        }
        Ok(stream::iter([Ok(records)]).boxed())
    }
}

/// `{:?}` tells widths apart, and takes NaN for itself.
async fn outcome(case: &Case) -> String {
    let script = Arc::new(Script::compile(&case.script, &Functions::default()).unwrap());
    let bindings: Vec<_> = case
        .inputs
        .iter()
        .map(|records| Binding::Store(OneTable::store(Given(records.clone()))))
        .collect();
    let mut outputs = Vec::new();
    for (result, _) in script.results() {
        let relation =
            Relation::new("case".into(), script.clone(), result.clone(), bindings.clone(), true)
                .unwrap();
        match relation.read(Query::default(), &Call::default()).await.unwrap().try_concat().await {
            Ok(records) => outputs.push(records),
            Err(error) => return error.to_string(),
        }
    }
    format!("{outputs:?}")
}

#[tokio::test]
async fn every_case_gives_the_same_when_it_is_planned() {
    let (mut run, mut failures) = (0, Vec::new());
    for case in table::cases(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../language/tests/cases"))
    {
        let wanted = match &case.expected {
            Expected::Outputs(outputs) => format!("{outputs:?}"),
            Expected::Fault(fault) => format!("view `case`: {fault}"),
            Expected::Errors(_) | Expected::Rendered(_) => continue,
        };
        run += 1;
        let got = outcome(&case).await;
        if got != wanted {
            failures.push(format!("{}\nwanted {wanted}\n   got {got}", case.title));
        }
    }
    assert!(
        run > 0 && failures.is_empty(),
        "{} of {run}:\n{}",
        failures.len(),
        failures.join("\n")
    );
}

fn hbase_view(input: Binding, arguments: [&str; 2], mappings: &str) -> Arc<View> {
    let [read, written] = arguments.map(|more| format!("hbase(table <- 't'{more})"));
    let text = format!("IN-ENGINE: {read}, OUT-ENGINE: {written}, OUT._r <- IN._r, {mappings}");
    let script = Script::compile(&text, &Functions::default()).unwrap();
    View::new("view".into(), script.into(), vec![input], true).unwrap().into()
}

fn one_row() -> Binding {
    let row = object! { "_r" => "r", "a" => object! { "n" => 7 }, "b" => object! { "m" => 8 } };
    Binding::Store(OneTable::store(Given(vec![row])))
}

#[tokio::test]
async fn a_view_has_the_families_that_it_names_and_those_that_it_keeps() {
    let families =
        async |view: Arc<View>| Vec::from_iter(view.families(&Call::default()).await.unwrap());
    let named =
        hbase_view(one_row(), ["", ", family <- 'f'"], "OUT.$(IN.a._c) <- IN._v, OUT.c.x <- 1");
    assert_eq!(families(named.clone()).await, ["a", "c"]);
    let copy = |input| hbase_view(input, ["", ""], "OUT.$(IN._c) <- IN._v");
    assert_eq!(families(copy(one_row())).await, ["a", "b"]);
    assert_eq!(families(copy(Binding::View(named))).await, ["a", "c"]);
    for (mappings, expected) in [
        ("OUT.c.x <- 1, OUT.x <- 2", &["c", "f"][..]),
        ("OUT.c.x <- 1, OUT.$(IN._r) <- 2", &["c", "f"]),
        ("OUT.c.x <- 1, OUT.$(IN._r).x <- 2", &["c", "f"]),
        ("OUT.c.$(IN._r) <- 1, OUT.r <- DROP()", &["c"]),
    ] {
        let view = hbase_view(one_row(), ["", ", family <- 'f'"], mappings);
        assert_eq!(families(view).await, expected, "{mappings}");
    }
}

#[tokio::test]
async fn a_view_reads_the_bytes_of_an_hbase_view_by_its_own_types() {
    let served = hbase_view(one_row(), ["", ", types <- 'n:i32be'"], "OUT.a.n <- IN.a.n");
    let cell = async |types| {
        let view = hbase_view(Binding::View(served.clone()), [types, ""], "OUT.a.n <- IN.a.n");
        let rows = view.read(Query::default(), &Call::default()).await.unwrap().try_concat().await;
        rows.map(|rows| rows[0].get("a").unwrap().to_string()).unwrap_or_else(|e| e.to_string())
    };
    assert_eq!(cell(", types <- 'a.n:i32be'").await, r#"{"n":7}"#);
    assert_eq!(cell("").await, r#"{"n":"\u0000\u0000\u0000\u0007"}"#);
    assert_eq!(
        cell(", types <- 'n:i64be'").await,
        "view `view`: at row \"r\": `a.n` holds a value that is not of its declared type, i64be"
    );
}
