//! The commands that manage the catalog.

use std::{fs::File, io, path::Path, sync::Arc};

use notaql_language::MAX_SCRIPT_BYTES;
use notaql_model::Name;
use notaql_runtime::{
    Limits, View,
    catalog::{
        Catalog, CatalogError, Report, Settings,
        text::{TextError, read_text},
    },
    live,
};

use crate::{
    cli::{Capture, Define, Format, Limit, Mode},
    error::Error,
    output::{complain, print, print_json},
};

pub fn define(mut catalog: Catalog, arguments: &Define) -> Result<(), Error> {
    let (file, text) = read_script(&arguments.file)?;
    let adjust = |settings| with_mode(settings, arguments.mode.map(Into::into), &arguments.capture);
    let report = catalog.define(&arguments.name, &file, &text, arguments.replace, adjust)?;
    if arguments.format.json {
        return print_json(&report);
    }
    notes(&report).for_each(|note| complain(&note));
    print(&format!("defined {}: {}\n", report.name, report.claim.unwrap_or_default()))
}

/// What messages call the file, and its text.
pub fn read_script(path: &Path) -> Result<(String, String), Error> {
    let (file, text) = if path == Path::new("-") {
        ("<stdin>".to_owned(), read_text(io::stdin(), MAX_SCRIPT_BYTES))
    } else {
        let opened = File::open(path).map_err(TextError::from);
        (path.display().to_string(), opened.and_then(|file| read_text(file, MAX_SCRIPT_BYTES)))
    };
    match text {
        Ok(text) => Ok((file, text)),
        Err(cause) => Err(Error::Script { file, cause }),
    }
}

pub fn drop_view(mut catalog: Catalog, name: &str, cascade: bool) -> Result<(), Error> {
    let dropped = catalog.drop_view(name, cascade)?;
    print(&dropped.iter().map(|name| format!("dropped {name}\n")).collect::<String>())
}

pub fn set_paused(mut catalog: Catalog, name: &str, paused: bool) -> Result<(), Error> {
    catalog.adjust(name, |settings| Settings { paused, ..settings })?;
    print(&format!("{} {name}\n", if paused { "paused" } else { "resumed" }))
}

pub fn limit(mut catalog: Catalog, arguments: &Limit) -> Result<(), Error> {
    let &Limit { ref name, deadline_ms, memory_mib, concurrency, max_records, reset, format } =
        arguments;
    let given = Limits { deadline_ms, memory_mib, concurrency, max_records };
    let report = if given == Limits::default() && !reset {
        catalog.show(name)?
    } else {
        let merged = |old: Limits| if reset { given } else { given.or(old) };
        catalog.adjust(name, |settings| Settings { limits: merged(settings.limits), ..settings })?
    };
    if format.json {
        return print_json(&report.limits);
    }
    match toml::to_string(&report.limits).unwrap_or_default().as_str() {
        "" => print(&format!("{name} has no limits of its own\n")),
        limits => print(limits),
    }
}

pub fn set_mode(
    mut catalog: Catalog,
    name: &str,
    mode: Mode,
    capture: &Capture,
) -> Result<(), Error> {
    let report =
        catalog.adjust(name, |settings| with_mode(settings, Some(mode.into()), capture))?;
    print(&format!("{name} is {}\n", report.mode))
}

/// What is not given stays. An empty `timestamp` removes it.
pub fn with_mode(old: Settings, mode: Option<live::Mode>, capture: &Capture) -> Settings {
    let mode = mode.unwrap_or(old.mode);
    let timestamp =
        capture.timestamp.as_deref().map(Name::new).or(old.timestamp).filter(|it| !it.is_empty());
    Settings { mode, max_lag: capture.max_lag.or(old.max_lag), timestamp, ..old }
}

pub fn show(mut catalog: Catalog, name: &str, format: Format) -> Result<(), Error> {
    let report = catalog.show(name)?;
    if format.json {
        return print_json(&report);
    }
    let Some(script) = &report.script else {
        let cause = format!("error: {}", report.problem.unwrap_or_default());
        return Err(CatalogError::Script(cause).into());
    };
    notes(&report).for_each(|note| complain(&note));
    print(script)
}

/// A view that is in service, for a command that reads it. Its notes go to standard error.
pub fn served(mut catalog: Catalog, name: &str) -> Result<Arc<View>, Error> {
    let (report, views) = (catalog.show(name)?, catalog.views()?);
    let Some(view) = views.named(&report.name) else {
        return Err(Error::Run(report.problem.unwrap_or_default()));
    };
    notes(&report).for_each(|note| complain(&note));
    Ok(view.clone())
}

/// A view's problem and warnings, a paragraph each.
pub fn notes(report: &Report) -> impl Iterator<Item = String> {
    let warning = |text| format!("warning: view `{}`: {text}", report.name);
    report.problem.clone().into_iter().chain(report.warnings.iter().map(warning))
}
