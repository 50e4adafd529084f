//! `notaql execute --spark`: submits `driver.py`, which has the executors run this program.

mod worker;

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::BufReader,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use futures::{StreamExt, stream};
use notaql_jobs::{
    Activity, JobError, Run, Step, Written,
    spark::{Report, Stage, decode, stages},
};
use notaql_language::Diagnostic;
use notaql_model::{Query, StoreKind};
use notaql_runtime::{Binding, ReadError, Records, Relation, operators};
use serde::Serialize;
use tempfile::TempDir;
use tokio::{process::Command, sync::OnceCell};

pub use self::worker::work_for_spark;
use self::worker::{Orders, Role, next_blob};
use super::{Job, ScriptFile, is_standard_input};
use crate::{cli::RunOptions, config::Config, error::Error};

const DRIVER: &str = include_str!("driver.py");
const LOG_LINES_SHOWN: usize = 15;

#[derive(Clone)]
pub struct Spark {
    orders: Arc<Orders>,
    arguments: Vec<OsString>,
}

/// What the driver reads.
#[derive(Serialize)]
struct Submission<'a> {
    program: PathBuf,
    orders: &'a Orders,
    role: Role,
    stages: Vec<Stage>,
}

impl Spark {
    pub(super) fn new(
        config: &Config,
        file: &ScriptFile,
        job: &Job,
        step: usize,
        arguments: &RunOptions,
        memory: usize,
    ) -> Result<Self, Error> {
        for (input, binding) in job.inputs() {
            let message = match binding {
                Binding::View(view) => {
                    format!("Spark's executors have no catalog to find view `{}` in", view.name())
                }
                _ if input.location.path().is_some_and(is_standard_input) => {
                    "Spark's executors cannot read standard input".into()
                }
                _ => continue,
            };
            return Err(file.refuse(
                Diagnostic::new(input.span, message)
                    .with_hint("read a source, through `virtual` if need be"),
            ));
        }
        let read = job
            .bindings
            .iter()
            .filter_map(|it| if let Binding::Store(store) = it { Some(store) } else { None });
        let used = Vec::from_iter(
            read.chain(job.steps.iter().flat_map(|step| &step.store)).map(|store| store.name()),
        );
        // Whether there is a file source decides whose a path is.
        let is_files = |name| {
            config.environment.sources.get(name).is_some_and(|it| it.kind() == StoreKind::Files)
        };
        let needed = Vec::from_iter(
            config.environment.sources.keys().filter(|name| used.contains(name) || is_files(*name)),
        );
        let orders = Orders {
            parcel: config.recipe.parcel(|name| needed.contains(&name))?,
            folder: env::current_dir().map_err(Error::io("find the current folder"))?,
            name: file.name.clone(),
            script: file.text.clone(),
            step,
            partitions: arguments.partitions.into(),
            memory,
        };
        Ok(Self { orders: orders.into(), arguments: arguments.spark_arguments.clone() })
    }

    pub async fn merge(&self, step: &Step, run: &Run) -> Result<Written, JobError> {
        if !step.prepare_for_workers().await? {
            let (kept, relation) =
                (Arc::new(OnceCell::new()), Arc::new(step.relation().giving_edits()));
            let read = |query: Query| {
                // In place, each pass has other records.
                let kept = if step.is_in_place() { Arc::default() } else { kept.clone() };
                operators::window(
                    self.collected(relation.clone(), Role::GiveEdits, kept),
                    0,
                    query.limit,
                )
            };
            return step.merge_from(run, read).await;
        }
        let folder = run.stop.run_until_cancelled(self.submit(step.relation(), Role::Write)).await;
        let mut written = Written { passes: 1, ..Written::default() };
        for blob in blobs(folder.ok_or(JobError::Interrupted)??.path())? {
            let Report { counts, rejections } = serde_json::from_slice(&blob?).map_err(failed)?;
            rejections.iter().for_each(|rejection| run.observer.rejected(rejection));
            written.counts += counts;
            run.observer.progress(Activity::Reading { pass: 1, records: written.counts.records });
        }
        if written.counts.rejected == 0 {
            run.page.finish(written.counts)?;
        }
        Ok(written)
    }

    pub fn records(&self, relation: Arc<Relation>) -> Records {
        self.collected(relation, Role::Give, Arc::default())
    }

    /// The job runs when the stream is polled, unless its output is `kept` already.
    fn collected(
        &self,
        relation: Arc<Relation>,
        role: Role,
        kept: Arc<OnceCell<TempDir>>,
    ) -> Records {
        let spark = self.clone();
        operators::deferred(async move {
            let folder = kept.get_or_try_init(|| spark.submit(&relation, role)).await?;
            Ok(stream::iter(blobs(folder.path())?).map(|blob| decode(blob?.into())).boxed())
        })
    }

    /// Gives a folder that holds the `output`.
    async fn submit(&self, relation: &Relation, role: Role) -> Result<TempDir, ReadError> {
        let stages =
            stages(&relation.tree().await?, self.orders.partitions).await.map_err(failed)?;
        // Only its owner can enter it, as the job holds passwords.
        let folder = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()
            .map_err(failed)?;
        let file = |name: &str| folder.path().join(name);
        let submission = Submission {
            program: env::current_exe().map_err(failed)?,
            orders: &self.orders,
            role,
            stages,
        };
        fs::write(file("job.json"), serde_json::to_vec(&submission).map_err(failed)?)
            .map_err(failed)?;
        fs::write(file("notaql.py"), DRIVER).map_err(failed)?;
        let log = File::create(file("log")).map_err(failed)?;
        let program = env::var_os("SPARK_HOME")
            .map_or("spark-submit".into(), |home| Path::new(&home).join("bin/spark-submit"));
        let mut command = Command::new(&program);
        command.args(&self.arguments).arg(file("notaql.py")).arg(folder.path()).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(log.try_clone().map_err(failed)?).stderr(log);
        let status = command.status().await.map_err(|cause| {
            failed(format_args!(
                "cannot start {}: {cause}; install Spark, or set SPARK_HOME",
                program.display()
            ))
        })?;
        if status.success() && file("output").exists() {
            return Ok(folder);
        }
        let log = fs::read_to_string(file("log")).unwrap_or_default();
        let lines = Vec::from_iter(log.lines().filter(|line| !line.starts_with('\t')));
        let last = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        Err(failed(
            fs::read_to_string(file("failure"))
                .unwrap_or_else(|_| format!("the end of its log is\n{last}")),
        ))
    }
}

fn blobs(
    folder: &Path,
) -> Result<impl Iterator<Item = Result<Vec<u8>, ReadError>> + use<>, ReadError> {
    let mut output = BufReader::new(File::open(folder.join("output")).map_err(failed)?);
    Ok(std::iter::from_fn(move || next_blob(&mut output).map_err(failed).transpose()))
}

fn failed(cause: impl ToString) -> ReadError {
    ReadError::Remote(format!("the Spark job failed: {}", cause.to_string()))
}
