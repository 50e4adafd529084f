use std::sync::Arc;

use async_trait::async_trait;
use notaql_model::{Claim, Location, StoreKind};

use crate::{SourceError, Store, Table};

/// A store that gives the same table for every location, to stand in for a script's input.
pub struct OneTable(Arc<dyn Table>);

impl OneTable {
    pub fn store(table: impl Table) -> Arc<dyn Store> {
        Arc::new(Self(Arc::new(table)))
    }
}

#[async_trait]
impl Store for OneTable {
    fn kind(&self) -> StoreKind {
        StoreKind::Files
    }

    async fn open(&self, _: &Location) -> Result<Arc<dyn Table>, SourceError> {
        Ok(self.0.clone())
    }

    async fn check(&self, _: &Location) -> Result<(), SourceError> {
        Ok(())
    }

    async fn holds(&self, _: &Claim) -> Result<bool, SourceError> {
        Ok(false)
    }
}
