//! A connection's greeting, and the client's side of SCRAM-SHA-256 (RFC 5802 and 7677).

use std::{io, num::NonZeroU32};

use base64::prelude::{BASE64_STANDARD, Engine};
use bson::{Binary, RawDocument, RawDocumentBuf, cstr, rawdoc, spec::BinarySubtype};
use mongodb::options::{AuthMechanism, Credential};
use notaql_connection::scram::{self, ClientKeys, MIN_ITERATIONS};
use tokio::task::spawn_blocking;

use super::connection::{Connection, is_ok, malformed};

const MECHANISM: &str = "SCRAM-SHA-256";

pub(super) struct Login {
    db: String,
    user: String,
    password: String,
}

impl Login {
    /// Gives nothing for one that takes another mechanism.
    pub fn new(credential: &Credential) -> Option<Self> {
        let Credential { username, password, source, mechanism, .. } = credential;
        matches!(mechanism, None | Some(AuthMechanism::ScramSha256)).then_some(())?;
        Some(Self {
            db: source.as_deref().unwrap_or("admin").into(),
            user: username.clone()?,
            password: stringprep::saslprep(password.as_ref()?).ok()?.into(),
        })
    }

    async fn prove(&self, connection: &mut Connection) -> io::Result<()> {
        let nonce =
            scram::nonce().ok_or_else(|| io::Error::other("there are no random numbers"))?;
        let first = format!("n={},r={nonce}", self.user.replace('=', "=3D").replace(',', "=2C"));
        let start = rawdoc! {
            "saslStart": 1, "mechanism": MECHANISM, "options": { "skipEmptyExchange": true }
        };
        let (answer, challenge) = self.step(connection, start, format!("n,,{first}")).await?;
        let (nonces, salt, iterations) =
            parse(&challenge, &nonce).ok_or_else(|| malformed("the challenge is faulty"))?;

        let password = self.password.clone();
        let keys = spawn_blocking(move || ClientKeys::derive(&password, &salt, iterations)).await?;
        let last = format!("c=biws,r={nonces}");
        let exchange = format!("{first},{challenge},{last}");
        let proof = BASE64_STANDARD.encode(keys.proof(exchange.as_bytes()));
        let signature = BASE64_STANDARD.encode(keys.server.signature(exchange.as_bytes()));
        let conversation = answer.get_i32("conversationId").map_err(malformed)?;
        let finish = rawdoc! { "saslContinue": 1, "conversationId": conversation };
        let (answer, verdict) = self.step(connection, finish, format!("{last},p={proof}")).await?;
        match answer.get_bool("done") {
            Ok(true) if verdict == format!("v={signature}") => Ok(()),
            _ => Err(io::Error::other("the server does not prove that it knows the password")),
        }
    }

    /// Gives the answer, and its payload.
    async fn step(
        &self,
        connection: &mut Connection,
        mut command: RawDocumentBuf,
        payload: String,
    ) -> io::Result<(RawDocumentBuf, String)> {
        let payload = Binary { subtype: BinarySubtype::Generic, bytes: payload.into() };
        command.append(cstr!("payload"), payload);
        command.append(cstr!("$db"), self.db.as_str());
        let answer = accepted(connection.run(&command).await?)?;
        let payload = answer.get_binary("payload").map_err(malformed)?.bytes;
        Ok((answer.to_owned(), str::from_utf8(payload).map_err(malformed)?.into()))
    }
}

pub(super) async fn greet(
    connection: &mut Connection,
    application: &str,
    login: Option<&Login>,
) -> io::Result<()> {
    let mut hello = rawdoc! {
        "hello": 1,
        "client": {
            "application": { "name": application },
            "driver": { "name": "notaql", "version": env!("CARGO_PKG_VERSION") },
            "os": { "type": std::env::consts::OS },
        },
        "$db": "admin",
    };
    if let Some(Login { db, user, .. }) = login {
        hello.append(cstr!("saslSupportedMechs"), format!("{db}.{user}"));
    }
    let answer = accepted(connection.run(&hello).await?)?;
    let Some(login) = login else { return Ok(()) };
    // An attempt that is bound to fail would show in the server's log as an attack.
    let mut mechanisms = answer.get_array("saslSupportedMechs").into_iter().flatten().flatten();
    if !mechanisms.any(|mechanism| mechanism.as_str() == Some(MECHANISM)) {
        return Err(io::Error::other(format!("the user cannot log in with {MECHANISM}")));
    }
    login.prove(connection).await
}

fn accepted(answer: &RawDocument) -> io::Result<&RawDocument> {
    let refusal = || io::Error::other(answer.get_str("errmsg").unwrap_or_default());
    is_ok(answer).then_some(answer).ok_or_else(refusal)
}

/// Both nonces, the salt and the iterations.
fn parse<'a>(challenge: &'a str, nonce: &str) -> Option<(&'a str, Vec<u8>, NonZeroU32)> {
    let mut attributes = challenge.split(',');
    let mut next = |name| attributes.next()?.strip_prefix(name);
    let nonces = next("r=").filter(|nonces| nonces.starts_with(nonce))?;
    let salt = BASE64_STANDARD.decode(next("s=")?).ok()?;
    let iterations = next("i=")?.parse().ok().filter(|count| *count >= MIN_ITERATIONS)?;
    Some((nonces, salt, NonZeroU32::new(iterations)?))
}
