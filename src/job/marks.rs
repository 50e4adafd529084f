//! Which values of a preview's records are not those that the whole input would give.

use std::collections::BTreeMap;

use notaql_language::{Basis, Sampling};
use notaql_model::{Object, Path, Value};

/// Half the width of a 95% interval, by the JSON pointer of each estimate in a record. There is none
/// where it is no number, or rests on too few sampled records or on such as a maximum.
pub type Margins = BTreeMap<String, Option<f64>>;

/// The JSON pointers of the values that hold for the sample alone.
pub fn of_sample(record: &Object, sampling: &Sampling, estimates: Option<&Margins>) -> Vec<String> {
    let unsure = places(record).into_iter().filter(|it| sampling.basis(&it.0.0) != Basis::Exact);
    let is_estimate = |pointer: &String| estimates.is_some_and(|it| it.contains_key(pointer));
    unsure.map(|(path, _)| pointer(&path)).filter(|it| !is_estimate(it)).collect()
}

/// Each value that has no attributes, in the record's order.
pub fn places(record: &Object) -> Vec<(Path, &Value)> {
    fn visit<'a>(object: &'a Object, path: &Path, found: &mut Vec<(Path, &'a Value)>) {
        for (name, value) in object.iter() {
            let path = path.join(std::slice::from_ref(name));
            match value.as_object().filter(|inner| !inner.is_empty()) {
                Some(inner) => visit(inner, &path, found),
                None => found.push((path, value)),
            }
        }
    }
    let mut found = Vec::new();
    visit(record, &Path::default(), &mut found);
    found
}

pub fn pointer(path: &Path) -> String {
    path.0.iter().map(|name| format!("/{}", name.replace('~', "~0").replace('/', "~1"))).collect()
}
