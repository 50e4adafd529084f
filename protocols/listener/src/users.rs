//! The configured users, for listeners that have no upstream to log clients in.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use arc_swap::ArcSwap;
use notaql_connection::scram::are_equal;
use notaql_model::Name;
use tokio::task::spawn_blocking;

use crate::Secret;

/// A reload changes them in place, for the connections that are open too.
#[derive(Default)]
pub struct Users(ArcSwap<BTreeMap<Name, Arc<User>>>);

pub struct User {
    pub name: Name,
    rights: ArcSwap<Rights>,
    secret: Secret,
    is_revoked: AtomicBool,
    /// Spares the slow hash for clients that connect again and again.
    accepted_password: OnceLock<[u8; 32]>,
}

struct Rights {
    roles: Vec<Name>,
    grants: Vec<Grant>,
}

/// Some views, by their names in the catalog, or the gateway's management.
#[derive(Clone)]
pub enum Grant {
    Named(Name),
    StartingWith(Name),
    /// All of the console and the API, and no view on any other listener.
    Admin,
}

impl Users {
    /// Then a listener asks for no login.
    pub fn is_empty(&self) -> bool {
        self.0.load().is_empty()
    }

    /// Whether any is not just there for the console.
    pub fn has_readers(&self) -> bool {
        self.0.load().values().any(|user| !user.is_admin())
    }

    pub fn named(&self, name: &[u8]) -> Option<Arc<User>> {
        self.0.load().get(str::from_utf8(name).ok()?).cloned()
    }

    /// The user whose password a client has proved, unless it has been changed meanwhile.
    pub fn holder_of(&self, name: &[u8], secret: &Secret) -> Option<Arc<User>> {
        self.named(name).filter(|user| user.secret == *secret)
    }

    /// A user who keeps name and secret stays logged in, with the new rights. The rest are revoked.
    pub fn replace(&self, new: &Self) {
        let mut next = BTreeMap::clone(&new.0.load());
        for (name, user) in self.0.load_full().iter() {
            match next.get_mut(name).filter(|next| next.secret == user.secret) {
                Some(next) => {
                    user.rights.store(next.rights.load_full());
                    *next = user.clone();
                }
                None => user.is_revoked.store(true, Ordering::Relaxed),
            }
        }
        self.0.store(next.into());
    }

    /// An unknown name has one too, which nothing matches, so that a login does not tell who exists.
    pub fn secret_of(&self, name: &[u8]) -> Secret {
        self.named(name).map(|user| user.secret.clone()).unwrap_or_else(|| {
            let seed = self.0.load().values().next().map(|user| user.secret.fingerprint(b"decoy"));
            Secret::decoy(&seed.unwrap_or_default(), name)
        })
    }

    /// For protocols that send the password itself.
    pub async fn log_in(&self, name: &[u8], password: &[u8]) -> Option<Arc<User>> {
        let secret = self.secret_of(name);
        let user = self.holder_of(name, &secret);
        let fingerprint = secret.fingerprint(password);
        let accepted = user.as_ref().and_then(|user| user.accepted_password.get());
        if !accepted.is_some_and(|accepted| are_equal(accepted, &fingerprint)) {
            let password = str::from_utf8(password).ok()?.to_owned();
            spawn_blocking(move || secret.matches(&password)).await.ok()?.then_some(())?;
            user.as_ref()?.accepted_password.get_or_init(|| fingerprint);
        }
        user.filter(|user| !user.is_revoked())
    }
}

impl FromIterator<User> for Users {
    fn from_iter<I: IntoIterator<Item = User>>(users: I) -> Self {
        let named = users.into_iter().map(|user| (user.name.clone(), Arc::new(user)));
        Self(ArcSwap::from_pointee(named.collect()))
    }
}

impl User {
    pub fn new(name: Name, secret: Secret, roles: Vec<Name>, grants: Vec<Grant>) -> Self {
        let rights = ArcSwap::from_pointee(Rights { roles, grants });
        Self { name, rights, secret, is_revoked: false.into(), accepted_password: OnceLock::new() }
    }

    /// Whether the user has been removed, or given another password.
    pub fn is_revoked(&self) -> bool {
        self.is_revoked.load(Ordering::Relaxed)
    }

    pub fn roles(&self) -> Vec<Name> {
        self.rights.load().roles.clone()
    }

    pub fn is_admin(&self) -> bool {
        !self.is_revoked() && self.rights.load().grants.iter().any(|it| matches!(it, Grant::Admin))
    }

    pub fn may_read(&self, view: &str) -> bool {
        !self.is_revoked()
            && self.rights.load().grants.iter().any(|grant| match grant {
                Grant::Named(name) => view == name,
                Grant::StartingWith(start) => view.starts_with(start.as_str()),
                Grant::Admin => false,
            })
    }
}

impl Grant {
    /// A name, or the start of one followed by `*`.
    pub fn parse(text: &str) -> Option<Self> {
        match text.split_once('*') {
            None => Some(Self::Named(text.into())),
            Some((start, "")) => Some(Self::StartingWith(start.into())),
            Some(_) => None,
        }
    }
}
