//! `notaql init`

mod configuration;

use std::{
    fs::{self, OpenOptions},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use notaql_language::spelling;
use notaql_listener::{PasswordError, Secret};
use notaql_model::{Location, StoreKind};
use notaql_runtime::{View, Views};
use tokio::runtime::Handle;

use self::configuration::Sources;
use crate::{
    browse::{Browsed, Protocol, view_name},
    config::{Config, DEFAULT_FILE, HTTP_PORT, Listener},
    error::Error,
    gateway::exposure::asks_for_login,
    job::Draws,
    output::{complain, counted, print},
    paste::{self, Way},
};

/// How many empty or unreadable tables are passed over before no view is drafted.
const TABLES_TRIED: usize = 10;

/// It writes nothing unless every source answers.
pub fn init(file: &Path, urls: &[String], tokio: &Handle) -> Result<(), Error> {
    if file.symlink_metadata().is_ok() {
        return Err(Error::Configured(file.into()));
    }
    let folder = file.parent().unwrap_or(Path::new(""));
    let sources = Sources::of(urls, folder)?;
    let trial = Config::of_text(&sources.tables(), folder).map_err(Error::Run)?;
    let (mut tables, mut upstreams) = (Vec::new(), Vec::new());
    for (name, store) in sources
        .0
        .iter()
        .filter_map(|(name, _)| trial.environment.sources.get_key_value(name.as_str()))
    {
        let locations = tokio.block_on(store.locations())?;
        print(&format!(
            "source `{name}` has {}\n",
            counted(locations.len() as u64, noun(store.kind()))
        ))?;
        tables
            .extend(locations.iter().take(TABLES_TRIED).map(|it| spelling::engine(Some(name), it)));
        upstreams.extend(
            tokio.block_on(store.check_as_upstream()).ok().map(|()| (store.kind(), name.as_str())),
        );
    }
    let password = trial.guarded_sources().next().map(|_| new_password()).transpose()?;
    let text = sources
        .configuration(&upstreams, password.as_deref().map(Secret::of).transpose()?.as_ref());
    let config = Config::of_text(&text, folder).map_err(Error::Run)?;
    write_private(file, &text)?;
    print(&format!("wrote {}\n", file.display()))?;

    let option = match file.to_str() {
        Some(DEFAULT_FILE) | None => String::new(),
        Some(file) => format!(" --config {}", shlex::try_quote(file).unwrap_or_default()),
    };
    let read = draft(&config, &tables, tokio).unwrap_or_else(|error| {
        complain(&format!("warning: no view was drafted: {error}"));
        Vec::new()
    });
    let mut next = format!(
        "\nStart the gateway, and open http://127.0.0.1:{HTTP_PORT}:\n  notaql serve{option}\n"
    );
    if let (Some(client), Some(own)) = (read.first(), read.last()) {
        next += &format!(
            "\nRead the view, with no gateway or with your own client:\n  {}{option}\n  {}\n",
            own.command, client.command
        );
    }
    if let Some(password) = password {
        next += &format!(
            "\nThe console's user is admin, with the password {password}\nNote it now: only its hash is kept.\n"
        );
    }
    print(&next)
}

fn noun(kind: StoreKind) -> &'static str {
    match kind {
        StoreKind::MongoDb => "collection",
        StoreKind::Redis => "key pattern",
        StoreKind::HBase | StoreKind::Postgres => "table",
        StoreKind::Files => "data file",
    }
}

fn new_password() -> Result<String, PasswordError> {
    let mut bytes = [0; 12];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| PasswordError::NoRandomness)?;
    Ok(hex::encode(bytes))
}

/// Its URLs may hold passwords.
fn write_private(file: &Path, text: &str) -> Result<(), Error> {
    let folder = file.parent().map_or(Ok(()), fs::create_dir_all);
    let opened = folder
        .and_then(|()| OpenOptions::new().write(true).create_new(true).mode(0o600).open(file));
    opened
        .and_then(|mut it| it.write_all(text.as_bytes()))
        .map_err(Error::io("write the configuration"))
}

/// Defines a view of the first table that has records, and gives the commands that read it.
fn draft(config: &Config, engines: &[String], tokio: &Handle) -> Result<Vec<paste::Paste>, Error> {
    let (views, draws) = (Views::default(), Draws::default());
    let browse = |engine: &String| {
        tokio.block_on(Browsed::of(engine, None, &config.environment, &views, &draws)).ok()
    };
    let Some(browsed) = engines.iter().filter_map(browse).find(|it| !it.attributes.is_empty())
    else {
        return Err(Error::Run(
            "no records were found; the console drafts one once there are some".into(),
        ));
    };
    let protocol = match browsed.location {
        Location::Redis(_) => Protocol::Redis,
        Location::HBase(_) => Protocol::HBase,
        _ => Protocol::MongoDb,
    };
    let (name, script, mut catalog) =
        (view_name(&browsed.location), browsed.draft(&[], protocol), config.catalog(tokio));
    let report = catalog.define(&name, "the draft", &script, false, |settings| settings)?;
    print(&format!("defined {name}: {}\n\n{script}", report.claim.unwrap_or_default()))?;
    let views = catalog.views()?;
    let view = views.named(&name);
    Ok(view.map(|view| tokio.block_on(commands(config, view))).unwrap_or_default())
}

async fn commands(config: &Config, view: &View) -> Vec<paste::Paste> {
    let ports = config.listeners.iter().flat_map(Listener::addresses);
    let addresses =
        ports.filter_map(|(name, address)| Some((name, address.parse().ok()?))).collect();
    let has_login = match config.listener_of(view.claim()) {
        Some(listener) => asks_for_login(&listener.protocol, &config.users).await.unwrap_or(false),
        None => false,
    };
    paste::commands(view, &Way { addresses, host: String::new(), has_tls: false, has_login }).await
}
