//! The `notaql` command: it wires the configured sources, the catalog and the listeners together.

mod browse;
mod cli;
mod commands;
mod config;
mod demo;
mod error;
mod gateway;
mod http;
mod job;
mod log;
mod output;
mod paste;
mod question;
mod signals;

use std::{
    process::ExitCode,
    sync::{Mutex, MutexGuard, PoisonError},
};

use tokio::runtime::Handle;

use crate::{
    cli::{Cli, Command},
    commands::{advise, explain, init, list, manage, query, user},
    config::{Config, ConfigError, DEFAULT_FILE},
    error::Error,
    signals::Hangup,
};

/// A scan allocates and frees several times for each record, often on different threads.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = Cli::of_process();
    log::start(&cli.log);

    let result = tokio::runtime::Runtime::new().map_err(Error::io("start")).and_then(|tokio| {
        let result = run(cli, tokio.handle());
        // A source that hangs must not hold up the exit, and MongoDB's driver may panic if some of
        // its tasks are cancelled while others run.
        std::mem::forget(tokio);
        result
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::complain(&error.report());
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli, tokio: &Handle) -> Result<(), Error> {
    let _context = tokio.enter();
    let file = cli.config.as_deref().unwrap_or(DEFAULT_FILE.as_ref());
    let config = || Config::load(file);
    let optional_config = || match config() {
        Err(ConfigError::Missing(_)) if cli.config.is_none() => Ok(Config::default()),
        loaded => loaded,
    };
    let catalog = || config().map(|config| config.catalog(tokio));
    match cli.command {
        Command::Demo(ports) => tokio.block_on(demo::run(ports)),
        Command::Init { urls } => init::init(file, &urls, tokio),
        Command::Serve => tokio.block_on(gateway::serve(file, Hangup::Reloads, |_| Ok(()))),
        Command::Execute(arguments) => job::execute(optional_config()?, arguments, tokio),
        Command::Runs { forget: None, format } => job::list_runs(&config()?, format),
        Command::Runs { forget: Some(job), .. } => {
            tokio.block_on(job::forget(&config()?, &job))?;
            output::print(&format!("forgot {job}\n"))
        }
        Command::Materialize(arguments) => job::materialize(&config()?, &arguments, tokio),
        Command::SparkWorker => tokio.block_on(job::work_for_spark()),
        Command::Mode { name, mode, capture } => {
            manage::set_mode(catalog()?, &name, mode, &capture)
        }
        Command::Advise { name, format } => {
            advise::advise(&config()?, name.as_deref(), format, tokio)
        }
        Command::Check(arguments) => job::check(&optional_config()?, &arguments, tokio),
        Command::Define(arguments) => manage::define(catalog()?, &arguments),
        Command::Drop { name, cascade } => manage::drop_view(catalog()?, &name, cascade),
        Command::Pause { name } => manage::set_paused(catalog()?, &name, true),
        Command::Resume { name } => manage::set_paused(catalog()?, &name, false),
        Command::Limit(arguments) => manage::limit(catalog()?, &arguments),
        Command::Query(arguments) => query::query(&config()?, &arguments, tokio),
        Command::Explain(arguments) => explain::explain(&config()?, &arguments, tokio),
        Command::List(format) => list::list(&config()?, format, tokio),
        Command::Show { name, format } => manage::show(catalog()?, &name, format),
        Command::Completions { shell } => output::print(&cli::completions(shell)),
        Command::User(arguments) => user::print_new(&arguments),
    }
}

/// What these locks guard is whole after every statement.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
