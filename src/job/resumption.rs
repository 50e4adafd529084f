//! What earlier runs of a script, and of its earlier texts, mean for this one.

use notaql_jobs::{Journal, Kept, Saved};

use super::{ScriptFile, runs::release_bookmarks, terminal::Terminal};
use crate::{cli::RunOptions, config::Config, error::Error};

pub async fn take_up(
    config: &Config,
    journal: &Journal,
    file: &ScriptFile,
    options: &RunOptions,
    terminal: &Terminal,
) -> Result<(), Error> {
    if options.restart {
        release_bookmarks(config, journal).await?;
        journal.clear()?;
    } else if journal.is_tracking()? && !options.incremental && !options.follow {
        return Err(Error::Run(
            "this script's target is kept current by its changes, and a full run would write \
             records that a later one does not know to remove; pass --incremental or --restart"
                .into(),
        ));
    } else if journal.kept()?.is_unfinished {
        terminal.say("note: resuming an unfinished run of this script; --restart would begin anew");
    }
    let Some(saved) = file.saved.as_ref().filter(|_| !options.dry_run) else { return Ok(()) };
    journal.set_saved(saved)?;
    let is_earlier = |other: &Saved| other.path == saved.path && other.edition != saved.edition;
    let (name, all) = (&file.name, Journal::all(&config.runs_folder())?);
    for Kept { job, is_unfinished, bookmarks, .. } in
        all.iter().filter(|other| other.saved.as_ref().is_some_and(is_earlier))
    {
        if *is_unfinished {
            return Err(Error::Run(format!(
                "{name} has been edited since a run of it was left unfinished, so what that wrote \
                 would be applied again; finish the old text, or accept that with `notaql runs --forget {job}`"
            )));
        }
        let slot = if bookmarks.is_empty() { "" } else { ", and a replication slot" };
        terminal.say(&format!(
            "note: an earlier text of {name} still has its inputs kept{slot}, and what only it \
             wrote stays in the target; `notaql runs --forget {job}` lets go of it"
        ));
    }
    Ok(())
}
