//! The arguments of each command.

use std::{ffi::OsString, path::PathBuf};

use clap::{ArgGroup, Args, ValueEnum, value_parser};
use notaql_runtime::{
    Limits,
    live::{self, MaxLag},
};

use crate::config::{HBASE_PORT, HTTP_PORT, MONGODB_PORT, REDIS_PORT};

#[derive(Args)]
pub struct Limit {
    /// The view
    pub name: String,
    /// How long a query may be worked on; 0 for ever
    #[arg(long, value_name = "N")]
    pub deadline_ms: Option<u64>,
    /// The memory of a query's sorts, groups and joins, which go on on disk past it
    #[arg(long, value_name = "N")]
    pub memory_mib: Option<u64>,
    /// How many queries are worked on at once; 0 for any number
    #[arg(long, value_name = "N")]
    pub concurrency: Option<u64>,
    /// How many records a query may take from the sources; 0 for any number
    #[arg(long, value_name = "N")]
    pub max_records: Option<u64>,
    /// Leave the limits that are not given to the configuration again
    #[arg(long)]
    pub reset: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct NewUser {
    /// The name to log in with
    pub name: String,
    /// A role to give the user; may be repeated
    #[arg(long = "role", value_name = "ROLE")]
    pub roles: Vec<String>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Explain {
    /// The view
    pub name: String,
    #[command(flatten)]
    pub question: Question,
    /// Run the query too, and count the records read and returned
    #[arg(long)]
    pub analyze: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Query {
    /// The view
    pub name: String,
    #[command(flatten)]
    pub question: Question,
    /// Print at most this many records
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,
    /// Print one JSON array, in place of a record on each line
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Default)]
pub struct Question {
    /// A Redis view's whole key, an HBase view's row key, or a MongoDB view's _id: 24 hex digits for an ObjectId or that string, else JSON if it parses, else a string
    #[arg(long, allow_negative_numbers = true)]
    pub key: Option<OsString>,
    /// A MongoDB filter, in Extended JSON
    #[arg(long, value_name = "JSON")]
    pub filter: Option<String>,
}

#[derive(Args)]
pub struct Define {
    /// The view's name in the catalog
    pub name: String,
    /// The script, or `-` for standard input
    pub file: PathBuf,
    /// Replace a view of that name
    #[arg(long)]
    pub replace: bool,
    /// When the view is computed [default: virtual, or as it was]
    #[arg(long, value_enum)]
    pub mode: Option<Mode>,
    #[command(flatten)]
    pub capture: Capture,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Run {
    /// The script, or `-` for standard input
    pub file: PathBuf,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Mode {
    /// At each read
    Virtual,
    /// As its sources change, into a copy that the gateway holds
    Live,
    /// Either, as the advisor finds
    Auto,
}

impl From<Mode> for live::Mode {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Virtual => Self::Virtual,
            Mode::Live => Self::Live,
            Mode::Auto => Self::Auto,
        }
    }
}

#[derive(Args, Clone, Default)]
pub struct Capture {
    /// How far it may fall behind its sources, such as 5s
    #[arg(long, value_name = "TIME")]
    pub max_lag: Option<MaxLag>,
    /// An attribute that each write sets to the time, for the inputs that have no log
    #[arg(long, value_name = "ATTRIBUTE")]
    pub timestamp: Option<String>,
}

#[derive(Args)]
pub struct Execute {
    /// The script, or `-` for standard input
    pub file: PathBuf,
    #[command(flatten)]
    pub options: RunOptions,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args, Default)]
#[command(group = ArgGroup::new("tracked").multiple(true))]
pub struct RunOptions {
    /// Write nothing, and show the counts and some records before and after
    #[arg(long, conflicts_with_all = ["tracked", "restart", "spark"])]
    pub dry_run: bool,
    /// Use this output in place of the script's, such as "json(path <- '-')"
    #[arg(long, value_name = "ENGINE")]
    pub into: Option<String>,
    /// Apply only what has changed since the script's last such run
    #[arg(long, group = "tracked")]
    pub incremental: bool,
    /// Keep the target current until stopped
    #[arg(long, group = "tracked")]
    pub follow: bool,
    #[command(flatten)]
    pub capture: Capture,
    /// Start from the beginning, whatever earlier runs have left
    #[arg(long)]
    pub restart: bool,
    /// The memory of sorts, groups and joins [default: 128], or of the inputs that --incremental and --follow hold [default: 1024]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(Limits::MEMORY_MIB))]
    pub memory_mib: Option<u64>,
    /// Run it on Apache Spark, with the spark-submit of $SPARK_HOME or the path
    #[arg(long, conflicts_with = "tracked")]
    pub spark: bool,
    /// How many ranges a source is cut into, and how many partitions a shuffle has
    #[arg(long, value_name = "N", requires = "spark", default_value_t = 16, value_parser = value_parser!(u16).range(1..=10_000))]
    pub partitions: u16,
    /// Arguments for spark-submit, such as --master URL
    #[arg(last = true, requires = "spark", value_name = "SPARK ARGUMENTS")]
    pub spark_arguments: Vec<OsString>,
}

#[derive(Args)]
pub struct Materialize {
    /// The view
    pub name: String,
    /// The memory for following the view's inputs while it is copied [default: 1024]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(Limits::MEMORY_MIB))]
    pub memory_mib: Option<u64>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Clone, Copy)]
pub struct DemoPorts {
    /// The port for MongoDB clients; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = MONGODB_PORT)]
    pub mongodb_port: u16,
    /// The port for Redis clients
    #[arg(long, value_name = "PORT", default_value_t = REDIS_PORT)]
    pub redis_port: u16,
    /// The port for HBase's native RPC
    #[arg(long, value_name = "PORT", default_value_t = HBASE_PORT)]
    pub hbase_port: u16,
    /// The port where HBase clients look for ZooKeeper
    #[arg(long, value_name = "PORT", default_value_t = 2281)]
    pub zookeeper_port: u16,
    /// The port for HBase's Thrift clients
    #[arg(long, value_name = "PORT", default_value_t = 9190)]
    pub thrift_port: u16,
    /// The port for HBase's REST clients
    #[arg(long, value_name = "PORT", default_value_t = 8180)]
    pub rest_port: u16,
    /// The port for the console, the API and health checks
    #[arg(long, value_name = "PORT", default_value_t = HTTP_PORT)]
    pub http_port: u16,
}
