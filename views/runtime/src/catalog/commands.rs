//! The commands that change the catalog.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use notaql_language::closest;
use notaql_model::Name;
use serde::Deserialize;

use super::{
    Catalog, CatalogError, Problem, Report, Settings,
    admission::Admitted,
    definition::{self, Definition},
    name,
    shelf::Change,
};
use crate::live::Mode;

/// A view as its [`Report`] had it when someone began to edit it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Opened {
    sha256: Option<String>,
    mode: Mode,
}

impl Catalog {
    /// Checks a script and stores it unchanged. Messages call it `file`. A refusal writes nothing.
    pub fn define(
        &mut self,
        name: &str,
        file: &str,
        text: &str,
        replace: bool,
        adjust: impl Fn(Settings) -> Settings,
    ) -> Result<Report, CatalogError> {
        self.store(name, file, text, replace, None, adjust)
    }

    /// Replaces a view, unless that would undo what someone else has done since it was `opened`.
    pub fn redefine(
        &mut self,
        name: &str,
        text: &str,
        opened: &Opened,
        adjust: impl Fn(Settings) -> Settings,
    ) -> Result<Report, CatalogError> {
        self.store(name, name, text, true, Some(opened), adjust)
    }

    fn is_as(&self, name: &str, opened: &Opened) -> bool {
        let Some(file) = self.files.get(name) else { return false };
        let sha256 = file.content.as_ref().ok().map(|text| definition::sha256(text));
        // A file that cannot be read has no text to lose.
        (sha256.is_none() || sha256 == opened.sha256) && self.settings_of(name).mode == opened.mode
    }

    fn store(
        &mut self,
        name: &str,
        file: &str,
        text: &str,
        replace: bool,
        opened: Option<&Opened>,
        adjust: impl Fn(Settings) -> Settings,
    ) -> Result<Report, CatalogError> {
        name::check(name)?;
        let name = Name::new(name);
        let definition = self.compile(file.into(), text.into()).map_err(CatalogError::Script)?;
        self.transact(
            |catalog| {
                if opened.is_some_and(|opened| !catalog.is_as(&name, opened)) {
                    return Err(CatalogError::Changed(name.clone()));
                }
                let old = catalog.settings_of(&name);
                if adjust(old.clone()) != old {
                    catalog.check_settings(&name)?;
                }
                catalog.try_define(&name, &definition, replace)
            },
            |catalog, admitted| {
                (catalog.accepted, catalog.linked) = (admitted.accepted, admitted.linked);
                let old = catalog.settings_of(&name);
                let new = Some(adjust(old.clone())).filter(|new| *new != old);
                let settings = new.map(|new| catalog.set(&name, new));
                settings
                    .into_iter()
                    .chain([(name.clone(), Change::Script(Some(text.into())))])
                    .collect()
            },
        )?;
        self.problems.remove(&name);
        Ok(self.report(&name))
    }

    /// Returns the views that were dropped, readers first.
    pub fn drop_view(&mut self, name: &str, cascade: bool) -> Result<Vec<Name>, CatalogError> {
        let mut dropped = Vec::new();
        let decide = |catalog: &mut Self| {
            let name = catalog.known(name)?;
            let mut views = catalog.readers(&name);
            if !views.is_empty() && !cascade {
                return Err(CatalogError::HasReaders { name, readers: views });
            }
            views.push(name);
            Ok(Some(views))
        };
        self.transact(decide, |catalog, views| {
            dropped = views;
            catalog.remove(&dropped)
        })?;
        Ok(dropped)
    }

    /// Changes what is stored beside a view's script.
    pub fn adjust(
        &mut self,
        name: &str,
        change: impl Fn(Settings) -> Settings,
    ) -> Result<Report, CatalogError> {
        let decide = |catalog: &mut Self| {
            catalog.check_settings(&catalog.known(name)?)?;
            let settings = change(catalog.settings_of(name));
            settings.limits.check().map_err(CatalogError::Settings)?;
            Ok(Some(settings))
        };
        self.transact(decide, |catalog, settings| vec![catalog.set(name, settings)])?;
        Ok(self.report(name))
    }

    /// A file that cannot be read must not be overwritten.
    fn check_settings(&self, name: &str) -> Result<(), CatalogError> {
        self.settings_faults.get(name).cloned().map(CatalogError::Settings).map_or(Ok(()), Err)
    }

    fn set(&mut self, name: &str, settings: Settings) -> (Name, Change) {
        self.settings.insert(name.into(), settings.clone());
        (name.into(), Change::Settings(Some(settings).filter(|it| *it != Settings::default())))
    }

    /// Fails unless the views that read this one would read its listener's upstream without it.
    pub fn check_release(&self, name: &str) -> Result<(), CatalogError> {
        for (reader, accepted) in &self.accepted {
            let inputs = accepted.definition.script.inputs().iter().zip(&accepted.reads);
            for (input, _) in inputs.filter(|(_, read)| read.as_deref() == Some(name)) {
                let upstream = self.environment.upstream_name(input.location.store_kind());
                if self.environment.source(input).ok().map(|it| it.name).as_ref() != upstream {
                    return Err(CatalogError::Stranded {
                        name: name.into(),
                        reader: reader.clone(),
                    });
                }
            }
        }
        Ok(())
    }

    /// Removes a view whose records are now physical, if its script is still `text`. Its readers
    /// read those records from then on.
    pub fn release(&mut self, name: &str, text: &str) -> Result<(), CatalogError> {
        let decide = |catalog: &mut Self| {
            let name = catalog.known(name)?;
            if catalog.accepted.get(&name).is_none_or(|it| it.definition.script.text() != text) {
                return Err(CatalogError::Replaced(name));
            }
            catalog.check_release(&name).map(|()| Some(name))
        };
        self.transact(decide, |catalog, name| {
            let reads = catalog.accepted.values_mut().flat_map(|it| &mut it.reads);
            reads.for_each(|read| drop(read.take_if(|read| *read == name)));
            catalog.remove(&[name])
        })
    }

    fn remove(&mut self, views: &[Name]) -> Vec<(Name, Change)> {
        self.files.retain(|name, _| !views.contains(name));
        self.accepted.retain(|name, _| !views.contains(name));
        let removals = || [Change::Script(None), Change::Settings(None)];
        views.iter().flat_map(|name| removals().map(|it| (name.clone(), it))).collect()
    }

    /// Makes a decision on the shelf as it is under the lock, and stores what `apply` makes of it.
    /// `decide` gives `None` while it waits for a source, and the lock is not held meanwhile.
    fn transact<T>(
        &mut self,
        decide: impl Fn(&mut Self) -> Result<Option<T>, CatalogError>,
        mut apply: impl FnMut(&mut Self, T) -> Vec<(Name, Change)>,
    ) -> Result<(), CatalogError> {
        let mut lock = None;
        loop {
            self.read()?;
            self.admit_files();
            let decision = if self.is_checking() { None } else { decide(self)? };
            match (decision, lock.take()) {
                (Some(decision), Some(lock)) => {
                    let changes = apply(self, decision);
                    if self.save(&lock, changes)? {
                        return Ok(());
                    }
                    // Another writer came first, so the next reading must start from its records.
                    self.accepted.clear();
                }
                (Some(_), None) => lock = Some(self.shelf.lock()?),
                (None, lock) => {
                    drop(lock);
                    self.probes.wait(Duration::MAX);
                }
            }
        }
    }

    fn try_define(
        &mut self,
        name: &Name,
        definition: &Arc<Definition>,
        replace: bool,
    ) -> Result<Option<Admitted>, CatalogError> {
        if !self.files.contains_key(name) {
            let folded = name.to_lowercase();
            if let Some(twin) = self.files.keys().find(|other| other.to_lowercase() == folded) {
                return Err(CatalogError::OtherCase(twin.clone()));
            }
        } else if !replace {
            return Err(CatalogError::Exists(name.clone()));
        }
        let mut admitted = self.try_changes([(name.clone(), definition.clone())].into());
        match admitted.problems.remove(name) {
            None => Ok(Some(admitted)),
            Some(Problem::Checking) => Ok(None),
            Some(Problem::Waiting { report: fault, .. } | Problem::Broken(fault)) => {
                Err(CatalogError::Script(fault))
            }
        }
    }

    pub(super) fn known(&self, name: &str) -> Result<Name, CatalogError> {
        if self.files.contains_key(name) {
            return Ok(name.into());
        }
        let near = closest(name, self.files.keys().map(Name::as_str)).map(Name::new);
        Err(CatalogError::Unknown { name: name.into(), near })
    }

    /// The views that read this one, directly or not, farthest first.
    fn readers(&self, name: &Name) -> Vec<Name> {
        let (mut seen, mut ahead, mut readers) = (BTreeSet::from([name]), vec![name], Vec::new());
        while let Some(view) = ahead.pop() {
            for (reader, accepted) in &self.accepted {
                if accepted.reads.iter().flatten().any(|read| read == view) && seen.insert(reader) {
                    ahead.push(reader);
                    readers.push(reader.clone());
                }
            }
        }
        readers.reverse();
        readers
    }
}
