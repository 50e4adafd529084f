//! The `[functions.NAME]` tables.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use notaql_functions::{Aggregate, Limits, LoadError, Scalar, read_module};
use notaql_language::Functions;
use serde::{Deserialize, Serialize};

use super::table::{Fault, Table};

/// All that a 32-bit module can address.
const MAX_MEMORY_MIB: u64 = 4096;
const MAX_FUEL: u64 = 1_000_000_000_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Module {
    name: String,
    pub path: PathBuf,
    is_aggregate: bool,
    fuel: u64,
    memory_mib: u64,
}

pub fn load(
    tables: Vec<(String, Table<'_>)>,
    folder: &Path,
) -> Result<(Functions, Vec<Module>), Fault> {
    let mut names = HashSet::new();
    for (name, table) in &tables {
        if !is_word(name) {
            return Err(table.fault("needs a name of A-Z, a-z, 0-9 and `_`, with no digit first"));
        }
        if Functions::is_reserved(name) {
            return Err(table.fault("has a name that the language reserves"));
        }
        if !names.insert(name.to_ascii_lowercase()) {
            return Err(table.fault("repeats another function's name; these names ignore case"));
        }
    }
    let mut functions = Functions::default();
    let modules = tables.into_iter().map(|(name, table)| add(&mut functions, &name, table, folder));
    let modules = modules.collect::<Result<_, _>>()?;
    Ok((functions, modules))
}

fn add(
    functions: &mut Functions,
    name: &str,
    table: Table<'_>,
    folder: &Path,
) -> Result<Module, Fault> {
    let mut table = table.only(&["module", "kind", "fuel", "memory_mib"])?;
    let module = table.string("module")?.ok_or_else(|| table.fault("needs a `module`"))?;
    let kind = table.string("kind")?;
    let default = Limits::default();
    let limits = Limits {
        fuel: table.integer("fuel", 1..=MAX_FUEL)?.unwrap_or(default.fuel),
        memory_mib: table.integer("memory_mib", 1..=MAX_MEMORY_MIB)?.unwrap_or(default.memory_mib),
    };
    let is_aggregate = match kind {
        Some(kind) if kind.value == "scalar" => false,
        Some(kind) if kind.value == "aggregate" => true,
        Some(kind) => return Err(kind.fault("`kind` must be \"scalar\" or \"aggregate\"")),
        None => return Err(table.fault("needs a `kind`: \"scalar\" or \"aggregate\"")),
    };
    let refuse = |cause: LoadError| module.fault(format!("the module of `{name}` {cause}"));
    let (path, Limits { fuel, memory_mib }) = (folder.join(&module.value), limits);
    let module = Module { name: name.into(), path, is_aggregate, fuel, memory_mib };
    module.add_to(functions, &read_module(&module.path).map_err(refuse)?).map_err(refuse)?;
    Ok(module)
}

impl Module {
    pub fn add_to(&self, functions: &mut Functions, wasm: &[u8]) -> Result<(), LoadError> {
        let (name, limits) = (&self.name, Limits { fuel: self.fuel, memory_mib: self.memory_mib });
        if self.is_aggregate {
            functions.add_aggregate(name.into(), Arc::new(Aggregate::load(name, wasm, limits)?));
        } else {
            functions.add_scalar(name.into(), Arc::new(Scalar::load(name, wasm, limits)?));
        }
        Ok(())
    }
}

fn is_word(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
