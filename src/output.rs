//! Printing that survives a closed pipe, where `println!` would panic.

use std::io::{self, ErrorKind::BrokenPipe, Write};

use indicatif::HumanCount;
use notaql_model::{Object, json};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::error::Error;

pub fn print(text: &str) -> Result<(), Error> {
    print_to_reader(text).map(drop)
}

/// Says whether anyone still reads, as nobody does after `| head`.
pub fn print_to_reader(text: &str) -> Result<bool, Error> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == BrokenPipe => Ok(false),
        result => result.map(|()| true).map_err(Error::io("write to standard output")),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<(), Error> {
    print(&to_json(value)?)
}

pub fn to_json(value: &impl Serialize) -> Result<String, Error> {
    let json = serde_json::to_string_pretty(value).map_err(io::Error::other);
    Ok(json.map_err(Error::io("write JSON"))? + "\n")
}

/// One message on standard error. If that fails, there is nowhere left to say so.
pub fn complain(message: &str) {
    writeln!(io::stderr(), "{}", message.trim_end()).ok();
}

/// Aligns the columns.
pub fn table(rows: Vec<Vec<String>>) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|it| it.chars().count()).max()
    };
    let widths = Vec::from_iter((0..).map_while(width));
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.chars().count())));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Such as `1,200 records`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub fn raw_json(record: Object) -> serde_json::Result<Box<RawValue>> {
    let mut text = Vec::new();
    json::write(&record.into(), &mut text);
    serde_json::from_slice(&text)
}

/// The first records of an answer, for the API.
#[derive(Default, Serialize)]
pub struct Page {
    records: Vec<Box<RawValue>>,
    /// Whether the answer goes on.
    more: bool,
    #[serde(skip)]
    bytes: usize,
}

impl Page {
    /// It ends with the record that passes this.
    const BYTES: usize = 8 << 20;

    pub fn of(records: impl IntoIterator<Item = Object>, limit: u64) -> Self {
        let mut page = Self::default();
        page.fill(records, limit);
        page
    }

    /// Says whether it has taken them all.
    pub fn fill(&mut self, records: impl IntoIterator<Item = Object>, limit: u64) -> bool {
        for record in records {
            let has_room = (self.len() as u64) < limit && self.bytes <= Self::BYTES;
            let Some(json) = has_room.then(|| raw_json(record).ok()).flatten() else {
                self.more = true;
                return false;
            };
            self.bytes += json.get().len();
            self.records.push(json);
        }
        true
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }
}
