//! Resolves the collections that a read names, and checks that the client may read each.

use std::sync::Arc;

use notaql_model::{Object, Rejection, Value, location::Namespace, object};
use notaql_mongodb_query::{
    Collection, Collections,
    code::{self, reject},
};

use super::{Arguments, Context, operators::joined_collections, parse::Read};
use crate::{
    access::{FIND, Resource},
    cursors::Origin,
    link::in_session_of,
    page::Page,
    physical::Errands,
    reply::succeeded,
    route::claimant,
};

/// The options of a client's command that hold for each read of the upstream that it causes.
const OPTIONS: [&str; 6] =
    ["allowDiskUse", "comment", "readConcern", "$readPreference", "$clusterTime", "$db"];

pub(super) struct Inputs {
    pub subject: Collection,
    /// Those that its stages name.
    pub others: Collections,
    pub errands: Errands,
    pub origin: Origin,
}

impl Context<'_, '_> {
    pub(super) async fn inputs(&mut self, read: &Read<'_>) -> Result<Inputs, Rejection> {
        let mut origin = self.origin(read.collection.unwrap_or("$cmd.aggregate"), &read.arguments);
        let mut errands = Errands::default();
        let mut resolve = |name: Option<&str>, command: &dyn Fn() -> Object| {
            let view = name.and_then(|name| claimant(self.views, self.request.db, name));
            if let Some(name) = name {
                let resource = Resource::new(self.request.db, name, view.map(Arc::as_ref));
                self.require_any(&[FIND], &resource)?;
                origin.reads.push(resource);
            }
            Ok::<_, Rejection>(match (view, &self.link) {
                (Some(view), _) => Collection::View(view.clone()),
                (None, None) => Collection::Absent,
                (None, Some(_)) => Collection::Physical(Arc::new(errands.collection(command()))),
            })
        };
        let subject = resolve(read.collection, &|| head_command(read))?;
        let mut others = Collections::new();
        for name in read.pipeline.collections() {
            let command =
                || under_simple_collation(aggregate(name.as_str().into(), &read.arguments));
            others.insert(name.clone(), resolve(Some(&name), &command)?);
        }
        // The upstream judges these, but its records may still wait here when a right is revoked.
        let joined =
            joined_collections(&read.head).map(|it| Resource::new(self.request.db, it, None));
        origin.reads.extend(joined.filter(|resource| self.rights.allow(FIND, resource)));
        if let (Collection::Physical(_), Some(name)) = (&subject, read.collection)
            && read.arguments.document("collation")?.is_none()
        {
            Box::pin(self.require_simple_collation(name, &read.arguments)).await?;
        }
        Ok(Inputs { subject, others, errands, origin })
    }

    /// The origin of a cursor that this request opens, before it is known to read anything.
    pub(super) fn origin(&self, collection: &str, arguments: &Arguments) -> Origin {
        Origin {
            namespace: Namespace { db: self.request.db.into(), collection: collection.into() },
            session: arguments.session().cloned(),
            user: self.rights.user().cloned(),
            reads: Vec::new(),
            outlasts_idling: false,
            is_endless: false,
        }
    }

    /// A collection's own collation would govern the whole pipeline, and a view has none.
    ///
    /// The collection is asked to compare some text, as listing its options takes another right.
    /// No language has both capitals first and accents last, as bytes do.
    async fn require_simple_collation(
        &mut self,
        collection: &str,
        arguments: &Arguments,
    ) -> Result<(), Rejection> {
        let Some(link) = &mut self.link else { return Ok(()) };
        let list = |values: [Value; 2]| Value::from(Vec::from(values));
        let less = |a: &str, b: &str| Value::from(object! { "$lt" => list([a.into(), b.into()]) });
        let is_simple = object! { "$and" => list([less("B", "a"), less("z", "é")]) };
        let stages = [
            object! { "$match" => object! { "$expr" => false } },
            object! { "$facet" => object! { "none" => vec![Value::from(object! { "$limit" => 1 })] } },
            object! { "$match" => object! { "$expr" => is_simple } },
        ];
        let mut probe = aggregate(collection.into(), arguments);
        probe.insert("pipeline", stages.into_iter().map(Value::from).collect::<Value>());
        let (matches, _) = Page::of(&succeeded(link.ask(&probe, &[]).await?)?)?;
        if matches.is_empty() {
            let message = format!(
                "{}.{collection} has a default collation, under which a NotaQL view cannot be \
                 read; give the command the collation {{locale: 'simple'}}",
                self.request.db
            );
            return reject(code::OPTION_NOT_SUPPORTED_ON_VIEW, message);
        }
        Ok(())
    }
}

/// An `aggregate` with no stages, in the client's session and with its options.
pub(super) fn aggregate(collection: Value, arguments: &Arguments) -> Object {
    let command =
        object! { "aggregate" => collection, "pipeline" => Vec::new(), "cursor" => Object::new() };
    arguments.copy(&OPTIONS, in_session_of(&arguments.0, command))
}

/// The part of the client's `aggregate` that the upstream can run.
fn head_command(Read { arguments, head, .. }: &Read) -> Object {
    let collection = arguments.0.get("aggregate").cloned().unwrap_or(Value::Null);
    let mut command = arguments.copy(&["hint", "let"], aggregate(collection, arguments));
    command.insert("pipeline", head.clone());
    under_simple_collation(command)
}

fn under_simple_collation(mut command: Object) -> Object {
    command.insert("collation", object! { "locale" => "simple" });
    command
}
