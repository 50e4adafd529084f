//! A hashed password: SCRAM-SHA-256 (RFC 7677), written as in RFC 5803.

use std::{fmt, num::NonZeroU32, ops::RangeInclusive};

use aws_lc_rs::rand;
use base64::prelude::{BASE64_STANDARD, Engine};
use notaql_connection::scram::{ClientKeys, Key, MIN_ITERATIONS, ServerKeys, are_equal, sign};

/// MongoDB's own default.
const ITERATIONS: NonZeroU32 = NonZeroU32::MIN.saturating_add(14_999);
/// More would let each login hold a core.
const ALLOWED_ITERATIONS: RangeInclusive<u32> = MIN_ITERATIONS..=1_000_000;
/// MongoDB's C driver takes no other length.
const SALT_BYTES: usize = 28;
const MAX_PASSWORD_BYTES: usize = 1024;

#[derive(Clone, PartialEq)]
pub struct Secret {
    pub iterations: NonZeroU32,
    pub salt: Vec<u8>,
    keys: ServerKeys,
}

#[derive(Debug, thiserror::Error)]
pub enum PasswordError {
    #[error("the password is empty")]
    Empty,
    #[error("the password is longer than {MAX_PASSWORD_BYTES} bytes")]
    TooLong,
    #[error("the password has a character that SCRAM forbids, such as a control character")]
    Forbidden,
    #[error("the system gives no random numbers")]
    NoRandomness,
}

impl Secret {
    pub fn of(password: &str) -> Result<Self, PasswordError> {
        let mut salt = vec![0; SALT_BYTES];
        rand::fill(&mut salt).map_err(|_| PasswordError::NoRandomness)?;
        Self::derive(password, salt, ITERATIONS)
    }

    /// No password matches it, and its salt is always the same for one `seed` and `name`.
    pub(crate) fn decoy(seed: &[u8], name: &[u8]) -> Self {
        let salt = sign(seed, name).into_iter().take(SALT_BYTES).collect();
        Self { iterations: ITERATIONS, salt, keys: ServerKeys::default() }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (parameters, keys) = text.strip_prefix("SCRAM-SHA-256$")?.split_once('$')?;
        let (iterations, salt) = parameters.split_once(':')?;
        let (stored_key, server_key) = keys.split_once(':')?;
        let iterations = iterations.parse().ok().filter(|it| ALLOWED_ITERATIONS.contains(it))?;
        let key = |text| Key::try_from(BASE64_STANDARD.decode(text).ok()?).ok();
        Some(Self {
            iterations: NonZeroU32::new(iterations)?,
            salt: BASE64_STANDARD.decode(salt).ok()?,
            keys: ServerKeys { stored_key: key(stored_key)?, server_key: key(server_key)? },
        })
    }

    /// Slow on purpose.
    pub(crate) fn matches(&self, password: &str) -> bool {
        Self::derive(password, self.salt.clone(), self.iterations)
            .is_ok_and(|given| are_equal(&given.keys.stored_key, &self.keys.stored_key))
    }

    /// The server's signature of a SCRAM exchange, if the client's proof is right.
    pub fn countersign(&self, auth_message: &[u8], proof: &[u8]) -> Option<Key> {
        self.keys.countersign(auth_message, proof)
    }

    /// Stands for a password that has matched, without giving it away.
    pub(crate) fn fingerprint(&self, password: &[u8]) -> Key {
        self.keys.signature(password)
    }

    fn derive(
        password: &str,
        salt: Vec<u8>,
        iterations: NonZeroU32,
    ) -> Result<Self, PasswordError> {
        if password.len() > MAX_PASSWORD_BYTES {
            return Err(PasswordError::TooLong);
        }
        let password = stringprep::saslprep(password).map_err(|_| PasswordError::Forbidden)?;
        if password.is_empty() {
            return Err(PasswordError::Empty);
        }
        let keys = ClientKeys::derive(&password, &salt, iterations).server;
        Ok(Self { iterations, salt, keys })
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [salt, stored_key, server_key] =
            [&self.salt[..], &self.keys.stored_key, &self.keys.server_key]
                .map(|it| BASE64_STANDARD.encode(it));
        write!(f, "SCRAM-SHA-256${}:{salt}${stored_key}:{server_key}", self.iterations)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_written_secret_matches_its_password_alone() {
        let secret = Secret::parse(&Secret::of("pencil").unwrap().to_string()).unwrap();
        assert!(secret.matches("pencil"));
        assert!(!secret.matches("Pencil") && !secret.matches(""));
    }
}
