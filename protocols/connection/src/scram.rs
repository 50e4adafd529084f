//! The keys and proofs of SCRAM-SHA-256 (RFC 5802 and 7677), for both sides of a login.

use std::num::NonZeroU32;

use aws_lc_rs::{constant_time::verify_slices_are_equal, digest, hmac, pbkdf2, rand};
use base64::prelude::{BASE64_STANDARD, Engine};

/// Fewer would make the password easy to guess from a proof, and drivers refuse them.
pub const MIN_ITERATIONS: u32 = 4096;
const NONCE_BYTES: usize = 24;

pub type Key = [u8; 32];

/// What a client derives from its password.
pub struct ClientKeys {
    client_key: Key,
    pub server: ServerKeys,
}

/// What a server keeps. It is not enough to log in with.
#[derive(Clone, Default, PartialEq)]
pub struct ServerKeys {
    pub stored_key: Key,
    pub server_key: Key,
}

impl ClientKeys {
    /// Slow on purpose. The password has passed SASLprep.
    pub fn derive(password: &str, salt: &[u8], iterations: NonZeroU32) -> Self {
        let (algorithm, mut salted) = (pbkdf2::PBKDF2_HMAC_SHA256, Key::default());
        pbkdf2::derive(algorithm, iterations, salt, password.as_bytes(), &mut salted);
        let (client_key, server_key) = (sign(&salted, b"Client Key"), sign(&salted, b"Server Key"));
        Self { client_key, server: ServerKeys { stored_key: hash(&client_key), server_key } }
    }

    pub fn proof(&self, exchange: &[u8]) -> Key {
        self.server.mask(self.client_key, exchange)
    }
}

impl ServerKeys {
    pub fn signature(&self, exchange: &[u8]) -> Key {
        sign(&self.server_key, exchange)
    }

    /// The signature, if the client's proof is right.
    pub fn countersign(&self, exchange: &[u8], proof: &[u8]) -> Option<Key> {
        let client_key = self.mask(proof.try_into().ok()?, exchange);
        are_equal(&hash(&client_key), &self.stored_key).then(|| self.signature(exchange))
    }

    /// Turns the client's key into its proof, and back.
    fn mask(&self, key: Key, exchange: &[u8]) -> Key {
        let signature = sign(&self.stored_key, exchange);
        std::array::from_fn(|at| key[at] ^ signature[at])
    }
}

/// Nothing if the system gives no random numbers.
pub fn nonce() -> Option<String> {
    let mut random = [0; NONCE_BYTES];
    rand::fill(&mut random).ok().map(|()| BASE64_STANDARD.encode(random))
}

/// In constant time.
pub fn are_equal(a: &Key, b: &Key) -> bool {
    verify_slices_are_equal(a, b).is_ok()
}

pub fn sign(key: &[u8], message: &[u8]) -> Key {
    to_key(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message).as_ref())
}

fn hash(bytes: &[u8]) -> Key {
    to_key(digest::digest(&digest::SHA256, bytes).as_ref())
}

fn to_key(sha256: &[u8]) -> Key {
    let mut key = Key::default();
    key.copy_from_slice(sha256);
    key
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sides_of_the_exchange_of_rfc_7677() {
        let decode = |text| BASE64_STANDARD.decode(text).unwrap();
        let (salt, iterations) = ("W22ZaJ0SNY7soEsUEjb6gQ==", NonZeroU32::new(4096).unwrap());
        let keys = ClientKeys::derive("pencil", &decode(salt), iterations);
        let nonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
        let exchange =
            format!("n=user,r=rOprNGfwEbeRWgbNEkqO,r={nonce},s={salt},i=4096,c=biws,r={nonce}");
        let proof = keys.proof(exchange.as_bytes());
        assert_eq!(proof[..], decode("dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
        let signature = keys.server.countersign(exchange.as_bytes(), &proof).unwrap();
        assert_eq!(signature[..], decode("6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="));
        assert!(keys.server.countersign(b"another exchange", &proof).is_none());
    }
}
