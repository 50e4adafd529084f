//! The collections that a view of MongoDB's own reads.

use std::{collections::BTreeSet, sync::Arc};

use notaql_model::{Name, Value, location::Namespace};
use notaql_source::{SourceError, SourceFault};

use super::{command, facts, server::Server};

/// Where a view's definition names a collection, which is of the same database.
const REFERENCES: [&str; 4] = ["viewOn", "from", "$unionWith", "coll"];

/// `start` is among them.
pub(super) async fn namespaces(
    server: &Arc<Server>,
    start: &Namespace,
) -> Result<BTreeSet<Namespace>, SourceError> {
    let (mut found, mut ahead) = (BTreeSet::new(), vec![start.collection.clone()]);
    while let Some(collection) = ahead.pop() {
        let namespace = Namespace { db: start.db.clone(), collection };
        if found.insert(namespace.clone())
            && facts::kind(server, &namespace).await?.is_some_and(|kind| kind == "view")
        {
            match server.all(&start.db, command::list_options(&namespace.collection)).await {
                // A login may read a view without the right to see its definition.
                Err(SourceError { fault: SourceFault::Refused(_), .. }) => {}
                listed => listed?.into_iter().for_each(|it| references(&it.into(), &mut ahead)),
            }
        }
    }
    Ok(found)
}

fn references(definition: &Value, found: &mut Vec<Name>) {
    definition.as_array().unwrap_or_default().iter().for_each(|it| references(it, found));
    for (name, value) in definition.as_object().iter().flat_map(|it| it.iter()) {
        found.extend(value.as_str().filter(|_| REFERENCES.contains(&name.as_str())).map(Name::new));
        references(value, found);
    }
}
