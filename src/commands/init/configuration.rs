//! The text of a first configuration.

use std::path::{self, Path};

use notaql_listener::Secret;
use notaql_model::StoreKind;

use crate::error::Error;

const TEMPLATE: &str = include_str!("template.txt");

const HBASE: &str = r#"[listen.hbase]
address = "127.0.0.1:16100"
zookeeper = "127.0.0.1:2281"
thrift = "127.0.0.1:9190"
rest = "127.0.0.1:8180"
"#;

/// In the order that they were given.
pub struct Sources(pub Vec<Source>);

pub struct Source {
    pub name: String,
    url: String,
    /// The one that was named, within the folder that the URL is of.
    pub file: Option<String>,
}

impl Sources {
    /// Each is named after its kind. `folder` is where the configuration's paths start.
    pub fn of(arguments: &[String], folder: &Path) -> Result<Self, Error> {
        let mut sources = Vec::<Source>::new();
        for argument in arguments {
            let (url, file) = url(argument.trim(), folder)?;
            let scheme = url.split([':', '+']).next().unwrap_or_default();
            let kind = match scheme {
                "postgres" | "postgresql" => "postgres",
                "redis" | "rediss" | "valkey" | "valkeys" => "redis",
                "mongodb" | "hbase" => scheme,
                "file" => "files",
                // What stands there may be a password.
                _ => "unknown",
            };
            let number = 1 + sources.iter().filter(|it| it.name.starts_with(kind)).count();
            let name = if number == 1 { kind.into() } else { format!("{kind}{number}") };
            sources.push(Source { name, url, file });
        }
        Ok(Self(sources))
    }

    pub fn tables(&self) -> String {
        let table = |Source { name, url, .. }: &Source| {
            format!("[sources.{name}]\nurl = {}\n", toml::Value::from(url.as_str()))
        };
        Vec::from_iter(self.0.iter().map(table)).join("\n")
    }

    /// `admin` is given if a source has a login.
    pub fn configuration(&self, upstreams: &[(StoreKind, &str)], admin: Option<&Secret>) -> String {
        let upstream = |kind| {
            let name = upstreams.iter().find(|(own, _)| *own == kind);
            name.map(|(_, name)| format!("upstream = \"{name}\"\n"))
        };
        let hbase = match upstream(StoreKind::HBase) {
            Some(upstream) => format!("{HBASE}{upstream}"),
            None => HBASE.lines().flat_map(|line| ["# ", line, "\n"]).collect(),
        };
        let users = admin.map(|secret| {
            format!(
                "\n# A source has a login, so the console and the listeners with no upstream ask for one too.\n\
                 # `notaql user NAME --role ROLE` prints a table like the last.\n\
                 [roles.admin]\nadmin = true\nviews = [\"*\"]\n\n\
                 [users.admin]\nsecret = \"{secret}\"\nroles = [\"admin\"]\n"
            )
        });
        // The sources come last, since a URL could hold any of these marks.
        TEMPLATE
            .replace("@MONGODB@", &upstream(StoreKind::MongoDb).unwrap_or_default())
            .replace("@REDIS@", &upstream(StoreKind::Redis).unwrap_or_default())
            .replace("@HBASE@", &hbase)
            .replace("@SOURCES@", &self.tables())
            + &users.unwrap_or_default()
    }
}

/// A folder may be given as its path, and a file stands for its folder. It also gives that file's name.
fn url(argument: &str, base: &Path) -> Result<(String, Option<String>), Error> {
    let named = argument.strip_prefix("file:").map(|it| it.strip_prefix("//").unwrap_or(it));
    let path = Path::new(named.unwrap_or(argument));
    if !path.exists() {
        // What has one of these marks may hold a password.
        let is_path = named.is_some() || !argument.contains([':', '@', '=']);
        if is_path && !argument.contains("${") && path.try_exists().is_ok() {
            return Err(Error::Run(format!(
                "there is no file or folder `{}`; name one that exists, or a URL such as mongodb://HOST",
                path.display()
            )));
        } else if named.is_none() {
            return Ok((argument.into(), None));
        }
    }
    let file = path.file_name().filter(|_| path.is_file()).map(|it| it.display().to_string());
    let folder = path.parent().filter(|_| path.is_file()).unwrap_or(path);
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let folder = match base.as_os_str().is_empty() {
        true => folder.to_owned(),
        false => path::absolute(folder).map_err(Error::io("find the current folder"))?,
    };
    Ok((format!("file:{}", folder.display()), file))
}
