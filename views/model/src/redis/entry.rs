//! A key as Redis's commands see it.

use bytes::Bytes;

use super::{RedisType, Stored};
use crate::Object;

/// Redis's default for `set-max-intset-entries`.
const MAX_INTSET_MEMBERS: usize = 512;

/// A key that exists.
pub struct Entry {
    pub key: Bytes,
    pub value: Stored,
    pub is_json: bool,
}

impl Entry {
    pub fn served(record: &Object, view_type: Option<RedisType>) -> Option<Self> {
        let (key, mut value) = Stored::from_served(record, view_type)?;
        // Redis promises no order, but gives this one, and applications come to rely on it.
        if let Stored::Set(members) = &mut value
            && is_intset(members)
        {
            members.sort_by_cached_key(|member| integer(member));
        }
        Some(Self { key, value, is_json: view_type == Some(RedisType::Json) })
    }

    pub fn physical(value: Stored) -> Self {
        Self { key: Bytes::new(), value, is_json: false }
    }
}

pub fn is_intset(members: &[Bytes]) -> bool {
    members.len() <= MAX_INTSET_MEMBERS && members.iter().all(|member| integer(member).is_some())
}

/// Reads an integer as Redis does: no plus sign, no leading zero and no `-0`.
#[inline]
pub fn integer(text: &[u8]) -> Option<i64> {
    let digit = |byte: &u8| i64::from(byte - b'0');
    match text {
        // Nearly every length is one of these.
        [ones @ b'0'..=b'9'] => Some(digit(ones)),
        [tens @ b'1'..=b'9', ones @ b'0'..=b'9'] => Some(digit(tens) * 10 + digit(ones)),
        [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => str::from_utf8(text).ok()?.parse().ok(),
        _ => None,
    }
}
