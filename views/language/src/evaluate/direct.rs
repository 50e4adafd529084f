//! A short cut from one input record to one output record, for the executor alone.
//!
//! Where each mapping writes a place of its own, the record's layout is known before any is read,
//! and needs no emission, group or draft.

use std::sync::Arc;

use notaql_model::{Name, Object, Value, hbase};

use super::{draft::measure, expression::Scope};
use crate::{Mapping, Rule, Segment, Transformation, expr::Expr, fault::MAX_FAN_OUT};

pub struct Direct {
    transformation: Arc<Transformation>,
    /// In the order of the output's attributes.
    fields: Vec<Field>,
    /// A record with the names that the fields' positions are for.
    located: Option<Object>,
}

/// What an input record gives if no other has its key.
#[derive(Default)]
pub struct Mapped {
    /// That of its emission.
    pub key: Option<Value>,
    pub record: Option<Object>,
}

struct Field {
    /// The object that it stands in, such as a column's family.
    parent: Option<Name>,
    name: Name,
    source: Source,
    /// Whether the next field is not in the same parent.
    ends_parent: bool,
}

enum Source {
    Attribute { name: Name, position: Option<usize> },
    Computed(Expr),
    Dropped,
}

impl Direct {
    /// Gives nothing if the records' layout depends on the data, or one may give several.
    pub fn of(transformation: &Arc<Transformation>) -> Option<Self> {
        let Transformation { key, mappings, .. } = &**transformation;
        let is_list = |rule: &Rule| matches!(rule, Rule::Value(value) if value.may_be_list());
        let fans_out = match key {
            Some(key) => key.value.may_be_list(),
            None => mappings.iter().any(|mapping| is_list(&mapping.rule)),
        };
        if fans_out || transformation.gives_edits || mappings.len() > MAX_FAN_OUT {
            return None;
        }
        let mut fields: Vec<_> = mappings.iter().map(Field::of).collect::<Option<_>>()?;
        if transformation.plain_hbase_output().is_some() {
            fields.sort_by(|a, b| (&a.parent, &a.name).cmp(&(&b.parent, &b.name)));
        }
        for next in 1..fields.len() {
            fields[next - 1].ends_parent = fields[next - 1].parent != fields[next].parent;
        }
        are_apart(&fields, key.as_ref().map(|key| &key.name)).then(|| Self {
            transformation: transformation.clone(),
            fields,
            located: None,
        })
    }

    /// Gives nothing if there is a fault, which [`Transformation::emit`] and a group then report.
    pub fn map(&mut self, input: &Object) -> Option<Mapped> {
        self.locate(input);
        let (transformation, whole) = (&*self.transformation, input.clone().into());
        let mut scope = Scope::new(&whole);
        if let Some(filter) = &transformation.in_filter
            && !scope.evaluate(filter).ok()?.holds()
        {
            return Some(Mapped::default());
        }
        let (mut entries, mut key) = (Vec::new(), None);
        let table = transformation.plain_hbase_output();
        entries.reserve_exact(1 + self.fields.iter().filter(|field| field.is_outer()).count());
        if let Some(mapping) = &transformation.key {
            let value = scope.evaluate(&mapping.value).ok()?.into_value();
            key = value.and_then(|value| transformation.written_key(value));
            let Some(key) = &key else { return Some(Mapped::default()) };
            entries.push((mapping.name.clone(), key.clone()));
        }
        self.write(input, &mut scope, table, &mut entries)?;
        let record = match table {
            Some(_) => {
                let length = key.as_ref()?.text()?.len();
                (1..=hbase::MAX_KEY_BYTES).contains(&length).then_some(())?;
                (entries.len() > 1).then(|| Object::from_distinct(entries))
            }
            None => {
                let mut size = 0;
                entries.iter().try_for_each(|(_, value)| measure(value, 1, &mut size)).ok()?;
                transformation.filtered_and_served(Object::from_distinct(entries)).ok()?
            }
        };
        Some(Mapped { key, record })
    }

    /// With a `table`, the values are those that its columns would hold.
    fn write(
        &self,
        input: &Object,
        scope: &mut Scope<'_>,
        table: Option<&hbase::Table>,
        entries: &mut Vec<(Name, Value)>,
    ) -> Option<()> {
        let mut size = 0;
        for fields in self.fields.split_inclusive(|field| field.ends_parent) {
            let Some(parent) = &fields.first()?.parent else {
                for field in fields {
                    if let Some(value) = field.source.value(input, scope)? {
                        entries.push((field.name.clone(), value));
                    }
                }
                continue;
            };
            let mut inner = Vec::with_capacity(fields.len());
            for Field { name, source, .. } in fields {
                let Some(mut value) = source.value(input, scope)? else { continue };
                if let Some(table) = table {
                    measure(&value, 2, &mut size).ok()?;
                    if value.is_left_out() {
                        continue;
                    }
                    value = table.read_back(parent, name, value).ok()?;
                }
                inner.push((name.clone(), value));
            }
            if !inner.is_empty() {
                entries.push((parent.clone(), Object::from_distinct(inner).into()));
            }
        }
        Some(())
    }

    /// Most records have the same names as the one before, and need no search.
    fn locate(&mut self, input: &Object) {
        let is_alike = |other: &Object| {
            other.len() == input.len() && other.iter().zip(input.iter()).all(|(a, b)| a.0 == b.0)
        };
        if self.located.as_ref().is_some_and(is_alike) {
            return;
        }
        for field in &mut self.fields {
            if let Source::Attribute { name, position } = &mut field.source {
                *position = input.iter().position(|(candidate, _)| candidate == name);
            }
        }
        self.located = Some(input.clone());
    }
}

impl Field {
    fn of(mapping: &Mapping) -> Option<Self> {
        let (parent, name) = match &mapping.target[..] {
            [Segment::Named(name)] => (None, name.clone()),
            [Segment::Named(parent), Segment::Named(name)] => (Some(parent.clone()), name.clone()),
            _ => return None,
        };
        let source = match &mapping.rule {
            Rule::Value(Expr::Attribute(record, name)) if matches!(**record, Expr::Record) => {
                Source::Attribute { name: name.clone(), position: None }
            }
            Rule::Value(value) => Source::Computed(value.clone()),
            Rule::Drop => Source::Dropped,
            Rule::Aggregated { .. } => return None,
        };
        Some(Self { parent, name, source, ends_parent: true })
    }

    /// Whether it stands for an attribute of the record: itself, or as the last in its parent.
    fn is_outer(&self) -> bool {
        self.parent.is_none() || self.ends_parent
    }
}

impl Source {
    /// The outer `None` is a fault, and the inner one missing.
    #[inline(always)]
    fn value(&self, input: &Object, scope: &mut Scope<'_>) -> Option<Option<Value>> {
        Some(match self {
            Self::Attribute { position: Some(position), .. } => {
                Some(input.entries().get(*position)?.1.clone())
            }
            // It may be an alias.
            Self::Attribute { name, .. } => input.get(name).cloned(),
            Self::Computed(value) => scope.evaluate(value).ok()?.into_value(),
            Self::Dropped => None,
        })
    }
}

/// Whether no field overwrites another or the key, and those of one parent are neighbours.
fn are_apart(fields: &[Field], key: Option<&Name>) -> bool {
    let outer = fields.iter().filter(|field| field.is_outer());
    let outer = outer.map(|field| field.parent.as_ref().unwrap_or(&field.name)).chain(key);
    let inner = fields.iter().filter_map(|field| Some((Some(field.parent.as_ref()?), &field.name)));
    let mut places: Vec<_> = outer.map(|name| (None, name)).chain(inner).collect();
    places.sort_unstable();
    places.is_sorted_by(|a, b| a < b)
}
