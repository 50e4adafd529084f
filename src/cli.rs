use std::{ffi::OsString, path::PathBuf};

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum, value_parser};
use notaql_runtime::{Limits, live::MaxLag};
use tracing::level_filters::LevelFilter;

use crate::config::{HBASE_PORT, HTTP_PORT, MONGODB_PORT, REDIS_PORT};

#[derive(Parser)]
#[command(version, about, after_help = "New here? Run `notaql demo`.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// The configuration file [default: notaql.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub log: Log,
}

#[derive(Args)]
pub struct Log {
    /// How much to log: off, error, warn, info or debug
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    pub log: LevelFilter,
    /// How to write the log's lines
    #[arg(long, global = true, value_enum, default_value_t = LogFormat::Text)]
    pub log_format: LogFormat,
    /// Let the log hold the values of queries and records
    #[arg(long, global = true)]
    pub log_values: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Serve a made-up shop, with no server or file needed, and print what to try
    Demo(DemoPorts),
    /// Run the gateway
    Serve,
    /// Run a script and write its output to files or servers
    Execute(Execute),
    /// List the past runs of scripts, and what is kept for their next
    Runs {
        /// Remove what is kept for a job, with its replication slots
        #[arg(long, value_name = "JOB")]
        forget: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Turn a view into physical data under the same name
    Materialize(Materialize),
    /// Find a script's faults and preview its output, writing nothing
    Check(Run),
    /// Check a script against its sources and store it as a view
    Define(Define),
    /// Remove a view
    Drop {
        /// The view
        name: String,
        /// Also remove the views that read it
        #[arg(long)]
        cascade: bool,
    },
    /// Make a view answer with an error, while it keeps its claim
    Pause {
        /// The view
        name: String,
    },
    /// Serve a paused view again
    Resume {
        /// The view
        name: String,
    },
    /// Make a view virtual or live, or leave that to the advisor
    Mode {
        /// The view
        name: String,
        #[arg(value_enum)]
        mode: Mode,
        #[command(flatten)]
        capture: Capture,
    },
    /// Recommend a mode, a way to capture changes, and indexes, from a gateway's measurements
    Advise {
        /// A view; without one, all
        name: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Set or show the limits of a view's queries
    Limit(Limit),
    /// List the views, with their problems
    List(Format),
    /// Print a view's script
    Show {
        /// The view
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Show what a query on a view asks of each source, and what is left to the gateway
    Explain(Explain),
    /// Hash a password from the terminal or standard input, and print the user's configuration
    User(NewUser),
    /// One task of `execute --spark`, on standard input and output
    #[command(hide = true)]
    SparkWorker,
}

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
    /// A Redis view's whole key, an HBase view's row key, or a MongoDB view's _id: JSON if it parses, else a string
    #[arg(long, allow_negative_numbers = true)]
    pub key: Option<OsString>,
    /// A MongoDB filter, in Extended JSON
    #[arg(long, value_name = "JSON")]
    pub filter: Option<String>,
    /// Run the query too, and count the records read and returned
    #[arg(long)]
    pub analyze: bool,
    #[command(flatten)]
    pub format: Format,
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
#[command(group = ArgGroup::new("tracked").multiple(true))]
pub struct Execute {
    /// The script, or `-` for standard input
    pub file: PathBuf,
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
    #[command(flatten)]
    pub format: Format,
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
    /// The port for health checks
    #[arg(long, value_name = "PORT", default_value_t = HTTP_PORT)]
    pub http_port: u16,
}
