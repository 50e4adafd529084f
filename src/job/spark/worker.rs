//! `notaql spark-worker`
//!
//! Its input is blobs, each after its length: an [`Assignment`], any shuffled ones, and an empty one.
//! Its output is blobs, each after its partition and its length. Numbers have 32 bits, big end first.

use std::{
    io::{self, BufWriter, Read, Write},
    path::PathBuf,
};

use futures::{StreamExt, stream};
use notaql_jobs::{
    JobError, Step,
    spark::{Stage, Worker, decode},
};
use notaql_language::Script;
use notaql_runtime::{Call, ReadError, Views};
use serde::{Deserialize, Serialize};

use crate::{
    config::Parcel,
    error::Error,
    job::{Job, Origin, ScriptFile},
};

/// What all the workers of a step are told.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub parcel: Parcel,
    /// Where relative paths start.
    pub folder: PathBuf,
    pub name: String,
    pub script: String,
    pub step: usize,
    pub partitions: usize,
    pub memory: usize,
}

/// What the last stages do with the records.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Write,
    GiveEdits,
    Give,
}

#[derive(Deserialize)]
struct Assignment {
    orders: Orders,
    role: Role,
    stage: Stage,
    task: usize,
    rank: u32,
}

/// Without the empty blob, the sender has died, and what came must not pass for all.
pub fn next_blob(input: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let (mut length, mut blob) = ([0; 4], Vec::new());
    input.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length).into();
    if input.take(length).read_to_end(&mut blob)? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(Some(blob).filter(|blob| !blob.is_empty()))
}

pub async fn work_for_spark() -> Result<(), Error> {
    let assignment = next_blob(&mut io::stdin())
        .and_then(|blob| Ok(serde_json::from_slice(&blob.unwrap_or_default())?));
    let Assignment { orders, role, stage, task, rank } =
        assignment.map_err(Error::io("read the task"))?;
    // A machine without it can still reach servers, and says so for each file that it lacks.
    std::env::set_current_dir(&orders.folder).ok();
    let environment = orders.parcel.environment()?;
    let file =
        ScriptFile { name: orders.name, text: orders.script, origin: Origin::File, saved: None };
    let job = Script::compile(&file.text, &environment.functions)
        .and_then(|it| Job::bind(&file, it, &environment, &Views::default()));
    let job = job.map_err(|faults| file.refuse(faults))?;
    let own = job.steps.get(orders.step).ok_or(Error::Stopped("the step"))?;
    let relation = job.relation(own, job.bindings.clone()).map_err(|faults| file.refuse(faults))?;
    let step = match own.store.clone().filter(|_| role == Role::Write) {
        Some(store) => Some(Step::new(&relation, store, own.output.location.clone()).await?),
        None => None,
    };
    let relation = &if role == Role::Give { relation } else { relation.giving_edits() };
    let call = Call { memory: orders.memory, ..Call::default() };
    let worker = Worker {
        relation,
        step: step.as_ref(),
        stage,
        task,
        rank,
        partitions: orders.partitions,
        call,
    };
    let blobs = std::iter::from_fn(|| next_blob(&mut io::stdin()).transpose());
    let shuffled = stream::iter(blobs)
        .map(|blob| decode(blob.map_err(|it| ReadError::Remote(it.to_string()))?.into()));
    let mut output = BufWriter::new(io::stdout().lock());
    let mut give = |partition: usize, blob: &[u8]| {
        let head = [partition, blob.len()].map(|number| (number as u32).to_be_bytes());
        let written = output.write_all(head.as_flattened()).and_then(|()| output.write_all(blob));
        written.map_err(|cause| JobError::Io { path: "standard output".into(), cause })
    };
    worker.run(shuffled.boxed(), &mut give).await.map_err(|error| match error {
        JobError::Read(error) => Error::Run(job.explain(error)),
        other => other.into(),
    })?;
    output.flush().map_err(Error::io("write to standard output"))
}
