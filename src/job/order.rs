//! Which steps can run at the same time.

use std::sync::Arc;

use notaql_model::{Location, StoreKind};
use notaql_runtime::Relation;

use super::{Job, is_standard_input};

/// What a step touches. Sources are not told apart, as two may be one server.
struct Footprint {
    writes: Location,
    /// Each with whether it may stand for other tables, as a server's own view does.
    reads: Vec<(Location, bool)>,
}

impl Footprint {
    fn reads_output_of(&self, other: &Self) -> bool {
        let reads = |(input, is_opaque): &(Location, bool)| {
            input.overlaps(&other.writes)
                || *is_opaque && input.store_kind() == other.writes.store_kind()
        };
        self.reads.iter().any(reads)
    }

    fn must_follow(&self, earlier: &Self) -> bool {
        // Files can be one pipe, and tables can refer to each other.
        let kind = self.writes.store_kind();
        let keeps_order = matches!(kind, StoreKind::Files | StoreKind::Postgres)
            && kind == earlier.writes.store_kind();
        let reads_pipe = |it: &Self| {
            it.reads.iter().any(|(input, _)| input.path().is_some_and(is_standard_input))
        };
        keeps_order
            || self.writes.overlaps(&earlier.writes)
            || self.reads_output_of(earlier)
            || earlier.reads_output_of(self)
            || reads_pipe(self) && reads_pipe(earlier)
    }
}

/// The steps of each wave depend on earlier waves alone.
pub async fn waves(job: &Job, relations: &[Arc<Relation>]) -> Vec<Vec<usize>> {
    let (mut placed, mut waves) = (Vec::<(Footprint, usize)>::new(), Vec::<Vec<usize>>::new());
    for (index, (step, relation)) in job.steps.iter().zip(relations).enumerate() {
        let mut reads = Vec::new();
        for (store, input) in relation.store_inputs() {
            let has_key = store.open(&input).await.is_ok_and(|table| table.unique_key().is_some());
            reads.push((input, !has_key));
        }
        let footprint = Footprint { writes: step.reach(), reads };
        let after = placed.iter().filter(|(earlier, _)| footprint.must_follow(earlier));
        let wave = after.map(|(_, wave)| wave + 1).max().unwrap_or(0);
        waves.resize_with(waves.len().max(wave + 1), Vec::new);
        waves[wave].push(index);
        placed.push((footprint, wave));
    }
    waves
}
