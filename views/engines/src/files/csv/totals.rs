//! A spreadsheet's last row is often its totals, which would double every sum. It may as well be a
//! record with that name, so it is read, with a warning.

use super::rows::Rows;

const LABELS: [&str; 6] = ["total", "totals", "grand total", "sum", "summe", "gesamt"];

pub const WARNING: &str = "the last row looks like totals; if it is no record, remove it, or see \
                           that `IN-FILTER` leaves it out";

/// Whether the current row's first filled cell is such a label.
pub fn are_in(rows: &Rows) -> bool {
    let Some(first) = rows.cells().find(|cell| !cell.is_empty()) else { return false };
    let word = first.strip_suffix(':').unwrap_or(&first);
    LABELS.iter().any(|label| label.eq_ignore_ascii_case(word))
}
