//! A group that records leave, or that is folded in parts, ends as one that never had them.
#![cfg(test)]

use std::sync::Arc;

use fastrand::Rng;
use notaql_language::{Emission, Functions, Group, Script, Tally, Transformation};
use notaql_model::{Decimal, Value, object};

fn transformation(mappings: &str) -> Arc<Transformation> {
    let text = format!(
        "IN-ENGINE: json(path <- 'a'), OUT-ENGINE: json(path <- 'b'), OUT._id <- 1, {mappings}"
    );
    Script::compile(&text, &Functions::default()).unwrap().transformations()[0].clone()
}

fn emission(transformation: &Transformation, n: Value) -> Emission {
    transformation.emit(&object! { "n" => n }.into()).unwrap().remove(0)
}

fn number(rng: &mut Rng, kinds: u8) -> Value {
    match rng.u8(..kinds) {
        0 => rng.i32(..).into(),
        1 => Value::Null,
        2 => rng.i64(..).into(),
        3 => ((rng.f64() - 0.5) * 10_f64.powi(rng.i32(-30..30))).into(),
        4 => ((rng.f64() - 0.5) * f64::MAX).into(),
        _ => format!("{}e{}", rng.i64(..), rng.i8(-20..20)).parse::<Decimal>().unwrap().into(),
    }
}

fn whole(transformation: &Transformation, emissions: &[Emission]) -> Group {
    let mut group = Group::for_key(transformation, Some(1.into()));
    for emission in emissions {
        group.add(transformation, emission.clone()).unwrap();
    }
    group
}

#[test]
fn sums_counts_and_means_take_back_any_term_exactly() {
    let it =
        transformation("OUT.sum <- SUM(IN.n), OUT.mean <- AVG(IN.n), OUT.count <- COUNT(IN.n)");
    for seed in 0..200 {
        let (mut rng, mut members) = (Rng::with_seed(seed), vec![emission(&it, Value::Null)]);
        let (mut tally, kinds) = (Tally::new(&it, &members[0]), rng.u8(1..=6));
        tally.add(&it, members[0].clone()).unwrap();
        for _ in 0..40 {
            if members.len() > 1 && rng.bool() {
                assert!(tally.retract(members.remove(rng.usize(..members.len()))));
            } else {
                tally
                    .add(&it, members.push_mut(emission(&it, number(&mut rng, kinds))).clone())
                    .unwrap();
            }
            assert_eq!(
                format!("{:?}", tally.record(&it)),
                format!("{:?}", whole(&it, &members).finish(&it)),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn only_the_loss_of_the_maximum_itself_needs_the_other_members() {
    let it = transformation("OUT.most <- MAX(IN.n)");
    let mut tally = Tally::new(&it, &emission(&it, 1.into()));
    for n in 1..=4 {
        tally.add(&it, emission(&it, n.into())).unwrap();
    }
    assert!(tally.retract(emission(&it, 3.into())));
    assert!(!tally.retract(emission(&it, 4.into())));
}

#[test]
fn partial_groups_merge_into_the_whole() {
    let folds = [
        "SUM",
        "AVG",
        "MIN",
        "MAX",
        "COUNT",
        "COUNT_DISTINCT",
        "LIST",
        "SET",
        "FIRST",
        "LAST",
        "IMPLODE",
    ];
    let it = transformation(&folds.map(|fold| format!("OUT.{fold}s <- {fold}(IN.n)")).join(", "));
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let kinds = rng.u8(1..=6);
        let members = Vec::from_iter((0..30).map(|_| emission(&it, number(&mut rng, kinds))));
        let mut merged = whole(&it, &[]);
        for part in members.chunks(rng.usize(1..10)) {
            merged.merge_partial(&it, &whole(&it, part).into_partial()).unwrap();
        }
        assert_eq!(
            format!("{:?}", merged.finish(&it)),
            format!("{:?}", whole(&it, &members).finish(&it)),
            "seed {seed}"
        );
    }
}
