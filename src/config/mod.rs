//! `notaql.toml`. `docs/configuration.md` describes it.

mod catalog;
mod functions;
mod limits;
mod listener_limits;
mod listeners;
mod recipe;
mod table;
mod tls;
mod users;

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, ErrorKind::NotFound},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use notaql_connection::Url;
use notaql_listener::Users;
use notaql_model::{Claim, Name};
use notaql_runtime::catalog::{
    Catalog, Environment, HIDDEN,
    text::{TextError, line_at, read_text, without_byte_order_mark},
};
use notaql_source::Store;
use tokio::runtime::Handle;

use self::table::{Fault, Setting, Table};
pub use self::{
    listeners::{Listener, Protocol, REST, THRIFT, ZOOKEEPER},
    recipe::{Parcel, Recipe},
};

pub const DEFAULT_FILE: &str = "notaql.toml";
pub const MONGODB_PORT: u16 = 27117;
pub const REDIS_PORT: u16 = 6479;
pub const HBASE_PORT: u16 = 16100;
pub const HTTP_PORT: u16 = 8417;

const DEFAULT_CATALOG: &str = "views";
/// Less than the 30 seconds after which Kubernetes kills.
const DEFAULT_GRACE_S: u64 = 25;
const DEFAULT_SLOW_QUERY_MS: u64 = 1000;
const KEYS: [&str; 10] = [
    "pushdown",
    "catalog",
    "sources",
    "listen",
    "functions",
    "users",
    "roles",
    "limits",
    "shutdown",
    "log",
];
const MAX_CONFIG_BYTES: usize = 1 << 20;

pub struct Config {
    catalog: PathBuf,
    pub environment: Environment,
    pub recipe: Recipe,
    pub listeners: Vec<Listener>,
    pub users: Arc<Users>,
    /// The names that the HTTP listener goes by, beside `localhost` and its `address`.
    pub http_hosts: Vec<String>,
    /// How long a drain may take.
    pub grace: Duration,
    pub slow_query_ms: u64,
}

/// No message quotes a value, since any value may be a secret in the wrong place.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("there is no configuration {}; write one with `notaql init URL`, name another with --config, or try `notaql demo`", .0.display())]
    Missing(PathBuf),
    #[error("{} {cause}", file.display())]
    Text { file: PathBuf, cause: TextError },
    #[error("{}:{line}: {cause}", file.display())]
    Setting { file: PathBuf, line: usize, cause: String },
}

/// What an empty file says.
impl Default for Config {
    fn default() -> Self {
        Self {
            catalog: DEFAULT_CATALOG.into(),
            environment: Environment::default(),
            recipe: Recipe::default(),
            listeners: Vec::new(),
            users: Arc::default(),
            http_hosts: Vec::new(),
            grace: Duration::from_secs(DEFAULT_GRACE_S),
            slow_query_ms: DEFAULT_SLOW_QUERY_MS,
        }
    }
}

impl Config {
    /// Connects to nothing.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let file = path.to_owned();
        let text = match File::open(path) {
            Err(error) if error.kind() == NotFound => return Err(ConfigError::Missing(file)),
            opened => {
                opened.map_err(TextError::from).and_then(|it| read_text(it, MAX_CONFIG_BYTES))
            }
        };
        let text = text.map_err(|cause| ConfigError::Text { file: file.clone(), cause })?;
        let text = without_byte_order_mark(&text);
        let folder = path.parent().unwrap_or(Path::new(""));
        Self::parse(text, folder).map_err(|Fault { offset, cause }| ConfigError::Setting {
            file,
            line: line_at(text.as_bytes(), offset),
            cause,
        })
    }

    /// For a file that is yet to be written. The error is the cause alone.
    pub fn of_text(text: &str, folder: &Path) -> Result<Self, String> {
        Self::parse(text, folder).map_err(|fault| fault.cause)
    }

    /// The one that serves a view with this claim, if it is on.
    pub fn listener_of(&self, claim: &Claim) -> Option<&Listener> {
        self.listeners.iter().find(|it| it.protocol.kind() == Some(claim.store_kind()))
    }

    /// What stands between the hosts and the options of a source's URL, such as a database.
    pub fn url_path(&self, source: &str) -> Option<String> {
        let (_, url) = self.recipe.urls.iter().find(|(name, _)| name.as_str() == source)?;
        Some(Url::parse(url).ok()?.path)
    }

    /// The sources whose URLs [have a login](Url::has_login).
    pub fn guarded_sources(&self) -> impl Iterator<Item = &Arc<dyn Store>> {
        let urls = self.recipe.urls.iter().filter(|(_, url)| !url.starts_with("file:"));
        let guarded = urls.filter(|(_, url)| Url::parse(url).ok().is_none_or(|it| it.has_login()));
        guarded.filter_map(|(name, _)| self.environment.sources.get(name))
    }

    /// For a gateway, whose sources are read again and again.
    pub fn expect_many_reads(&self) {
        self.environment.sources.values().for_each(|store| store.expect_many_reads());
    }

    pub fn catalog(&self, tokio: &Handle) -> Catalog {
        Catalog::new(self.catalog.clone(), self.environment.clone(), tokio.clone())
    }

    /// Where each gateway says what it has measured.
    pub fn gateways_folder(&self) -> PathBuf {
        self.catalog.join(HIDDEN).join("gateways")
    }

    pub fn runs_folder(&self) -> PathBuf {
        self.catalog.join(HIDDEN).join("runs")
    }

    pub fn has_catalog(&self) -> bool {
        self.catalog.join(HIDDEN).exists()
    }

    /// Journals hold records, which must not get into git.
    pub fn make_runs_folder(&self) -> io::Result<PathBuf> {
        fs::create_dir_all(self.runs_folder())?;
        let ignore = self.catalog.join(HIDDEN).join(".gitignore");
        if !ignore.exists() {
            fs::write(ignore, "*\n")?;
        }
        Ok(self.runs_folder())
    }

    fn parse(text: &str, folder: &Path) -> Result<Self, Fault> {
        let mut root = Table::parse(text)?.only(&KEYS)?;
        let (functions, modules) = functions::load(root.named_tables("functions")?, folder)?;
        let mut reader = Reader {
            environment: Environment {
                functions,
                pushdown: root.boolean("pushdown")?.unwrap_or(true),
                ..Environment::default()
            },
            urls: HashMap::new(),
            http_hosts: Vec::new(),
        };
        if let Some(table) = root.table("limits")? {
            limits::apply(table, &mut reader.environment)?;
        }
        for (name, table) in root.named_tables("sources")? {
            reader.source(name.into(), table, folder)?;
        }
        let catalog = match root.table("catalog")? {
            Some(table) => reader.catalog(table, folder)?,
            None => folder.join(DEFAULT_CATALOG),
        };
        let listeners = match root.table("listen")? {
            Some(table) => reader.listeners(table, folder)?,
            None => Vec::new(),
        };
        let users = users::load(root.named_tables("users")?, root.named_tables("roles")?)?.into();
        let mut number = |table, key, allowed| match root.table(table)? {
            Some(table) => table.only(&[key])?.integer(key, allowed),
            None => Ok(None),
        };
        let grace_s = number("shutdown", "grace_s", 0..=3600)?.unwrap_or(DEFAULT_GRACE_S);
        let slow_query_ms = number("log", "slow_query_ms", 0..=86_400_000)?;
        Ok(Self {
            catalog,
            environment: reader.environment,
            recipe: Recipe {
                folder: folder.into(),
                urls: reader.urls.into_iter().map(|(name, url)| (name, url.value)).collect(),
                modules,
            },
            listeners,
            users,
            http_hosts: reader.http_hosts,
            grace: Duration::from_secs(grace_s),
            slow_query_ms: slow_query_ms.unwrap_or(DEFAULT_SLOW_QUERY_MS),
        })
    }

    /// Whether `other` has the same catalog, and its listeners at the same addresses.
    pub fn has_same_places(&self, other: &Self) -> bool {
        let places = |config: &Self| {
            let shared = config.environment.sharing.as_ref().map(|it| it.name.clone());
            let addresses = config.listeners.iter().flat_map(Listener::addresses);
            let addresses = addresses.map(|(port, address)| (port, address.to_owned()));
            (config.catalog.clone(), shared, Vec::from_iter(addresses))
        };
        places(self) == places(other)
    }

    /// A URL alone does not tell a node of a cluster from a standalone server.
    pub async fn check_upstreams(&self) -> Result<(), notaql_source::SourceError> {
        let Environment { sources, listeners, .. } = &self.environment;
        for store in listeners.values().flatten().filter_map(|name| sources.get(name)) {
            store.check_as_upstream().await?;
        }
        Ok(())
    }
}

struct Reader {
    environment: Environment,
    urls: HashMap<Name, Setting>,
    http_hosts: Vec<String>,
}

impl Reader {
    fn source(&mut self, name: Name, table: Table<'_>, folder: &Path) -> Result<(), Fault> {
        let mut table = table.only(&["url"])?;
        let url = table.string("url")?.ok_or_else(|| table.fault("needs a `url`"))?;
        let store = notaql_engines::connect(&name, &url.value, folder);
        self.environment.sources.insert(name.clone(), store.map_err(|error| url.fault(error))?);
        self.urls.insert(name, url);
        Ok(())
    }
}
