//! The sources and functions of a configuration, for a process on another machine.

use std::{collections::BTreeMap, path::PathBuf};

use notaql_model::Name;
use notaql_runtime::catalog::Environment;
use serde::{Deserialize, Serialize};

use super::functions::Module;
use crate::error::Error;

#[derive(Default)]
pub struct Recipe {
    pub(super) folder: PathBuf,
    pub(super) urls: BTreeMap<Name, String>,
    pub(super) modules: Vec<Module>,
}

/// It holds passwords.
#[derive(Serialize, Deserialize)]
pub struct Parcel {
    folder: PathBuf,
    urls: BTreeMap<Name, String>,
    /// Each with its code, in hex.
    modules: Vec<(Module, String)>,
}

impl Recipe {
    pub fn parcel(&self, is_needed: impl Fn(&Name) -> bool) -> Result<Parcel, Error> {
        let with_code = |module: &Module| {
            let code =
                std::fs::read(&module.path).map_err(Error::io("read a function's module"))?;
            Ok((module.clone(), hex::encode(code)))
        };
        Ok(Parcel {
            folder: self.folder.clone(),
            urls: self.urls.clone().into_iter().filter(|(name, _)| is_needed(name)).collect(),
            modules: self.modules.iter().map(with_code).collect::<Result<_, Error>>()?,
        })
    }
}

impl Parcel {
    pub fn environment(&self) -> Result<Environment, Error> {
        let mut environment = Environment::default();
        for (name, url) in &self.urls {
            environment
                .sources
                .insert(name.clone(), notaql_engines::connect(name, url, &self.folder)?);
        }
        for (module, code) in &self.modules {
            let added =
                module.add_to(&mut environment.functions, &hex::decode(code).unwrap_or_default());
            added.map_err(|cause| Error::Run(format!("a function's module {cause}")))?;
        }
        Ok(environment)
    }
}
