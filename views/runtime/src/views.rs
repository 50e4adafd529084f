use std::{collections::BTreeMap, sync::Arc};

use notaql_model::{Name, RedisKeys, hbase::TableName, location::Namespace};

use crate::{View, catalog::Claims};

/// The views in service at one moment.
#[derive(Clone, Default)]
pub struct Views {
    named: BTreeMap<Name, Served>,
    claims: Claims<Arc<View>>,
}

#[derive(Clone)]
struct Served {
    view: Arc<View>,
    sha256: Arc<str>,
}

impl Views {
    pub fn named(&self, name: &str) -> Option<&Arc<View>> {
        self.named.get(name).map(|served| &served.view)
    }

    /// Sorted by name.
    pub fn all(&self) -> impl Iterator<Item = &Arc<View>> {
        self.named.values().map(|served| &served.view)
    }

    pub fn collection(&self, db: &str, collection: &str) -> Option<&Arc<View>> {
        self.claims.collection(&Namespace { db: db.into(), collection: collection.into() })
    }

    /// Sorted by namespace.
    pub fn collections(&self) -> impl Iterator<Item = (&Namespace, &Arc<View>)> {
        self.claims.collections()
    }

    pub fn hbase_table(&self, name: &TableName) -> Option<&Arc<View>> {
        self.claims.hbase_table(name)
    }

    /// Sorted by namespace, then by qualifier.
    pub fn hbase_tables(&self) -> impl Iterator<Item = (&TableName, &Arc<View>)> {
        self.claims.hbase_tables()
    }

    /// The view that claims this key, whether or not it has a record for it.
    pub fn redis_key(&self, database: u32, key: &[u8]) -> Option<&Arc<View>> {
        self.claims.redis_key(database, key)
    }

    /// Sorted by the start of the keys.
    pub fn redis_database(&self, database: u32) -> impl Iterator<Item = (&RedisKeys, &Arc<View>)> {
        self.claims.redis_database(database)
    }

    /// Each view's name and the SHA-256 of its script's file, in hex. Sorted by name.
    pub fn versions(&self) -> impl Iterator<Item = (&Name, &str)> {
        self.named.iter().map(|(name, served)| (name, &*served.sha256))
    }

    pub(crate) fn claims(&self) -> &Claims<Arc<View>> {
        &self.claims
    }

    /// Lets a view answer for its claim without being listed. Says whether the claim was free.
    pub(crate) fn reserve(&mut self, view: Arc<View>) -> bool {
        self.claims.insert(view.claim(), view.clone()).is_ok()
    }

    /// Leaves out a view whose claim is taken.
    pub(crate) fn insert(&mut self, view: Arc<View>, sha256: Arc<str>) {
        if self.reserve(view.clone()) {
            self.named.insert(view.name().clone(), Served { view, sha256 });
        }
    }
}
