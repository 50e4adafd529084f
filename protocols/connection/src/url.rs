//! `SCHEME://USER:PASSWORD@HOST:PORT,HOST:PORT/PATH?NAME=VALUE&NAME=VALUE`

use std::net::{IpAddr, Ipv6Addr};

use percent_encoding::percent_decode_str;

use crate::{Address, Options};

pub struct Url<'a> {
    pub scheme: &'a str,
    pub user: Option<String>,
    pub password: Option<String>,
    pub hosts: Vec<Host>,
    /// Without its leading `/`.
    pub path: String,
    pub options: Options,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// A name, an IP address without brackets, or the path of a Unix socket.
    pub name: String,
    pub port: Option<u16>,
}

/// It quotes no value, and no name that could be the end of a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UrlError {
    #[error(
        "its URL is not valid: {0}; percent-encode any of `:/?#@%&` in a password or an option"
    )]
    Malformed(&'static str),
    #[error("its URL's option {option} {problem}")]
    Option { option: String, problem: String },
}

impl UrlError {
    /// `problem` continues a sentence that starts with the option's name.
    pub fn option(name: &str, problem: impl Into<String>) -> Self {
        Self::Option { option: format!("`{name}`"), problem: problem.into() }
    }
}

impl<'a> Url<'a> {
    pub fn parse(text: &'a str) -> Result<Self, UrlError> {
        let (scheme, rest) =
            text.split_once("://").ok_or(UrlError::Malformed("it has no `://`"))?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        // That is the end of a password which holds a `/`.
        if path.contains('@') {
            return Err(UrlError::Malformed("it has an `@` in its path"));
        }
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let given = |part: &str| (!part.is_empty()).then(|| decode(part)).transpose();
        let host = |host: &str| {
            Host::parse(host.trim()).ok_or(UrlError::Malformed("a host or a port is faulty"))
        };
        let hosts = match hosts {
            "" => Vec::new(),
            hosts => hosts.split(',').map(host).collect::<Result<_, _>>()?,
        };
        Ok(Self {
            scheme,
            user: given(user)?,
            password: given(password)?,
            hosts,
            path: decode(path)?,
            options: Options::parse(query)?,
        })
    }

    /// Whether it proves who the gateway is, and so may reach what other users of this machine
    /// cannot. A user's name alone proves nothing, but a Unix socket does.
    pub fn has_login(&self) -> bool {
        const PROOFS: [&str; 6] = [
            "password",
            "authMechanism",
            "tlsCertificateKeyFile",
            "ssl_certfile",
            "sslcert",
            "host",
        ];
        self.password.is_some()
            || self.hosts.iter().any(Host::is_socket)
            || PROOFS.iter().any(|name| self.options.has(name))
    }
}

impl Host {
    pub fn parse(text: &str) -> Option<Self> {
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse().ok()?)),
            None => (text, None),
        };
        if let Some(address) = name.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            return Some(Self { name: address.parse::<Ipv6Addr>().ok()?.to_string(), port });
        }
        let host = Self { name: decode(name).ok()?, port };
        let is_name = host.name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        (is_name && !host.name.is_empty() || host.is_socket()).then_some(host)
    }

    pub fn is_socket(&self) -> bool {
        self.name.starts_with('/')
    }

    /// Whether it is plainly on this machine.
    pub fn is_local(&self) -> bool {
        self.is_socket()
            || self.name.eq_ignore_ascii_case("localhost")
            || self.name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    }

    pub fn address(&self, default_port: u16) -> Address {
        Address { host: self.name.clone(), port: self.port.unwrap_or(default_port) }
    }
}

pub(crate) fn decode(text: &str) -> Result<String, UrlError> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(String::from).map_err(|_| UrlError::Malformed("a `%` gives text that is not UTF-8"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_is_decoded() {
        let text = "x://a%40b:p%2F=@w,#@db_1:5, [::1],[::1]:6,%2Ftmp/d%20b?name=@a+b%26@";
        let mut url = Url::parse(text).unwrap();
        assert_eq!(url.user.as_deref(), Some("a@b"));
        assert_eq!(url.password.as_deref(), Some("p/=@w,#"));
        let hosts: Vec<_> = url.hosts.iter().map(|host| host.address(1).to_string()).collect();
        assert_eq!(hosts, ["db_1:5", "[::1]:1", "[::1]:6", "/tmp:1"]);
        assert_eq!(url.path, "d b");
        assert_eq!(url.options.take("name"), Ok(Some("@a+b&@".into())));
    }

    #[test]
    fn no_piece_of_a_password_that_lacks_its_escapes_is_quoted() {
        for text in [
            "x://ann:s3cret",
            "x://ann:1/s3cret@host",
            "x://ann:1?s3cret@host",
            "x://ann:1?s3cret=a@host",
            "x://ann:1?s3cret=a&b=c@host",
            "x://ann:a@b?s3cret=a@host",
            "x://host?password=a&s3cret",
            "x://host?password=a&s3cret=b",
            "x://host?pasword=s3cret",
            "x://:s3cret%ff@host",
        ] {
            let refusal = Url::parse(text).and_then(|mut url| {
                url.options.take("password")?;
                url.options.finish()
            });
            assert!(!refusal.unwrap_err().to_string().contains("s3cret"), "{text}");
        }
    }
}
