//! Connection strings, TLS and logins, for sources and upstreams alike.
//!
//! One URL may serve as both, so it is read in one place. Reading one opens no file.

mod address;
mod hbase;
mod mongodb;
mod options;
mod redis;
pub mod scram;
mod tls;
mod url;

pub use crate::{
    address::Address,
    hbase::HBaseUrl,
    mongodb::{MongoDbUrl, Seeds, Srv, SrvRecords},
    options::Options,
    redis::{Login, RedisUrl, Sentinels},
    tls::{ClientTls, PemFile, TlsError, TlsSettings, Verification},
    url::{Host, Url, UrlError},
};
