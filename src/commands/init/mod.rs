//! `notaql init`

mod configuration;
mod first_table;

use std::{
    fs::{self, OpenOptions},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use notaql_listener::{PasswordError, Secret};
use notaql_model::{Location, StoreKind};
use notaql_runtime::View;
use tokio::runtime::Handle;

use self::{configuration::Sources, first_table::Candidates};
use crate::{
    browse::{Browsed, Draft, Protocol},
    config::{Config, DEFAULT_FILE, HTTP_PORT, Listener},
    error::Error,
    gateway::exposure::asks_for_login,
    output::{complain, counted, print},
    paste::{self, Login, Way},
};

/// How many of a draft's names may be refused before it is given up.
const NAMES_REFUSED: usize = 3;

/// It writes nothing unless every source answers.
pub fn init(file: &Path, urls: &[String], tokio: &Handle) -> Result<(), Error> {
    if file.symlink_metadata().is_ok() {
        return Err(Error::Configured(file.into()));
    }
    let folder = file.parent().unwrap_or(Path::new(""));
    let sources = Sources::of(urls, folder)?;
    let trial = Config::of_text(&sources.tables(), folder).map_err(Error::Run)?;
    let (mut tables, mut upstreams) = (Candidates::default(), Vec::new());
    for source in &sources.0 {
        let name = &source.name;
        let Some(store) = trial.environment.sources.get(name.as_str()) else { continue };
        let locations = tokio.block_on(store.locations())?;
        print(&format!(
            "source `{name}` has {}\n",
            counted(locations.len() as u64, noun(store.kind()))
        ))?;
        tables.add(source, locations, trial.url_path(name).as_deref());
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
    let browsed = tokio.block_on(tables.first_with_records(&config.environment));
    let read = browsed.and_then(|it| draft(&config, &it, tokio)).unwrap_or_else(|error| {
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
        next.extend(client.note.iter().map(|note| format!("{note}\n")));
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

/// Defines a view of the table, and gives the commands that read it.
fn draft(config: &Config, browsed: &Browsed, tokio: &Handle) -> Result<Vec<paste::Paste>, Error> {
    let protocol = match browsed.location {
        Location::Redis(_) => Protocol::Redis,
        Location::HBase(_) => Protocol::HBase,
        _ => Protocol::MongoDb,
    };
    let (mut catalog, mut refused) = (config.catalog(tokio), Vec::new());
    let views = catalog.views()?;
    // Its name may be that of a view, or of physical data.
    let (name, script, report) = loop {
        let Draft { name, script } = browsed.draft(&[], protocol, &refused, &views);
        match catalog.define(&name, "the draft", &script, false, |settings| settings) {
            Err(_) if refused.len() < NAMES_REFUSED => refused.push(name),
            defined => break (name, script, defined?),
        }
    };
    print(&format!("defined {name}: {}\n\n{script}", report.claim.unwrap_or_default()))?;
    let views = catalog.views()?;
    let view = views.named(&name);
    Ok(view.map(|view| tokio.block_on(commands(config, view))).unwrap_or_default())
}

async fn commands(config: &Config, view: &View) -> Vec<paste::Paste> {
    let ports = config.listeners.iter().flat_map(Listener::addresses);
    let addresses =
        ports.filter_map(|(name, address)| Some((name, address.parse().ok()?))).collect();
    let mut login = None;
    if let Some(listener) = config.listener_of(view.claim()) {
        let has_login = asks_for_login(&listener.protocol, &config.users).await.unwrap_or(false);
        login = has_login.then(|| Login::of(listener));
    }
    paste::commands(view, &Way { addresses, host: String::new(), has_tls: false, login }).await
}
