//! Opens a relation's sources, and lays it out for the planner.

use std::{collections::BTreeSet, sync::Arc};

use futures::{
    FutureExt,
    future::{BoxFuture, try_join, try_join_all},
};
use notaql_language::{Input, Transformation};
use notaql_model::{Location, Name};
use notaql_planner::{Cap, JoinNode, Node, Origin, Reread, Source, TransformNode};
use notaql_source::Store;

use crate::{Binding, ReadError, Relation};

impl Relation {
    pub async fn tree(&self) -> Result<Node, ReadError> {
        self.tree_within(&[]).await
    }

    /// `outer` has the caps of the views that this one is read through.
    async fn tree_within(&self, outer: &[Cap]) -> Result<Node, ReadError> {
        self.check_available()?;
        self.transformed(&self.result, &self.caps_within(outer)).await
    }

    /// Of an HBase output: those that it names, and those that it keeps from its inputs.
    pub fn families(&self) -> BoxFuture<'_, Result<BTreeSet<Name>, ReadError>> {
        async move {
            let mut families = self.result.families.named.clone();
            for &input in &self.result.families.kept_from {
                self.check_available()?;
                families.extend(match &self.bindings[input] {
                    Binding::Store(store) => {
                        store.open(&self.script.inputs()[input].location).await?.families().await?
                    }
                    Binding::View(view) => view.relation().families().await?,
                });
            }
            Ok(families)
        }
        .boxed()
    }

    pub(crate) fn caps_within(&self, outer: &[Cap]) -> Vec<Cap> {
        outer.iter().chain(self.cap.get()).cloned().collect()
    }

    pub(crate) async fn source(
        &self,
        store: &dyn Store,
        location: Location,
        caps: &[Cap],
    ) -> Result<Arc<Source>, ReadError> {
        let table = store.open(&location).await?;
        let origin = Origin { name: store.name(), caps: caps.to_vec() };
        let positions = self.positions.clone();
        Ok(Source { table, location, origin, positions, starts: Vec::new() }.into())
    }

    async fn transformed(
        &self,
        transformation: &Arc<Transformation>,
        caps: &[Cap],
    ) -> Result<Node, ReadError> {
        let input = self.input(&transformation.input, caps).await?;
        let (view, transformation) = (self.name.clone(), transformation.clone());
        Ok(Node::Transform(TransformNode { view, transformation, input }.into()))
    }

    fn input<'a>(
        &'a self,
        input: &'a Input,
        caps: &'a [Cap],
    ) -> BoxFuture<'a, Result<Node, ReadError>> {
        async move {
            Ok(match input {
                Input::Store(index) => {
                    self.bound(&self.script.inputs()[*index].location, &self.bindings[*index], caps)
                        .await?
                }
                Input::Virtual(writer) => {
                    self.transformed(&self.script.transformations()[*writer], caps).await?
                }
                Input::Union(branches) => {
                    Node::Union(try_join_all(branches.iter().map(|b| self.input(b, caps))).await?)
                }
                Input::Join(join) => {
                    let (left, right) =
                        try_join(self.input(&join.left, caps), self.input(&join.right, caps))
                            .await?;
                    let (view, predicate) = (self.name.clone(), join.predicate.clone());
                    Node::Join(JoinNode { view, left, right, predicate, kind: join.kind }.into())
                }
            })
        }
        .boxed()
    }

    async fn bound(
        &self,
        location: &Location,
        binding: &Binding,
        caps: &[Cap],
    ) -> Result<Node, ReadError> {
        Ok(match (binding, location.clone()) {
            (Binding::Store(store), location) => {
                Node::Source(self.source(&**store, location, caps).await?)
            }
            (Binding::View(view), location) if reads_otherwise(view.location(), &location) => {
                let (input, served_at) =
                    (view.relation().tree_within(caps).await?, view.location().clone());
                Node::Reread(Reread { view: self.name.clone(), input, served_at, location }.into())
            }
            (Binding::View(view), _) => view.relation().tree_within(caps).await?,
        })
    }
}

/// Whether an input may see other records than those that the view serves.
fn reads_otherwise(served_at: &Location, input: &Location) -> bool {
    match (served_at, input) {
        (Location::HBase(served), Location::HBase(read)) => served.types != read.types,
        _ => matches!(input, Location::Redis(_)),
    }
}
