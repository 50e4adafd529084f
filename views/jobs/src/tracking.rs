//! Runs a step by what has changed: since the last such run, and for as long as is asked.

use std::time::{Duration, Instant};

use notaql_language::{Mapping, Segment};
use notaql_model::{Name, Path};
use notaql_runtime::live::Tracking;

use crate::{
    JobError, Page, Run, Step, Written, course::Course, journal::TRACKED, plan::Manner,
    step::Overlap, tracked::Tracked,
};

/// Writes that take less than this leave little to catch up with.
const SHORT: Duration = Duration::from_millis(100);
const MAX_ROUNDS: u32 = 10;
/// Time for the gateways to notice that a view is gone.
const TO_HAND_OVER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    /// The target has every change from before the start.
    CaughtUp,
    Stopped,
}

impl Step {
    /// Fails unless the step can be tracked beside these others.
    pub async fn check_tracking(&self, others: &[Self]) -> Result<(), JobError> {
        let refuse = |why| {
            Err(JobError::Unsupported(format!("{} cannot be kept current: {why}", self.location)))
        };
        let key = self.writer(true).await?.key;
        match self.manner(&key) {
            Manner::Guarded if self.overlap == Overlap::Possible => {
                return refuse(
                    "its input has the same name, and may be on the same server; \
                     a Redis login needs `INFO` to tell",
                );
            }
            Manner::Migrate | Manner::Guarded => {
                return refuse("it is in place, and would follow its own writes");
            }
            Manner::Insert => return refuse("its records have no key; map `OUT._id`"),
            Manner::Merge if key.is_empty() => return refuse("it has no primary key"),
            Manner::Merge => {}
        }
        for other in others {
            let (own, theirs) = (self.attributes(&key), other.attributes(&key));
            let overlap = |a: &Path, b: &Path| a.0.iter().zip(&b.0).all(|(a, b)| a == b);
            if own.iter().any(|own| theirs.iter().any(|it| overlap(own, it)))
                && self.overlap_with(&other.store, &other.reach()).await? != Overlap::None
            {
                return refuse(
                    "two steps write the same attributes, so one would remove the other's; \
                     make them one step that reads a `union`",
                );
            }
        }
        Ok(())
    }

    /// What it writes lies under these. One that writes keys alone owns the whole record.
    fn attributes(&self, key: &[Name]) -> Vec<Path> {
        let named_start =
            |it: &Mapping| Path(it.target.iter().map_while(Segment::name).cloned().collect());
        let written =
            self.relation.transformation().mappings.iter().filter(|it| !it.target.is_empty());
        let mut paths = Vec::from_iter(written.map(named_start));
        paths.retain(|path| path.first().is_none_or(|name| !key.contains(name)));
        if paths.is_empty() { vec![Path::default()] } else { paths }
    }

    /// A target that has been dropped or emptied has lost all that was written, so the next run is
    /// a full one. Call it for all steps before any writes.
    pub async fn notice_emptying(&self, page: &Page) -> Result<(), JobError> {
        let path = page.file(TRACKED);
        if path.exists() && self.has_empty_target().await? {
            Tracked::discard(&path)?;
        }
        Ok(())
    }

    /// With `keeps_logs`, the sources keep their logs until the next run.
    pub async fn track(
        &self,
        run: &Run,
        tracking: &Tracking,
        until: Until,
        keeps_logs: bool,
    ) -> Result<Written, JobError> {
        self.check_tracking(&[]).await?;
        let mut course = Course::open(self, run, tracking, keeps_logs).await?;
        course.catch_up().await?;
        if until == Until::Stopped {
            course.follow().await?;
        }
        course.close().await
    }

    /// Brings the target level with a view, and calls `release` if it has taken every record. Goes
    /// on while clients may still get the view, so that it ends with all that they have seen.
    pub async fn hand_over(
        &self,
        run: &Run,
        tracking: &Tracking,
        release: impl FnOnce(),
    ) -> Result<Written, JobError> {
        self.check_tracking(&[]).await?;
        self.notice_emptying(&run.page).await?;
        let mut course = Course::open(self, run, tracking, false).await?;
        for _ in 0..=MAX_ROUNDS {
            if course.catch_up().await? < SHORT {
                break;
            }
        }
        if course.is_whole() {
            release();
            if let Err(error) = course.give_way_until(Instant::now() + TO_HAND_OVER).await {
                run.observer.note(&format!("the last second's changes may be missing: {error}"));
            }
        }
        course.close().await
    }
}
