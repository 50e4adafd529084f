//! Records on disk. The file has no name, so it is gone when it is dropped or the process dies.

use std::{fs::File, io, os::unix::fs::FileExt, sync::Arc};

use bytes::Bytes;
use futures::{StreamExt, stream};
use notaql_model::{Object, bson};

use super::Records;
use crate::ReadError;

/// Records are written and read back in chunks of about this size.
const CHUNK_BYTES: usize = 64 << 10;

/// An empty document.
const NO_ALIASES: [u8; 5] = [5, 0, 0, 0, 0];

#[derive(Default)]
pub struct Spool {
    file: Option<Arc<File>>,
    /// Where each chunk ends.
    ends: Vec<u64>,
    chunk: Vec<u8>,
    largest_chunk: usize,
}

impl Spool {
    /// Each record is stored as two documents: itself, and its aliases.
    pub async fn push(&mut self, record: Object) -> Result<(), ReadError> {
        if let Some(document) = record.untouched_bson() {
            return self.push_bson(document).await;
        }
        bson::encode(&record, &mut self.chunk).map_err(failed)?;
        bson::encode(&record.alias_tree(), &mut self.chunk).map_err(failed)?;
        self.flush_if_full().await
    }

    pub(super) async fn push_bson(&mut self, document: &[u8]) -> Result<(), ReadError> {
        self.chunk.extend_from_slice(document);
        self.chunk.extend_from_slice(&NO_ALIASES);
        self.flush_if_full().await
    }

    async fn flush_if_full(&mut self) -> Result<(), ReadError> {
        if self.chunk.len() >= CHUNK_BYTES { self.flush().await } else { Ok(()) }
    }

    /// Leaves nothing in memory.
    pub async fn flush(&mut self) -> Result<(), ReadError> {
        if self.chunk.is_empty() {
            return Ok(());
        }
        self.largest_chunk = self.largest_chunk.max(self.chunk.len());
        let (file, chunk) = (self.file.clone(), std::mem::take(&mut self.chunk));
        let start = self.ends.last().copied().unwrap_or(0);
        self.ends.push(start + chunk.len() as u64);
        let write = move || {
            let file = file.map_or_else(|| tempfile::tempfile().map(Arc::new), Ok)?;
            file.write_all_at(&chunk, start).map(|()| file)
        };
        self.file = Some(blocking(write).await?);
        Ok(())
    }

    /// The most bytes that it reads back at once.
    pub(super) fn largest_chunk(&self) -> usize {
        self.largest_chunk
    }

    /// All that was pushed, in order. It may be read again.
    pub async fn records(&mut self) -> Result<Records, ReadError> {
        self.flush().await?;
        let Some(file) = self.file.clone() else { return Ok(stream::empty().boxed()) };
        let starts = [0].into_iter().chain(self.ends.clone());
        let chunks = stream::iter(starts.zip(self.ends.clone()));
        Ok(chunks.then(move |(start, end)| read_chunk(file.clone(), start, end)).boxed())
    }
}

async fn read_chunk(file: Arc<File>, start: u64, end: u64) -> Result<Vec<Object>, ReadError> {
    let mut chunk = vec![0; (end - start).try_into().map_err(failed)?];
    let chunk = blocking(move || file.read_exact_at(&mut chunk, start).map(|()| chunk)).await?;
    let (mut rest, mut records) = (&chunk[..], Vec::new());
    while !rest.is_empty() {
        // A copy, so that a record that is kept does not keep its whole chunk.
        let record = Bytes::copy_from_slice(next_document(&mut rest)?);
        let record = bson::decode_like(record, records.last()).map_err(failed)?;
        records.push(match next_document(&mut rest)? {
            aliases if aliases == NO_ALIASES => record,
            aliases => {
                record.with_alias_tree(&bson::decode(aliases.to_vec().into()).map_err(failed)?)
            }
        });
    }
    Ok(records)
}

fn next_document<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], ReadError> {
    let length = rest.first_chunk().map(|length| u32::from_le_bytes(*length) as usize);
    length
        .and_then(|length| rest.split_off(..length))
        .ok_or_else(|| failed("a record is cut short"))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, ReadError> {
    tokio::task::spawn_blocking(work).await.map_err(failed)?.map_err(failed)
}

pub(super) fn failed(cause: impl ToString) -> ReadError {
    ReadError::Spill(cause.to_string())
}
