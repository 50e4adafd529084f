use std::{fmt, sync::Arc};

use bytes::Bytes;
use indexmap::IndexMap;

use crate::Value;

/// The name of an attribute.
pub type Name = smol_str::SmolStr;

/// Attributes in order. A record is an object. Clones share their storage until one is changed.
#[derive(Clone, Default)]
pub struct Object(Arc<Attributes>);

#[derive(Clone, Default)]
struct Attributes {
    entries: Vec<(Name, Value)>,
    /// Other names for attributes, such as a column's position. Only [`Object::get`] sees them.
    aliases: Vec<(Name, Value)>,
    /// The BSON that the entries were read from, for as long as they are untouched.
    bson: Option<Bytes>,
}

/// Up to this many names, searching a list beats hashing.
const FEW_NAMES: usize = 32;

impl Object {
    pub fn new() -> Self {
        Self::default()
    }

    /// Skips the search for repeated names that `collect` does.
    pub fn from_distinct(entries: Vec<(Name, Value)>) -> Self {
        Self::with_aliases(entries, Vec::new())
    }

    pub fn with_aliases(entries: Vec<(Name, Value)>, aliases: Vec<(Name, Value)>) -> Self {
        Self(Arc::new(Attributes { entries, aliases, bson: None }))
    }

    pub fn aliases(&self) -> &[(Name, Value)] {
        &self.0.aliases
    }

    /// BSON has no aliases, so those of a record and of the records within it are stored beside it.
    pub fn alias_tree(&self) -> Self {
        let within = self.iter().filter_map(|(name, value)| {
            let inner = value.as_object()?.alias_tree();
            (!inner.is_empty()).then(|| (name.clone(), inner.into()))
        });
        Self::from_distinct(self.aliases().iter().cloned().chain(within).collect())
    }

    /// Puts back what [`Object::alias_tree`] gave.
    pub fn with_alias_tree(mut self, tree: &Self) -> Self {
        let mut own = Vec::new();
        for (name, value) in tree.iter() {
            match (self.get_mut(name), value) {
                (Some(Value::Object(side)), Value::Object(inner)) => {
                    *side = side.clone().with_alias_tree(inner)
                }
                _ => own.push((name.clone(), value.clone())),
            }
        }
        if own.is_empty() { self } else { Self::with_aliases(self.entries().into(), own) }
    }

    pub(crate) fn from_bson(entries: Vec<(Name, Value)>, bson: Bytes) -> Self {
        Self(Arc::new(Attributes { entries, aliases: Vec::new(), bson: Some(bson) }))
    }

    /// The BSON that it was read from, unless it has been changed since.
    pub fn untouched_bson(&self) -> Option<&Bytes> {
        self.0.bson.as_ref()
    }

    pub fn len(&self) -> usize {
        self.0.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.entries.is_empty()
    }

    pub fn entries(&self) -> &[(Name, Value)] {
        &self.0.entries
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Name, &Value)> + Clone {
        self.0.entries.iter().map(|(name, value)| (name, value))
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        let mut all = self.0.entries.iter().chain(&self.0.aliases);
        all.find(|(candidate, _)| candidate == name).map(|(_, value)| value)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Value> {
        let position = self.position(name)?;
        self.edit().get_mut(position).map(|(_, value)| value)
    }

    /// Replaces the attribute where it stands, or appends it.
    pub fn insert(&mut self, name: impl Into<Name>, value: impl Into<Value>) {
        let name = name.into();
        match self.get_mut(&name) {
            Some(slot) => *slot = value.into(),
            None => self.edit().push((name, value.into())),
        }
    }

    pub fn remove(&mut self, name: &str) -> Option<Value> {
        let position = self.position(name)?;
        Some(self.edit().remove(position).1)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Name, &Value) -> bool) {
        self.edit().retain(|(name, value)| keep(name, value));
    }

    /// As [`Value::is_identical`], aliases included.
    pub fn is_identical(&self, other: &Self) -> bool {
        let same = |left: &[(Name, Value)], right: &[(Name, Value)]| {
            left.len() == right.len()
                && left.iter().zip(right).all(|(a, b)| a.0 == b.0 && a.1.is_identical(&b.1))
        };
        same(self.entries(), other.entries()) && same(self.aliases(), other.aliases())
    }

    /// The value of the one attribute in `parts`, or an array of the values of several.
    pub fn key(&self, parts: &[Name]) -> Option<Value> {
        match parts {
            [] => None,
            [only] => self.get(only).cloned(),
            _ => parts.iter().map(|part| self.get(part).cloned()).collect(),
        }
    }

    /// As [`Value::detached`].
    pub fn detached(&self) -> Self {
        let detach = |(name, value): &(Name, Value)| (name.clone(), value.detached());
        let copy = |entries: &[(Name, Value)]| entries.iter().map(detach).collect();
        Self::with_aliases(copy(self.entries()), copy(self.aliases()))
    }

    /// Roughly the memory that this object keeps alive, for budgets.
    pub fn footprint(&self) -> usize {
        let attributes = self.iter().map(|(_, value)| size_of::<Name>() + value.footprint());
        size_of::<Attributes>() + attributes.sum::<usize>()
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.iter().position(|(candidate, _)| candidate == name)
    }

    fn edit(&mut self) -> &mut Vec<(Name, Value)> {
        let attributes = Arc::make_mut(&mut self.0);
        attributes.bson = None;
        &mut attributes.entries
    }
}

/// A repeated name keeps its first place and takes its last value.
impl<N: Into<Name>> FromIterator<(N, Value)> for Object {
    fn from_iter<I: IntoIterator<Item = (N, Value)>>(entries: I) -> Self {
        let entries: Vec<(Name, Value)> =
            entries.into_iter().map(|(name, value)| (name.into(), value)).collect();
        let is_repeat = |(at, (name, _)): (usize, &(Name, Value))| {
            entries.iter().take(at).any(|(earlier, _)| earlier == name)
        };
        if entries.len() <= FEW_NAMES && !entries.iter().enumerate().any(is_repeat) {
            return Self::from_distinct(entries);
        }
        Self::from_distinct(IndexMap::<_, _>::from_iter(entries).into_iter().collect())
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.entries() == other.entries()
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}

/// Builds an [`Object`]: `object! { "name" => "Ada", "age" => 36 }`.
#[macro_export]
macro_rules! object {
    ($($name:expr => $value:expr),* $(,)?) => {
        <$crate::Object as FromIterator<($crate::Name, $crate::Value)>>::from_iter([
            $(($crate::Name::from($name), $crate::Value::from($value))),*
        ])
    };
}
