//! Which of a script's output still holds when it reads only a sample of some stores.

use std::collections::BTreeMap;

use notaql_model::{Name, Path};

use crate::{
    Fold, Input, Join, JoinKind, Mapping, Rule, Script, Segment, Transformation,
    expr::{Expr, Operator},
    weights::multiply,
};

/// The indexes into [`Script::inputs`] of the sampled stores, each with its unique key or nothing.
type Cuts = BTreeMap<usize, Vec<Name>>;

/// A transformation over samples.
pub struct Sampling<'a> {
    transformation: &'a Transformation,
    input: Records,
}

/// What a value of the output rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// It is the same over all records.
    Exact,
    /// Sums, counts and means of groups that lack records.
    Estimable,
    /// What says nothing of the other records, such as a maximum.
    Sample,
    /// Both of those.
    Mixed,
}

/// What an input gives.
#[derive(Default)]
struct Records {
    is_cut: bool,
    /// They are not just those real records that the records of one sample lead to.
    is_distorted: bool,
    /// The places that together tell which sampled records one comes from.
    origin: Option<Vec<Path>>,
    /// The places at and beneath which values may differ from the real ones.
    unsure: Vec<Path>,
}

impl<'a> Sampling<'a> {
    pub fn new(script: &Script, transformation: &'a Transformation, cuts: &Cuts) -> Self {
        Self { transformation, input: Records::of(script, &transformation.input, cuts) }
    }

    /// Whether records may be missing, but no group or join lacks any.
    pub fn is_faithful(&self) -> bool {
        !self.input.is_distorted && self.has_whole_groups()
    }

    /// Whether [`Sampling::weighted`] gives estimates, if the sample is random.
    pub fn can_be_estimated(&self) -> bool {
        let is_scaled = |it| matches!(self.basis_of(it, &[]), Basis::Estimable | Basis::Mixed);
        !self.input.is_distorted
            && self.transformation.mappings.iter().any(is_scaled)
            && self.weighted(1.0).is_some()
    }

    /// With each record standing for `weight` records, in the sums and counts that lack some. There
    /// is none if one stands where it cannot be multiplied.
    pub fn weighted(&self, weight: f64) -> Option<Transformation> {
        let mut weighted = self.transformation.clone();
        for mapping in weighted.mappings.iter_mut().filter(|it| !self.has_whole_cells(it)) {
            if let Rule::Aggregated { folds, result } = &mut mapping.rule {
                multiply(result, folds, weight)?;
            }
        }
        Some(weighted)
    }

    /// Of the value at this place of a served record.
    pub fn basis(&self, place: &[Name]) -> Basis {
        let Transformation { key, mappings, .. } = self.transformation;
        if let Some(key) = key.as_ref().filter(|key| place.first() == Some(&key.name)) {
            return if self.input.is_unsure(&key.value) { Basis::Sample } else { Basis::Exact };
        }
        let writers = Vec::from_iter(mappings.iter().filter(|mapping| {
            let mut steps = mapping.target.iter().zip(place);
            !mapping.target.is_empty()
                && steps.all(|(segment, name)| match segment {
                    Segment::Named(own) => own == name,
                    Segment::Computed(own) => name.as_bytes().starts_with(&own.literal_start()),
                })
        }));
        // A mapping that names the place outranks those that compute a name.
        match writers.iter().find(|it| !it.is_computed() && it.target.len() <= place.len()) {
            Some(named) => self.basis_of(named, &place[named.target.len()..]),
            None => {
                let all = writers.iter().map(|mapping| self.basis_at(mapping, place.len()));
                all.fold(Basis::Exact, Basis::and)
            }
        }
    }

    /// Of all that a mapping writes beneath the first steps of its target.
    fn basis_at(&self, mapping: &Mapping, steps: usize) -> Basis {
        let computes_names = mapping.target.iter().skip(steps).any(|step| step.name().is_none());
        let lacks_names = computes_names && !self.has_whole_groups();
        self.basis_of(mapping, &[]).and(if lacks_names { Basis::Sample } else { Basis::Exact })
    }

    /// `beneath` leads into the mapping's value.
    fn basis_of(&self, mapping: &Mapping, beneath: &[Name]) -> Basis {
        match &mapping.rule {
            _ if mapping.expressions().any(|it| self.input.is_unsure(it)) => Basis::Sample,
            Rule::Aggregated { folds, result } if !self.has_whole_cells(mapping) => {
                let value = part(result, beneath);
                let is_used = |at| value.contains(&|it| matches!(it, Expr::Folded(n) if *n == at));
                let used = folds.iter().enumerate().filter(|(at, _)| is_used(*at));
                let basis = |it: &Fold| {
                    if it.can_be_estimated() { Basis::Estimable } else { Basis::Sample }
                };
                used.map(|(_, fold)| basis(fold)).fold(Basis::Exact, Basis::and)
            }
            _ => Basis::Exact,
        }
    }

    fn has_whole_groups(&self) -> bool {
        self.is_whole_within(&[])
    }

    fn has_whole_cells(&self, mapping: &Mapping) -> bool {
        self.is_whole_within(&mapping.target)
    }

    /// Whether the key and these names of a cell tell which sampled records are behind it.
    fn is_whole_within(&self, cell: &[Segment]) -> bool {
        let transformation = self.transformation;
        let mut by = match &transformation.key {
            _ if !self.input.is_cut => return true,
            Some(key) => vec![&key.value],
            None if transformation.has_aggregates() => {
                values(transformation).map(|(_, value)| value).collect()
            }
            None => return true,
        };
        by.extend(cell.iter().filter_map(|step| match step {
            Segment::Computed(name) => Some(name),
            Segment::Named(_) => None,
        }));
        let is_kept = |path: &Path| by.iter().any(|value| reveals(value, path));
        self.input.origin.as_ref().is_some_and(|origin| origin.iter().all(is_kept))
    }

    fn output(&self) -> Records {
        let Transformation { key, mappings, .. } = self.transformation;
        let key = key.as_ref().map(|key| (Path::attribute(key.name.clone()), &key.value));
        let named = values(self.transformation)
            .filter_map(|(mapping, value)| Some((mapping.named_target()?, value)))
            .filter(|(place, _)| !place.0.is_empty());
        let places = Vec::from_iter(key.clone().into_iter().chain(named));
        let moved = |path| Some(places.iter().find(|(_, value)| reveals(value, path))?.0.clone());
        let origin = self.input.origin.as_ref().filter(|_| self.has_whole_groups());
        let unsure = (mappings.iter())
            .filter(|it| !it.target.is_empty() && self.basis_at(it, 0) != Basis::Exact)
            .map(|it| Path(it.target.iter().map_while(|step| step.name().cloned()).collect()));
        let key = key.filter(|(_, value)| self.input.is_unsure(value)).map(|(place, _)| place);
        Records {
            is_cut: self.input.is_cut,
            is_distorted: !self.is_faithful(),
            origin: origin.and_then(|origin| origin.iter().map(moved).collect()),
            unsure: unsure.chain(key).collect(),
        }
    }
}

impl Basis {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Exact, only) | (only, Self::Exact) => only,
            _ if self == other => self,
            _ => Self::Mixed,
        }
    }
}

impl Records {
    fn of(script: &Script, input: &Input, cuts: &Cuts) -> Self {
        match input {
            Input::Store(index) => cuts.get(index).map_or_else(Self::default, |key| Self {
                is_cut: true,
                origin: (!key.is_empty())
                    .then(|| key.iter().cloned().map(Path::attribute).collect()),
                ..Self::default()
            }),
            Input::Virtual(writer) => {
                Sampling::new(script, &script.transformations[*writer], cuts).output()
            }
            Input::Union(branches) => {
                let all = Vec::from_iter(branches.iter().map(|it| Self::of(script, it, cuts)));
                let is_cut = all.iter().any(|branch| branch.is_cut);
                let unsure = all.into_iter().flat_map(|branch| branch.unsure).collect();
                Self { is_cut, is_distorted: is_cut, origin: None, unsure }
            }
            Input::Join(join) => {
                let left = Self::of(script, &join.left, cuts).beneath(Join::LEFT);
                let right = Self::of(script, &join.right, cuts).beneath(Join::RIGHT);
                left.joined(right, join.kind)
            }
        }
    }

    fn beneath(mut self, side: &str) -> Self {
        for path in self.origin.iter_mut().flatten().chain(&mut self.unsure) {
            path.0.insert(0, side.into());
        }
        self
    }

    fn joined(self, right: Self, kind: JoinKind) -> Self {
        let (origin, unsure) = match kind {
            _ if !right.is_cut => return self,
            // A record may only seem to have no partner.
            JoinKind::Left => (None, vec![Path::attribute(Join::RIGHT)]),
            JoinKind::Inner if !self.is_cut => return right,
            JoinKind::Inner => {
                (self.origin.zip(right.origin).map(|(a, b)| [a, b].concat()), right.unsure)
            }
        };
        Self { is_cut: true, is_distorted: true, origin, unsure: [self.unsure, unsure].concat() }
    }

    fn is_unsure(&self, expr: &Expr) -> bool {
        match (expr, expr.as_path()) {
            _ if self.unsure.is_empty() => false,
            (_, Some(read)) => {
                self.unsure.iter().any(|it| it.0.starts_with(&read.0) || read.0.starts_with(&it.0))
            }
            (Expr::Current(iteration, _), _) => self.is_unsure(&iteration.container),
            _ => expr.children().into_iter().any(|child| self.is_unsure(child)),
        }
    }
}

/// The mappings that have no aggregate.
fn values(transformation: &Transformation) -> impl Iterator<Item = (&Mapping, &Expr)> {
    transformation.mappings.iter().filter_map(|mapping| match &mapping.rule {
        Rule::Value(value) => Some((mapping, value)),
        _ => None,
    })
}

/// What gives the value at `place`, as far as `OBJECT` calls lead there.
fn part<'a>(expr: &'a Expr, place: &[Name]) -> &'a Expr {
    let (Expr::Object(names, parts), [name, rest @ ..]) = (expr, place) else { return expr };
    names.iter().zip(parts).find(|(own, _)| *own == name).map_or(expr, |(_, it)| part(it, rest))
}

/// Whether the value at `path` can be told from the expression's. A value's text stands for it.
fn reveals(expr: &Expr, path: &Path) -> bool {
    let keeps_its_parts = match expr {
        Expr::Object(..) | Expr::Along(..) => true,
        // Two parts that both vary can give one text in several ways.
        Expr::Binary(Operator::Add, operands) => {
            expr.is_text() && operands.iter().any(|it| matches!(it, Expr::Literal(_)))
        }
        Expr::Call(function, _) => {
            matches!(function.builtin_name(), Some("toString" | "toJson" | "toObjectId"))
        }
        _ => return expr.as_path().is_some_and(|own| path.0.starts_with(&own.0)),
    };
    keeps_its_parts && expr.children().into_iter().any(|child| reveals(child, path))
}
