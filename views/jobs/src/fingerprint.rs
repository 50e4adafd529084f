use notaql_model::{Name, Value, bson};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// Tells a value from nearly any other, whatever the order of attributes. Journals store it.
pub fn fingerprint(value: &Value) -> u64 {
    match value {
        Value::Object(object) => {
            let attribute = |(name, value): &(Name, Value)| {
                xxh3_64_with_seed(name.as_bytes(), fingerprint(value))
            };
            object.entries().iter().map(attribute).fold(1, u64::wrapping_add)
        }
        Value::Array(elements) => elements.iter().fold(2, |so_far, element| {
            xxh3_64_with_seed(&fingerprint(element).to_le_bytes(), so_far)
        }),
        scalar => {
            let mut bytes = Vec::new();
            // Only a value of gigabytes fails, and its type then stands for it.
            bson::encode_element("", scalar, &mut bytes).ok();
            xxh3_64(&bytes)
        }
    }
}
