//! Finds the data files in a folder, by the ends of their names.

use std::{collections::VecDeque, path::Path};

use cap_std::fs::Dir;
use notaql_model::{
    Location,
    location::{CsvFile, JsonFile},
};
use notaql_source::MAX_LOCATIONS;

/// The folder may be a whole home.
const MAX_ENTRIES: usize = 20_000;

/// The nearest first. Hidden files, and folders that do not open, are passed over.
pub fn data_files(root: &Dir) -> Vec<Location> {
    let (mut found, mut folders, mut room) =
        (Vec::new(), VecDeque::from([String::new()]), MAX_ENTRIES);
    while let Some(folder) = folders.pop_front() {
        let entries = root.read_dir(Path::new(".").join(&folder)).into_iter().flatten().flatten();
        let mut entries = Vec::from_iter(entries.take(room));
        room -= entries.len();
        entries.sort_by_key(|entry| entry.file_name());
        for entry in entries {
            match entry.file_name().to_str().filter(|name| !name.starts_with('.')) {
                Some(name) if entry.file_type().is_ok_and(|it| it.is_dir()) => {
                    folders.push_back(format!("{folder}{name}/"));
                }
                Some(name) => found.extend(data_file(format!("{folder}{name}"))),
                None => {}
            }
        }
    }
    found.truncate(MAX_LOCATIONS);
    found
}

/// How a file is read, if the end of its name tells.
pub fn data_file(path: String) -> Option<Location> {
    match path.rsplit_once('.')?.1.to_lowercase().as_str() {
        "csv" | "tsv" => Some(Location::Csv(CsvFile { path, ..CsvFile::default() })),
        "json" | "jsonl" | "ndjson" => Some(Location::Json(JsonFile { path })),
        _ => None,
    }
}
