//! The options of a URL. Each must be taken, so that none is dropped unnoticed.

use std::path::Path;

use notaql_model::closest;

use crate::{PemFile, UrlError, url::decode};

/// Their names match in any case.
pub struct Options {
    left: Vec<Entry>,
    known: Vec<&'static str>,
}

struct Entry {
    name: String,
    value: String,
    /// From 1.
    position: usize,
    /// A `?` or `&` in a password makes the rest of it look like options.
    may_be_secret: bool,
}

impl Options {
    pub(crate) fn parse(query: &str) -> Result<Self, UrlError> {
        let pairs: Vec<_> = query.split('&').filter(|pair| !pair.is_empty()).collect();
        let last_at_sign = pairs.iter().rposition(|pair| pair.contains('@'));
        let mut follows_password = false;
        let mut left = Vec::new();
        for (index, pair) in pairs.into_iter().enumerate() {
            let (name, value) =
                pair.split_once('=').ok_or(UrlError::Malformed("an option has no `=`"))?;
            let may_be_secret = follows_password || Some(index) <= last_at_sign;
            follows_password |= name.to_ascii_lowercase().contains("password");
            let (name, value) = (decode(name)?, decode(value)?);
            left.push(Entry { name, value, position: index + 1, may_be_secret });
        }
        Ok(Self { left, known: Vec::new() })
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.left.iter().any(|entry| entry.name.eq_ignore_ascii_case(name))
    }

    /// Each value of an option that may be repeated.
    pub fn take_all(&mut self, name: &'static str) -> Vec<String> {
        self.known.push(name);
        let taken = self.left.extract_if(.., |entry| entry.name.eq_ignore_ascii_case(name));
        taken.map(|entry| entry.value).collect()
    }

    pub fn take(&mut self, name: &'static str) -> Result<Option<String>, UrlError> {
        let mut values = self.take_all(name);
        values.dedup();
        if values.len() > 1 {
            return Err(UrlError::option(name, "has two different values"));
        }
        Ok(values.pop())
    }

    pub fn choice<T: Copy>(
        &mut self,
        name: &'static str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, UrlError> {
        let Some(value) = self.take(name)? else { return Ok(None) };
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&value));
        chosen.map(|(_, choice)| Some(*choice)).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            UrlError::option(name, format!("must be one of: {}", words.join(", ")))
        })
    }

    pub fn boolean(&mut self, name: &'static str) -> Result<Option<bool>, UrlError> {
        self.choice(name, &[("true", true), ("false", false)])
    }

    pub fn number(&mut self, name: &'static str) -> Result<Option<u32>, UrlError> {
        let number = self.take(name)?.map(|value| value.parse()).transpose();
        number.map_err(|_| UrlError::option(name, "must be a whole number"))
    }

    /// A relative path starts at `folder`.
    pub fn file(&mut self, name: &'static str, folder: &Path) -> Result<Option<PemFile>, UrlError> {
        Ok(self.take(name)?.map(|path| PemFile { setting: name, path: folder.join(path) }))
    }

    /// Accepts options that concern only what the gateway never does.
    pub fn ignore(&mut self, names: &[&'static str]) {
        for name in names {
            self.take_all(name);
        }
    }

    pub fn refuse(&mut self, name: &'static str, remedy: &str) -> Result<(), UrlError> {
        match self.take(name)? {
            Some(_) => Err(UrlError::option(name, format!("is not supported; {remedy}"))),
            None => Ok(()),
        }
    }

    /// Refuses any option that is left.
    pub fn finish(self) -> Result<(), UrlError> {
        let Some(Entry { name, position, may_be_secret, .. }) = self.left.first() else {
            return Ok(());
        };
        let option =
            if *may_be_secret { format!("number {position}") } else { format!("`{name}`") };
        let hint = closest(name, self.known).map(|near| format!("; did you mean `{near}`?"));
        let problem = format!("is unknown or not supported{}", hint.unwrap_or_default());
        Err(UrlError::Option { option, problem })
    }
}
