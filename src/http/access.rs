//! Who uses the API, and whether they must log in.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use aws_lc_rs::{digest, rand};
use axum::http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use base64::prelude::{BASE64_STANDARD, Engine};
use notaql_listener::{PasswordError, User};
use notaql_model::Name;
use tokio::time::timeout;

use super::{refusal::Refusal, site::Site};
use crate::{
    config::{Config, Listener},
    gateway::{Common, exposure},
    lock,
};

const SESSION: Duration = Duration::from_secs(12 * 3600);
/// Of one user. The oldest makes room.
const SESSIONS: usize = 100;
/// How long an upstream's word on its login is trusted.
const UPSTREAMS_WORD: Duration = Duration::from_secs(2);
const UPSTREAMS_PATIENCE: Duration = Duration::from_secs(3);

const NO_USERS: &str = "this needs a login, and the configuration has no users; add `[roles.admin]` \
    with `admin = true`, and then what `notaql user NAME --role admin` prints";

#[derive(Clone)]
pub enum Caller {
    /// Where nothing asks for a login.
    Anyone,
    User(Arc<User>),
}

#[derive(Default)]
pub struct Access {
    /// The oldest first.
    sessions: Mutex<Vec<Session>>,
    /// By their names and URLs.
    upstreams: Mutex<HashMap<(Name, String), LastWord>>,
}

/// When an upstream was last asked whether it has a login, and the last answer that it gave.
type LastWord = (Instant, Option<bool>);

struct Session {
    token_hash: Vec<u8>,
    user: Arc<User>,
    began: Instant,
}

impl Caller {
    pub fn is_admin(&self) -> bool {
        match self {
            Self::Anyone => true,
            Self::User(user) => user.is_admin(),
        }
    }

    pub fn may_read(&self, view: &str) -> bool {
        self.is_admin() || matches!(self, Self::User(user) if user.may_read(view))
    }
}

impl Access {
    pub async fn identify(
        &self,
        headers: &HeaderMap,
        site: &Site,
        common: &Common,
    ) -> Result<Caller, Refusal> {
        let refuse = |cause| Refusal::new(StatusCode::UNAUTHORIZED, cause);
        if common.users.is_empty() {
            let is_open = site.is_local && !self.has_any_login(common).await?;
            return is_open.then_some(Caller::Anyone).ok_or_else(|| refuse(NO_USERS));
        }
        let user = if let Some(token) = credentials(headers, "Bearer") {
            self.holder_of(token).ok_or("the session has ended; log in again")
        } else if let Some(encoded) = credentials(headers, "Basic") {
            let decoded = BASE64_STANDARD.decode(encoded).unwrap_or_default();
            let mut parts = decoded.splitn(2, |&byte| byte == b':');
            let (name, password) =
                (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
            common.users.log_in(name, password).await.ok_or("the name or the password is wrong")
        } else {
            Err("this needs a login")
        };
        user.map(Caller::User).map_err(refuse)
    }

    /// Whether a source or a listener has one, which the API must not offer a way around.
    async fn has_any_login(&self, common: &Common) -> Result<bool, Refusal> {
        let config = common.config.get();
        let wants_certificates =
            |it: &Listener| it.tls.as_ref().is_some_and(|it| it.asks_for_certificates());
        if config.guarded_sources().next().is_some()
            || config.listeners.iter().any(wants_certificates)
        {
            return Ok(true);
        }
        for listener in &config.listeners {
            let unknown = || {
                let cause = format!(
                    "the upstream of the {} listener does not answer, \
                     so it is unknown whether it has a login",
                    listener.protocol.name()
                );
                Refusal::new(StatusCode::SERVICE_UNAVAILABLE, cause)
            };
            if self.asks_for_login(listener, &config).await.ok_or_else(unknown)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// While its upstream is down, the last answer stands, if there has been one.
    pub async fn asks_for_login(&self, listener: &Listener, config: &Config) -> Option<bool> {
        let ask = timeout(
            UPSTREAMS_PATIENCE,
            exposure::asks_for_login(&listener.protocol, &config.users),
        );
        let Some(upstream) = &listener.upstream_source else { return ask.await.ok()?.ok() };
        let last = lock(&self.upstreams).get(upstream).copied();
        if let Some((_, answer)) = last.filter(|(asked, _)| asked.elapsed() < UPSTREAMS_WORD) {
            return answer;
        }
        let answer = ask.await.ok().and_then(Result::ok).or(last.and_then(|(_, answer)| answer));
        lock(&self.upstreams).insert(upstream.clone(), (Instant::now(), answer));
        answer
    }

    /// Gives its token.
    pub fn begin_session(&self, user: Arc<User>) -> Result<String, PasswordError> {
        let mut bytes = [0; 32];
        rand::fill(&mut bytes).map_err(|_| PasswordError::NoRandomness)?;
        let (token, mut sessions) = (hex::encode(bytes), lock(&self.sessions));
        sessions.retain(Session::is_valid);
        let own =
            Vec::from_iter((0..sessions.len()).filter(|&at| sessions[at].user.name == user.name));
        if own.len() >= SESSIONS {
            sessions.remove(own[0]);
        }
        sessions.push(Session { token_hash: hash(&token), user, began: Instant::now() });
        Ok(token)
    }

    pub fn end_session(&self, headers: &HeaderMap) {
        let token_hash = hash(credentials(headers, "Bearer").unwrap_or_default());
        lock(&self.sessions).retain(|session| session.token_hash != token_hash);
    }

    fn holder_of(&self, token: &str) -> Option<Arc<User>> {
        let (token_hash, sessions) = (hash(token), lock(&self.sessions));
        let session = sessions.iter().find(|it| it.token_hash == token_hash && it.is_valid());
        session.map(|session| session.user.clone())
    }
}

impl Session {
    fn is_valid(&self) -> bool {
        self.began.elapsed() < SESSION && !self.user.is_revoked()
    }
}

pub fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, credentials) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(credentials.trim())
}

/// So that the time of a comparison tells nothing about a token.
fn hash(token: &str) -> Vec<u8> {
    digest::digest(&digest::SHA256, token.as_bytes()).as_ref().into()
}
