//! Follows the advice without flapping. A copy is made only when it saves a multiple of its cost,
//! and given up only when it saves nothing, and each only once that has held for a while.

use std::time::{Duration, Instant};

use super::Advice;
use crate::live::Mode;

const BEFORE_COPYING: Duration = Duration::from_secs(3);
const BEFORE_GIVING_UP: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Governor {
    is_live: bool,
    /// Since when every advice has been for the other mode, and the time of the last.
    dissent: Option<(Instant, Instant)>,
}

impl Governor {
    pub fn is_live(&self) -> bool {
        self.is_live
    }

    pub fn switches(&mut self, advice: &Advice, now: Instant) -> bool {
        let (dissents, patience) = match self.is_live {
            true => {
                (advice.live_cost.is_none_or(|cost| advice.virtual_cost < cost), BEFORE_GIVING_UP)
            }
            false => (advice.recommended == Mode::Live, BEFORE_COPYING),
        };
        let unbroken = self.dissent.filter(|(_, last)| now - *last < patience);
        let since = unbroken.map_or(now, |(since, _)| since);
        let switches = dissents && now - since >= patience;
        self.dissent = (dissents && !switches).then_some((since, now));
        self.is_live ^= switches;
        switches
    }
}

#[cfg(test)]
mod tests {
    use notaql_source::Capture;

    use super::*;
    use crate::{advisor::Churn, live::MaxLag, statistics::Usage};

    /// The seconds at which it switches, given the reads in each. A copy costs 25 ms a second.
    fn switches(reads: impl Iterator<Item = f64>) -> Vec<u64> {
        let (mut governor, start) = (Governor::default(), Instant::now());
        let input = Churn {
            capture: Capture::ChangeStream,
            changes_per_second: Some(100.0),
            ..Churn::default()
        };
        let switches = |(second, reads_per_second): &(u64, f64)| {
            let usage = Usage {
                reads: 1,
                reads_per_second: *reads_per_second,
                ms_per_read: Some(1.0),
                ..Usage::default()
            };
            let advice = Advice::of(&usage, vec![input.clone()], MaxLag::default(), 1 << 20, None);
            governor.switches(&advice, start + Duration::from_secs(*second))
        };
        (0..).zip(reads).filter(switches).map(|(second, _)| second).collect()
    }

    fn phases(lengths_and_reads: &[(usize, f64)]) -> impl Iterator<Item = f64> + Clone {
        lengths_and_reads.iter().flat_map(|&(length, reads)| std::iter::repeat_n(reads, length))
    }

    #[test]
    fn it_follows_a_lasting_change_both_ways() {
        assert_eq!(switches(phases(&[(10, 1.0), (90, 100.0), (100, 1.0)])), [13, 160]);
    }

    #[test]
    fn a_load_that_swings_switches_it_at_most_once() {
        assert_eq!(switches(phases(&[(2, 100.0), (2, 1.0)]).cycle().take(1000)), [0; 0]);
        assert_eq!(switches(phases(&[(30, 100.0), (30, 1.0)]).cycle().take(1000)), [3]);
        assert_eq!(switches(phases(&[(100, 51.0), (100, 26.0)]).cycle().take(1000)), [3]);
    }
}
