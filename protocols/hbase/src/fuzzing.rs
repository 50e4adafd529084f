//! The fuzz targets. Each panics at a fault, and says whether the input was accepted.
//!
//! An input's first byte picks the parser. The listeners have a view and no upstream.

use std::net::{IpAddr, Ipv4Addr};

use notaql_hbase_wire::{Message, Scan, filter::RegexStringComparator};
use notaql_listener::{Current, Limits};
use notaql_runtime::fuzzing::runtime;

use crate::{
    Identity, filter, rest, rpc,
    tables::{Scanners, Service, Tables},
    thrift, view, zookeeper,
};

pub(crate) const REACHED: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

pub(crate) fn limits() -> Current<Limits> {
    Current::new(Limits::of(crate::LIMITS))
}

pub(crate) fn tables() -> Tables {
    let identity = Identity::new("127.0.0.1:1", (REACHED, 1).into()).into();
    Tables { runtime: runtime(), upstream: None, identity }
}

pub fn wire(input: &[u8]) -> bool {
    match input {
        [b'f', frames @ ..] => rpc::fuzzing::frames(frames),
        [b'c', call @ ..] => rpc::fuzzing::call(call),
        [b'b', block @ ..] => rpc::fuzzing::cell_block(block),
        [b't', call @ ..] => thrift::fuzzing::call(call),
        [b'r', request @ ..] => rest::fuzzing::request(request),
        [b'z', request @ ..] => {
            zookeeper::welcome(request).ok();
            zookeeper::answer(request, &tables().identity, REACHED).is_ok()
        }
        _ => false,
    }
}

pub fn filter(input: &[u8]) -> bool {
    let filter = match input {
        [b's', text @ ..] => filter::parse(text).ok(),
        [b'j', json @ ..] => rest::fuzzing::filter(json),
        [b'p', scan @ ..] => return Scan::decode(scan).is_ok_and(|it| view::fuzzing::scan(&it)),
        [b'x', text @ ..] => return pattern(&String::from_utf8_lossy(text)),
        _ => None,
    };
    let scan = |reversed| Scan { filter: filter.clone(), reversed, ..Scan::default() };
    filter.is_some() && view::fuzzing::scan(&scan(false)) | view::fuzzing::scan(&scan(true))
}

/// A regular expression and, on a second line, its subject.
fn pattern(text: &str) -> bool {
    let (pattern, subject) = text.split_once('\n').unwrap_or((text, ""));
    let comparator = RegexStringComparator { pattern: pattern.into(), ..Default::default() };
    let Ok(pattern) = filter::Pattern::new(&comparator) else { return false };
    for subject in [subject, ""].map(str::as_bytes) {
        assert!(pattern.is_found_in(subject) != Ok(true) || subject.starts_with(&pattern.prefix));
    }
    true
}

pub(crate) fn service<T>() -> Service<T> {
    Service::new(tables(), Scanners::new(limits()).into(), REACHED)
}
