//! What a running gateway has measured, in a file for `list` and `advise` to read.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use notaql_model::Name;
use notaql_runtime::{
    Runtime,
    live::{State, Status},
    statistics::Usage,
};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tokio::{task::spawn_blocking, time::sleep};

const FORMAT: u32 = 1;
const INTERVAL: Duration = Duration::from_millis(500);
/// A gateway with live views that has been silent for this long has stopped.
const SILENCE: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
struct File {
    format: u32,
    written: SystemTime,
    views: BTreeMap<Name, Measured>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Measured {
    pub usage: Usage,
    pub live: Option<Status>,
}

/// Of the views that have been read, or have a copy.
fn measure(runtime: &Runtime) -> BTreeMap<Name, Measured> {
    let views = runtime.views();
    let measured = views.all().map(|view| {
        (view.name(), Measured { usage: view.usage(), live: view.live().map(|it| it.status()) })
    });
    measured
        .filter(|(_, it)| it.usage.reads > 0 || it.live.is_some())
        .map(|(name, it)| (name.clone(), it))
        .collect()
}

/// An idle gateway without live views writes nothing.
pub async fn publish(runtime: Arc<Runtime>, path: PathBuf) {
    let (mut last, mut has_failed) = (Vec::new(), false);
    loop {
        sleep(INTERVAL).await;
        let views = measure(&runtime);
        let now = Vec::from_iter(views.values().map(|it| (it.usage.reads, it.live.is_some())));
        if now != last || now.iter().any(|(_, is_live)| *is_live) {
            let (path, file) =
                (path.clone(), File { format: FORMAT, written: SystemTime::now(), views });
            if let Ok(Err(cause)) = spawn_blocking(move || write(&path, &file)).await
                && !std::mem::replace(&mut has_failed, true)
            {
                tracing::info!(
                    "`list` and `advise` cannot see this gateway, as its catalog cannot be written: {cause}"
                );
            }
        }
        last = now;
    }
}

/// It makes no catalog where there is none.
fn write(path: &Path, file: &File) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir(folder).ok();
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(&serde_json::to_vec(file)?)?;
    draft.as_file().set_permissions(fs::Permissions::from_mode(0o644))?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

/// As of now. Of several gateways, the busiest gives the usage, and the one furthest behind the status.
pub fn read(folder: &Path) -> BTreeMap<Name, Measured> {
    let texts = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .flat_map(|entry| fs::read(entry.path()));
    let files = texts
        .flat_map(|text| serde_json::from_slice::<File>(&text))
        .filter(|file| file.format == FORMAT);
    let mut all = BTreeMap::<_, Measured>::new();
    for File { written, views, .. } in files {
        let age = written.elapsed().unwrap_or_default();
        for (name, Measured { usage, live }) in views {
            let (known, usage) = (all.entry(name).or_default(), usage.aged(age));
            if usage.reads_per_second >= known.usage.reads_per_second {
                known.usage = usage;
            }
            let both = known.live.take().into_iter().chain(live.filter(|_| age < SILENCE));
            known.live = both.max_by_key(|status| (status.state != State::Live, status.lag_ms));
        }
    }
    all
}
