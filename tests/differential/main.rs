//! Pushdown against the reference interpreter, on real servers. See `docs/testing.md`.

#![cfg(test)]

mod comparison;
mod coverage;
mod data;
mod fixed;
mod grammar;
mod hbase;
#[allow(dead_code)]
#[path = "../../views/engines/tests/servers/hbase_tables.rs"]
mod hbase_tables;
mod other_ways;
mod postgres;
mod queries;
#[allow(dead_code)]
#[path = "../../views/engines/tests/servers/random.rs"]
mod random;
mod rows;
mod scans;
mod scripts;
#[allow(dead_code)]
#[path = "../../views/engines/tests/servers/server.rs"]
mod server;
mod shrinking;
mod stores;
mod subject;

use std::time::Instant;

use futures::future::join_all;
use notaql_model::{Object, Query};

use crate::{
    comparison::{Verdict, bytes, judge},
    coverage::{Coverage, Steps},
    data::DataMaker,
    queries::Question,
    random::{Random, setting},
    scripts::{ScriptMaker, Stages},
    shrinking::Case,
    stores::Stores,
    subject::Subject,
};

const SCRIPTS_PER_DATA_SET: usize = 20;
const QUERIES_PER_SCRIPT: usize = 10;
const CASES_PER_PROGRESS_LINE: u64 = 5000;

#[tokio::test]
async fn pushdown_gives_what_the_reference_interpreter_gives() {
    let (cases, most_faults) = (setting("NOTAQL_CASES", 2000), setting("NOTAQL_FAULTS", 1));
    let (data_maker, script_maker) = (DataMaker::new(), ScriptMaker::new());
    let (mut stores, mut coverage, mut faults) = (Stores::start().await, Coverage::default(), 0);
    let (first_seed, start) = (setting("NOTAQL_SEED", 1), Instant::now());
    // Each data set has the next seed, so a fault is met again by starting from its seed.
    for seed in first_seed.. {
        let lines_so_far = coverage.cases / CASES_PER_PROGRESS_LINE;
        let mut random = data_maker.random(seed);
        let data = data_maker.data(&mut random);
        let inputs: Vec<_> = data.values().flat_map(|table| table.records.clone()).collect();
        stores.load(&data).await;
        for _ in 0..SCRIPTS_PER_DATA_SET {
            let stages = script_maker.stages(&mut random.rng);
            // What is drawn for the queries depends on the servers' order, so it stays apart.
            let mut own = Random { rng: random.rng.fork(), scalars: random.scalars.clone() };
            let wrong = wrong_answer(&stages, &inputs, &stores, &mut own, &mut coverage).await;
            let Some(question) = wrong else { continue };
            println!("\n=== A wrong answer after {} cases, NOTAQL_SEED={seed}", coverage.cases);
            let whole = format!("{}\n{question}", stages.scripts().join("\n\n"));
            let report = Case { stages, data: data.clone(), question }.shrunk(&mut stores).await;
            println!("{}", report.unwrap_or(format!("It was right the next time:\n{whole}")));
            stores.load(&data).await;
            faults += 1;
            if faults >= most_faults {
                break;
            }
        }
        let is_done = coverage.cases >= cases || faults >= most_faults;
        if is_done || coverage.cases / CASES_PER_PROGRESS_LINE > lines_so_far {
            let (count, seconds) = (coverage.cases, start.elapsed().as_secs());
            println!("seeds {first_seed} to {seed}: {count} cases, {faults} wrong, {seconds} s");
        }
        if is_done {
            break;
        }
    }
    println!("{coverage}");
    assert_eq!(faults, 0, "the wrong answers are above");
    assert!(coverage.too_rare().is_empty(), "too few cases reach {:?}", coverage.too_rare());
}

/// Puts queries to one script, and gives the first that is answered wrongly.
async fn wrong_answer(
    stages: &Stages,
    inputs: &[Object],
    stores: &Stores,
    random: &mut Random,
    coverage: &mut Coverage,
) -> Option<Question> {
    // The grammar does not know that two mappings may not write one attribute.
    let subject = Subject::new(&stages.scripts(), stores).await.ok()?;
    let mut output = subject.reference.clone().unwrap_or_default();
    output.sort_by_cached_key(bytes);
    let count = if output.is_empty() { 0 } else { QUERIES_PER_SCRIPT };
    let mut questions: Vec<_> =
        (0..count).map(|_| Question::random(&output, inputs, random)).collect();
    // Views that are empty or fail are many, and have less to show.
    if questions.is_empty() {
        (random.rng.u8(..3) == 0).then(|| questions.push(Question::default()))?;
    }
    let answers = join_all(questions.iter().map(|question| subject.ask(question))).await;

    coverage.scripts += 1;
    let Some(unfiltered) = subject.plan(&Query::default()).await else {
        return Some(Question::default());
    };
    let relation = subject.view().relation();
    let tracked = other_ways::tracked(relation, &mut random.rng).await;
    for (way, answer) in [("live", tracked), ("in stages", other_ways::staged(relation).await)] {
        let verdict = judge(&subject, &Question::default(), &answer, stores).await;
        let (scripts, reference) = (stages.scripts().join("\n\n"), &subject.reference);
        assert_ne!(verdict, Verdict::Wrong, "{scripts}\n{way}: {answer:?}\nwanted: {reference:?}");
    }
    let unfiltered = Steps::of(&unfiltered);
    for (question, answer) in questions.into_iter().zip(answers) {
        let verdict = judge(&subject, &question, &answer, stores).await;
        let Some(plan) = subject.plan(&question.query).await.filter(|_| verdict != Verdict::Wrong)
        else {
            coverage.cases += 1;
            return Some(question);
        };
        coverage.add(&question, &plan, &unfiltered, &answer, verdict);
    }
    None
}
