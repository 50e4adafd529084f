//! Writes. None is sent twice: even a region that says that it is closing may have applied a part.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use notaql_hbase_wire::{
    Action, Condition, Malformed, MultiRequest, MultiResponse, MutateRequest, MutateResponse,
    Mutation, RegionAction, TableName,
};

use crate::{
    Client, Error, Region, Result,
    batch::{ACTIONS_PER_CALL, Batch},
    region::Position,
};

/// A write has one attempt, so it does not go by an older location than this.
const MAX_LOCATION_AGE: Duration = Duration::from_secs(1);

impl Client {
    pub async fn mutate(
        &self,
        table: &TableName,
        mutation: Mutation,
        condition: Option<Condition>,
    ) -> Result<MutateResponse> {
        let region = self.locate_for_write(table, &mutation.row).await?;
        let request =
            MutateRequest { region: region.specifier(), mutation, condition, nonce_group: None };
        let (mut response, mut cells) =
            self.call_region::<MutateResponse>(&region, "Mutate", &request).await?;
        if let Some(result) = &mut response.result {
            cells.fill(result)?;
        }
        Ok(response)
    }

    /// Not atomic: after an error, any of them may have been applied.
    pub async fn mutate_all(&self, table: &TableName, mutations: Vec<Mutation>) -> Result<()> {
        let mut mutations = mutations.into_iter();
        while mutations.len() > 0 {
            let mut batch = Batch::default();
            for (index, mutation) in (0..ACTIONS_PER_CALL as u32).zip(&mut mutations) {
                let region = self.locate_for_write(table, &mutation.row).await?;
                let mutation = Some(mutation);
                batch.add(region, Action { index: Some(index), mutation, ..Action::default() });
            }
            self.send(batch).await.into_values().try_for_each(|outcome| outcome.map(drop))?;
        }
        Ok(())
    }

    /// Applies each row's mutations together if its condition holds, and says for each whether it did.
    /// It takes HBase 2.4 or later.
    pub async fn check_and_mutate_all(
        &self,
        table: &TableName,
        writes: Vec<(Condition, Vec<Mutation>)>,
    ) -> Result<Vec<Result<bool>>> {
        let mut outcomes = vec![Err(Malformed::Parts.into()); writes.len()];
        let mut by_server = BTreeMap::<_, Vec<_>>::new();
        for (place, (condition, mutations)) in writes.into_iter().enumerate() {
            let region = self.locate_for_write(table, &condition.row).await?;
            let action = |(index, it)| Action {
                index: Some(index),
                mutation: Some(it),
                ..Action::default()
            };
            let write = RegionAction {
                region: region.specifier(),
                atomic: Some(true),
                action: (0..).zip(mutations).map(action).collect(),
                condition: Some(condition),
            };
            by_server.entry(region.server.clone()).or_default().push(((place, region), write));
        }
        for (server, writes) in by_server {
            let (places, region_action): (Vec<_>, _) = writes.into_iter().unzip();
            let request = MultiRequest { region_action, ..MultiRequest::default() };
            let response = self.call(&server, &self.0.data_channel, "Multi", &request).await?;
            let response: MultiResponse = response.decode()?;
            for ((place, region), answer) in places.into_iter().zip(response.region_action_result) {
                let of_parts = answer.result_or_exception.into_iter().find_map(|it| it.exception);
                outcomes[place] = match answer.exception.or(of_parts).map(Error::from) {
                    Some(error) => {
                        Err(error).inspect_err(|error| self.note_failure(&region, error))
                    }
                    None => answer.processed.ok_or(Malformed::Parts.into()),
                };
            }
        }
        Ok(outcomes)
    }

    async fn locate_for_write(&self, table: &TableName, row: &[u8]) -> Result<Arc<Region>> {
        match self.0.regions.find(table, Position::At(row)) {
            Some(region) if region.located.elapsed() < MAX_LOCATION_AGE => return Ok(region),
            Some(region) => self.forget(&region),
            None => {}
        }
        self.locate(table, row).await
    }
}
