//! Runs a step once: pass by pass, each planned and then written, from wherever it was cut off.

use std::sync::Arc;

use futures::TryStreamExt;
use notaql_language::Repeat;
use notaql_model::Query;
use notaql_runtime::{Records, operators};
use notaql_source::Request;

use crate::{
    Activity, Counts, JobError, Run, Sample, Step, Written,
    batches::carry_out,
    frames::Frames,
    journal::{Phase, State},
    plan::Manner,
    writer::Writer,
};

impl Step {
    pub async fn merge(&self, run: &Run) -> Result<Written, JobError> {
        if let Some(written) = run.unless_stopped(self.in_server(run)).await? {
            return Ok(written);
        }
        let (relation, call) = (&self.relation, &run.call());
        self.merge_from(run, |query| {
            let (relation, call) = (relation.clone(), call.clone());
            operators::deferred(async move { relation.read(query, &call).await })
        })
        .await
    }

    /// `read` answers a query on the step's records, when it is polled.
    pub async fn merge_from(
        &self,
        run: &Run,
        read: impl Fn(Query) -> Records,
    ) -> Result<Written, JobError> {
        let writer = self.writer(run.is_dry).await?;
        let (mut state, manner) = (run.page.state()?, self.manner(&writer.key));
        if manner == Manner::Insert && self.is_in_place() {
            let cause = "without a key, each document would be added beside the old one; map `OUT._id <- IN._id`";
            return Err(JobError::Unsupported(format!(
                "{} is written in place: {cause}",
                self.location
            )));
        }
        if state.phase == Phase::Committing {
            return Err(JobError::InDoubt(self.location.to_string()));
        }
        state.is_cumulative = manner != Manner::Merge;
        let (mut writer, mut all) = (Arc::new(writer), Written::of(state.counts));
        loop {
            let is_resumed = state.phase != Phase::Reading;
            if !is_resumed {
                if run.unless_stopped(self.lacks_keys(&writer, &read)).await? {
                    return self.append(read(Query::default()), run).await;
                }
                let records = read(self.query(&writer.key));
                let (batches, tasks) =
                    run.unless_stopped(self.plan(&writer, records, run, state.passes + 1)).await?;
                Frames::create(&run.page.file("log"))?.sync()?;
                state.phase = Phase::Writing(batches, tasks);
                // Yesterday's plan of a merge would write yesterday's data, and a new one does no harm.
                if state.is_cumulative {
                    run.page.set_state(&state)?;
                }
            }
            writer = self.establish(Arc::unwrap_or_clone(writer)).await?;
            let pass = carry_out(&writer, &state, run).await?;
            // What moved before the cut is not known.
            let goes_on = (pass.has_moved || is_resumed) && !run.is_dry;
            all.add(pass);
            // It is left unfinished, so that the next run tries again.
            if all.counts.rejected > 0 {
                return Ok(Written { passes: state.passes + 1, ..all });
            }
            (state.phase, state.passes, state.counts) =
                (Phase::Reading, state.passes + 1, all.counts);
            match self.relation.transformation().repeat.as_ref().filter(|_| goes_on) {
                Some((Repeat::AtMost(passes), _)) if state.passes >= *passes => break,
                Some(_) => run.page.set_state(&state)?,
                None => break,
            }
        }
        run.page.finish(all.counts)?;
        Ok(Written { passes: state.passes, ..all })
    }

    /// A table may have no primary key, or one that it fills in itself. The first record tells.
    async fn lacks_keys(
        &self,
        writer: &Writer,
        read: &impl Fn(Query) -> Records,
    ) -> Result<bool, JobError> {
        if writer.key.is_empty()
            || self.relation.transformation().key.is_some()
            || self.manner(&writer.key) == Manner::Insert
        {
            return Ok(writer.key.is_empty());
        }
        let first = read(Query { limit: Some(1), ..Query::default() }).try_concat().await?;
        Ok(first.first().is_some_and(|first| writer.key_of(first).is_none()))
    }

    /// Gives nothing if the records must come here.
    async fn in_server(&self, run: &Run) -> Result<Option<Written>, JobError> {
        let plan = self.relation.plan(&Query::default(), &run.call()).await?;
        let transfer = plan.as_ref().and_then(|plan| plan.as_transfer());
        let Some((read, how)) =
            transfer.filter(|(read, _)| read.source.origin.name == self.store.name())
        else {
            return Ok(None);
        };
        run.observer.progress(Activity::InServer);
        let table = &read.source.table;
        if run.is_dry || self.is_in_place() || !table.transfer(&how, &self.location).await? {
            return Ok(None);
        }
        self.establish(self.writer(false).await?).await?;
        let records = table.count(Request { filter: how.filter, ..Request::default() }).await?;
        let counts = Counts { records, ..Counts::default() };
        run.page.finish(counts)?;
        Ok(Some(Written { is_in_server: true, passes: 1, ..Written::of(counts) }))
    }

    /// Adds all the records or none, to a table that they have no key of.
    async fn append(&self, mut records: Records, run: &Run) -> Result<Written, JobError> {
        let transformation = self.relation.transformation();
        if transformation.key.is_some() || transformation.repeat.is_some() || self.is_in_place() {
            return Err(JobError::Unsupported(format!(
                "{} has no primary key to merge by, or the script does not map it, so each row would be \
                 added beside the old one; a timestamp with digits past the millisecond is no key",
                self.location
            )));
        }
        let mut written = Written { passes: 1, ..Written::default() };
        let sink = run.unless_stopped(async {
            let mut sink =
                if run.is_dry { None } else { Some(self.store.create(&self.location).await?) };
            while let Some(batch) = records.try_next().await? {
                written.counts.records += batch.len() as u64;
                run.observer
                    .progress(Activity::Reading { pass: 1, records: written.counts.records });
                match &mut sink {
                    Some(sink) => sink.write(batch).await?,
                    None => batch
                        .into_iter()
                        .for_each(|it| written.sample(Sample { before: None, after: Some(it) })),
                }
            }
            Ok(sink)
        });
        if let Some(sink) = sink.await? {
            let state = State { phase: Phase::Committing, is_cumulative: true, ..State::default() };
            run.page.set_state(&state)?;
            sink.finish().await?;
        }
        written.counts.created = written.counts.records;
        run.page.finish(written.counts).map(|()| written)
    }
}
