//! The command line.

mod arguments;
mod examples;

use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use tracing::level_filters::LevelFilter;

pub use self::arguments::*;

const COMMON: &str = "Options of every command";

#[derive(Parser)]
#[command(version, about)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// The configuration file [default: notaql.toml]
    #[arg(long, global = true, value_name = "FILE", help_heading = COMMON)]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub log: Log,
}

#[derive(Args)]
#[command(next_help_heading = COMMON)]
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
    /// Connect to your databases, write a configuration and draft a first view
    Init {
        /// A mongodb://, redis://, postgres:// or hbase:// URL, or a folder of CSV and JSON files
        #[arg(required = true, value_name = "URL")]
        urls: Vec<String>,
    },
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
    /// Print a view's records
    Query(Query),
    /// Show what a query on a view asks of each source, and what is left to the gateway
    Explain(Explain),
    /// Hash a password from the terminal or standard input, and print the user's configuration
    User(NewUser),
    /// Print a script that makes a shell complete these commands
    Completions {
        #[arg(value_enum)]
        shell: Shell,
    },
    /// One task of `execute --spark`, on standard input and output
    #[command(hide = true)]
    SparkWorker,
}

impl Cli {
    /// Exits after a usage error, and after `--help`.
    pub fn of_process() -> Self {
        let matches = examples::add_to(Self::command()).get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

pub fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "notaql", &mut script);
    String::from_utf8_lossy(&script).into()
}
