//! Gathers reads of views into batches, and takes their outcomes.

use std::{mem, ops::ControlFlow};

use super::{Session, owed::Owed, transaction::Transaction};
use crate::{
    error::Error,
    line::Question,
    read::{Batch, Outcome, Read},
};

const MAX_BATCH_READS: usize = 1024;
/// A batch holds the physical values of these in memory, all at once.
const MAX_BATCH_MIXED_READS: usize = 32;

/// Each flag tells whether a reply is muted.
#[derive(Default)]
pub enum Readers {
    #[default]
    None,
    Pipeline(Vec<bool>),
    Exec(Transaction, bool),
}

impl Session {
    pub(super) fn can_gather(&self) -> bool {
        match self.readers {
            Readers::None => true,
            Readers::Pipeline(_) => {
                (1..MAX_BATCH_READS).contains(&self.reads.len())
                    && self.mixed_reads < MAX_BATCH_MIXED_READS
            }
            Readers::Exec(..) => false,
        }
    }

    pub(super) fn read(&mut self, read: Read, is_muted: bool) {
        // The rest of a pipeline does better as a batch.
        let is_alone = self.is_idle() && !self.state.is_tracking;
        match if is_alone { read.try_at_once() } else { ControlFlow::Continue(read) } {
            ControlFlow::Break(outcome) => self.replies.owe(Owed::Read(outcome), is_muted),
            ControlFlow::Continue(read) => self.gather(read, is_muted),
        }
    }

    fn gather(&mut self, read: Read, is_muted: bool) {
        self.mixed_reads += usize::from(read.needs_upstream());
        self.reads.push(read);
        match &mut self.readers {
            Readers::Pipeline(muted) => muted.push(is_muted),
            readers => *readers = Readers::Pipeline(vec![is_muted]),
        }
    }

    pub fn poll_batch(&mut self) -> Option<Batch> {
        if self.reads.is_empty() || !self.replies.is_empty() {
            return None;
        }
        let is_queued = matches!(self.readers, Readers::Exec(..));
        if is_queued && self.replies.has_refused_read {
            self.reads.clear();
        }
        self.mixed_reads = 0;
        let is_tracking = self.state.is_tracking
            || matches!(&self.readers, Readers::Exec(transaction, _) if transaction.starts_tracking);
        let reads = mem::take(&mut self.reads);
        let is_trusted = self.trust.covers(&reads);
        Some(Batch { reads, is_queued, is_tracking, is_trusted })
    }

    pub fn handle_question(&mut self, question: Question) {
        self.to_upstream.extend_from_slice(question.commands.bytes());
        self.unsent_reads += question.commands.sharable();
        self.replies.owe(Owed::Asked(question), true);
    }

    pub fn handle_outcomes(&mut self, outcomes: Vec<Outcome>) {
        self.trust.learn(&outcomes);
        match mem::take(&mut self.readers) {
            Readers::None => {}
            Readers::Exec(_, is_muted) if outcomes.iter().any(Outcome::has_aborted_transaction) => {
                self.abort(Error::ListingInTransaction, is_muted);
            }
            Readers::Exec(mut transaction, is_muted) => {
                transaction.answer_reads(outcomes);
                self.execute(transaction, is_muted);
            }
            Readers::Pipeline(muted) => {
                for (outcome, is_muted) in outcomes.into_iter().zip(muted) {
                    self.replies.owe(Owed::Read(outcome), is_muted);
                }
            }
        }
    }

    /// Their replies are then owed by the upstream, and fail with it.
    pub(super) fn drop_reads(&mut self) {
        self.reads.clear();
        let muted = match mem::take(&mut self.readers) {
            Readers::None => Vec::new(),
            Readers::Exec(_, is_muted) => vec![is_muted],
            Readers::Pipeline(muted) => muted,
        };
        muted.into_iter().for_each(|is_muted| self.replies.owe(Owed::Relayed(1), is_muted));
    }

    /// Whether reads of views are waiting or running.
    pub fn is_reading(&self) -> bool {
        !matches!(self.readers, Readers::None)
    }
}
