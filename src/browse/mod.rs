//! Looks at what a source holds, and drafts a script for it. `init` and the console share this.

mod draft;
mod profile;

use notaql_language::Script;
use notaql_model::Location;
use notaql_runtime::{Views, catalog::Environment};

pub use self::{
    draft::{Draft, Protocol},
    profile::{Attribute, Steps},
};
use crate::{
    error::Error,
    job::{Bounds, Drawn, Draws},
};

/// One input, and a sample of it.
pub struct Browsed {
    /// The call that names it in a script.
    engine: String,
    pub location: Location,
    pub sample: Drawn,
    pub attributes: Vec<Attribute>,
}

impl Browsed {
    /// `own` is as for [`Environment::bind`].
    pub async fn of(
        engine: &str,
        own: Option<&str>,
        environment: &Environment,
        views: &Views,
        draws: &Draws,
    ) -> Result<Self, Error> {
        let text = format!("IN-ENGINE: {engine}\n, OUT-ENGINE: json(path <- '-'), OUT.x <- 1");
        let script = Script::compile(&text, &environment.functions)
            .map_err(|it| Error::Run(it.to_string()))?;
        let [input] = script.inputs() else {
            return Err(Error::Run(
                "`engine` must name one collection, table, prefix or file".into(),
            ));
        };
        let binding = environment.bind(input, views, own).map_err(|it| Error::Run(it.message))?;
        let bounds = Bounds::within(environment.limits, 1);
        let sample = draws.of(input, &binding, script.positions(), bounds).await?;
        Ok(Self {
            engine: engine.trim().into(),
            attributes: profile::attributes(&sample.records, &input.location),
            location: input.location.clone(),
            sample,
        })
    }
}
