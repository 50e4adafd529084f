//! The server's side of a SCRAM-SHA-256 exchange (RFC 5802 and 7677).

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use notaql_connection::scram;
use notaql_listener::{Secret, User, Users};

/// Far more than a name and a nonce need.
const MAX_MESSAGE_BYTES: usize = 4096;

/// An exchange that waits for the client's proof.
pub struct Challenge {
    user: String,
    /// The server's first message.
    pub text: String,
    secret: Secret,
    client_first: String,
    /// What the client's last message must start with.
    echo: String,
}

impl Challenge {
    /// Answers the client's first message. A user who does not exist is challenged like any other.
    pub fn new(message: &[u8], users: &Users) -> Option<Self> {
        let message = text(message)?;
        // The client offers no channel binding, and acts for no one else.
        let (header @ ("n,," | "y,,"), client_first) = message.split_at_checked(3)? else {
            return None;
        };
        let mut attributes = client_first.split(',');
        let user = attributes.next()?.strip_prefix("n=")?.replace("=2C", ",").replace("=3D", "=");
        let client_nonce = attributes.next()?.strip_prefix("r=").filter(|it| !it.is_empty())?;

        let nonce = format!("r={client_nonce}{}", scram::nonce()?);
        let secret = users.secret_of(user.as_bytes());
        let salt = BASE64_STANDARD.encode(&secret.salt);
        Some(Self {
            user,
            text: format!("{nonce},s={salt},i={}", secret.iterations),
            secret,
            client_first: client_first.into(),
            echo: format!("c={},{nonce},", BASE64_STANDARD.encode(header)),
        })
    }

    pub fn user(&self, users: &Users) -> Option<Arc<User>> {
        users.holder_of(self.user.as_bytes(), &self.secret)
    }

    /// The server's last message, if the client's proves that it knows the password.
    pub fn verify(&self, message: &[u8]) -> Option<String> {
        let message = text(message).filter(|message| message.starts_with(&self.echo))?;
        let (client_last, proof) = message.rsplit_once(",p=")?;
        let exchange = format!("{},{},{client_last}", self.client_first, self.text);
        let proof = BASE64_STANDARD.decode(proof).ok()?;
        let signature = self.secret.countersign(exchange.as_bytes(), &proof)?;
        Some(format!("v={}", BASE64_STANDARD.encode(signature)))
    }
}

fn text(message: &[u8]) -> Option<&str> {
    str::from_utf8(message).ok().filter(|text| text.len() <= MAX_MESSAGE_BYTES)
}
