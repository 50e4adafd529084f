//! Writing values, each only if its key is as it was read. A script makes the two steps one.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use bytes::Bytes;
use notaql_model::{
    CellTypes, Name, Object, Value, json,
    location::Keyspace,
    redis::{KEY, RedisType, Stored, VALUE},
};
use notaql_source::{Fetch, Held, Outcome, SourceError, SourceFault, Swap, Target};
use redis::{Cmd, Value as Reply};

use super::{
    deployment::Deployment,
    node::{command, parse},
    page,
    session::Session,
};

/// A key's version is its type and a digest of its value.
macro_rules! with_version {
    ($rest:literal) => {
        concat!(
            "local key = KEYS[1] local kind = redis.call('TYPE', key).ok ",
            "local version = kind .. ':' .. redis.sha1hex(redis.call('DUMP', key) or '') ",
            $rest
        )
    };
}

const READ: &str = with_version!(
    "local read = {hash = {'HGETALL', key}, list = {'LRANGE', key, 0, -1}, set = {'SMEMBERS', key}, \
     zset = {'ZRANGE', key, 0, -1, 'WITHSCORES'}, string = {'MGET', key}} \
     return {version, read[kind] and redis.call(unpack(read[kind])) or {}}"
);

/// Its arguments are the version, and commands without their key, each after its number of words.
const SWAP: &str = with_version!(
    "if (kind == 'none' and '' or version) ~= ARGV[1] then return 0 end \
     local ttl, at = redis.call('PTTL', key), 2 \
     while at <= #ARGV do \
       local last = at + tonumber(ARGV[at]) \
       redis.call(ARGV[at + 1], key, unpack(ARGV, at + 2, last)) at = last + 1 \
     end \
     if ttl >= 0 and redis.call('PTTL', key) == -1 then redis.call('PEXPIRE', key, ttl) end return 1"
);

/// Lua's stack holds 8,000. It is even, so that no pair is parted.
const WORDS_PER_COMMAND: usize = 4000;

pub(super) struct Values {
    deployment: Arc<Deployment>,
    keyspace: Keyspace,
    idle: Mutex<Vec<Session>>,
}

impl Values {
    pub fn new(deployment: Arc<Deployment>, keyspace: Keyspace) -> Self {
        Self { deployment, keyspace, idle: Mutex::default() }
    }

    /// Runs the script on each key, with its arguments.
    async fn run(
        &self,
        script: &str,
        calls: Vec<(&Value, Vec<Bytes>)>,
    ) -> Result<Vec<Reply>, SourceError> {
        if calls.is_empty() {
            return Ok(Vec::new());
        }
        let call = |(key, arguments): (&Value, Vec<Bytes>)| -> (Bytes, Cmd) {
            let key = self.whole(key);
            let arguments = Vec::from_iter(arguments.iter().map(|word| &word[..]));
            (key.clone(), command("EVAL", (script, 1, &key[..], arguments)))
        };
        let new = || Session::for_writes(self.deployment.clone(), self.keyspace.database);
        let mut session = crate::lock(&self.idle).pop().unwrap_or_else(new);
        let replies = session.send(calls.into_iter().map(call).collect()).await;
        let replies = replies.map_err(|fault| self.failed(fault))?;
        crate::lock(&self.idle).push(session);
        Ok(replies)
    }

    fn failed(&self, fault: SourceFault) -> SourceError {
        fault.of(&self.deployment.name)
    }

    fn whole(&self, key: &Value) -> Bytes {
        [&self.keyspace.prefix[..], &key.text().unwrap_or_default()].concat().into()
    }

    /// A key of another type than the output's is read too, since a write may convert it.
    fn held(&self, key: &Value, version: String, cells: Vec<Vec<u8>>) -> Fetch {
        let kind = version.split(':').next().unwrap_or_default();
        if kind == "none" {
            return Ok(None);
        }
        let kind = page::named_type(kind).ok_or_else(|| format!("it holds a {kind}"))?;
        let stored = page::stored(kind, cells.into_iter().map(Bytes::from).collect(), false);
        let stored = in_order(stored.map_err(|fault| fault.to_string())?);
        let text = match &stored {
            Stored::String(text) if self.is_json() => Some(Value::string_or_binary(text.clone())),
            _ => None,
        };
        let record = match self.keyspace.read(&self.whole(key), stored.clone()) {
            Ok(Some(record)) => Ok(record),
            _ => stored.into_record(key.text().unwrap_or_default(), &CellTypes::default()),
        };
        Ok(Some(Held {
            record: record.map_err(|error| error.to_string())?,
            version: version.into(),
            json: text.into_iter().map(|text| (VALUE, text)).collect(),
        }))
    }

    fn is_json(&self) -> bool {
        self.keyspace.value_type == Some(RedisType::Json)
    }

    fn stored(&self, record: &Object) -> Result<Option<Stored>, String> {
        let stored =
            record.get(VALUE).map(|value| Stored::from_value(value, self.keyspace.value_type));
        Ok(stored.transpose().map_err(|error| error.to_string())?.flatten())
    }

    fn stored_before(&self, held: &Held) -> Option<Stored> {
        let kind = page::named_type(str::from_utf8(&held.version).ok()?.split(':').next()?)?;
        let is_json = kind == RedisType::String && self.is_json();
        Stored::from_value(
            held.record.get(VALUE)?,
            Some(if is_json { RedisType::Json } else { kind }),
        )
        .ok()?
    }

    /// The arguments of [`SWAP`].
    fn arguments(&self, Swap { old, new, .. }: &Swap) -> Result<Vec<Bytes>, String> {
        let mut words = vec![old.as_ref().map(|old| old.version.clone()).unwrap_or_default()];
        let text = old.as_ref().and_then(|old| old.json.get(VALUE)?.text());
        let new = match (text, new.as_ref().and_then(|new| new.get(VALUE))) {
            (Some(old), Some(new)) if !new.is_left_out() => {
                let mut text = Vec::new();
                json::rewrite(&old, new, json::write_text, &mut text);
                Some(Stored::String(text.into()))
            }
            _ => new.as_ref().map(|new| self.stored(new)).transpose()?.flatten(),
        };
        for (name, arguments) in commands(old.as_ref().and_then(|old| self.stored_before(old)), new)
        {
            // Only `DEL` is whole without arguments.
            let parts =
                arguments.chunks(WORDS_PER_COMMAND).chain((name == "DEL").then_some(&[][..]));
            for part in parts {
                words.extend([(part.len() + 1).to_string().into(), name.into()]);
                words.extend_from_slice(part);
            }
        }
        Ok(words)
    }
}

fn commands(old: Option<Stored>, new: Option<Stored>) -> Vec<(&'static str, Vec<Bytes>)> {
    let flat = |fields: Vec<(Bytes, Bytes)>| fields.into_iter().flat_map(<[_; 2]>::from).collect();
    let fill = match (old, new) {
        // The other fields keep their own expiry.
        (Some(Stored::Hash(old)), Some(Stored::Hash(mut new))) => {
            let mut left: HashMap<_, _> = old.into_iter().collect();
            new.retain(|(field, value)| left.remove(field).as_ref() != Some(value));
            return vec![("HSET", flat(new)), ("HDEL", left.into_keys().collect())];
        }
        (_, None) => None,
        (_, Some(Stored::String(text))) => return vec![("SET", vec![text])],
        (_, Some(Stored::Hash(fields))) => Some(("HSET", flat(fields))),
        (_, Some(Stored::List(cells))) => Some(("RPUSH", cells)),
        (_, Some(Stored::Set(cells))) => Some(("SADD", cells)),
        (_, Some(Stored::SortedSet(members))) => {
            let scored = |(member, score): (Bytes, f64)| (format!("{score:e}").into(), member);
            Some(("ZADD", flat(members.into_iter().map(scored).collect())))
        }
    };
    [("DEL", Vec::new())].into_iter().chain(fill).collect()
}

/// A set has no order, so it is given one to be compared in.
fn in_order(mut stored: Stored) -> Stored {
    if let Stored::Set(members) = &mut stored {
        members.sort();
    }
    stored
}

#[async_trait]
impl Target for Values {
    fn key(&self) -> Vec<Name> {
        vec![KEY.into()]
    }

    fn differs(&self, old: Option<&Held>, new: &Object) -> Result<bool, String> {
        // An untouched set must not turn into the list that its array stands for.
        if self.keyspace.value_type.is_none() && old.is_some_and(|old| old.record.is_identical(new))
        {
            return Ok(false);
        }
        let comparable = |stored| match in_order(stored) {
            Stored::Hash(mut fields) => {
                fields.sort();
                Stored::Hash(fields)
            }
            other => other,
        };
        Ok(old.and_then(|old| self.stored_before(old)).map(comparable)
            != self.stored(new)?.map(comparable))
    }

    async fn fetch(&self, keys: &[Value]) -> Result<Vec<Fetch>, SourceError> {
        let replies = self.run(READ, keys.iter().map(|key| (key, Vec::new())).collect()).await?;
        let fetch = |(key, reply)| {
            let (version, cells) = parse(reply).map_err(|fault| self.failed(fault))?;
            Ok(self.held(key, version, cells))
        };
        keys.iter().zip(replies).map(fetch).collect()
    }

    async fn swap(&self, swaps: &[Swap]) -> Result<Vec<Outcome>, SourceError> {
        let arguments = Vec::from_iter(swaps.iter().map(|swap| self.arguments(swap)));
        let calls = swaps
            .iter()
            .zip(&arguments)
            .filter_map(|(swap, it)| Some((&swap.key, it.clone().ok()?)));
        let mut replies = self.run(SWAP, calls.collect()).await?.into_iter();
        // An error is about the server, such as a lack of memory or rights, and not about a value.
        let outcome = |arguments: Result<_, String>| match arguments {
            Err(cause) => Ok(Outcome::Rejected(cause)),
            Ok(_) => {
                match parse(replies.next().unwrap_or_default()).map_err(|it| self.failed(it))? {
                    true => Ok(Outcome::Done),
                    false => Ok(Outcome::Conflict),
                }
            }
        };
        arguments.into_iter().map(outcome).collect()
    }
}
