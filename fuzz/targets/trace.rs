//! A trace from elsewhere, as `evidence verify` and the merge gate get it. No control character reaches a terminal.
#![no_main]

use bstr::ByteSlice;
use jern_evidence::{Folder, Receipt, sha256};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let place = tempfile::tempdir().unwrap();
    let folder = Folder::at(place.path());
    std::fs::write(folder.file(Folder::TRACE), chained(bytes)).unwrap();
    let Ok(receipt) = Receipt::derive(&folder) else { return };
    receipt.to_json();
    receipt.to_markdown();
    assert!(!receipt.to_terminal(Some(80)).contains(|c: char| c.is_control() && c != '\n'));
});

/// Gives each line the hash of the one before, as anybody who forges a trace would.
fn chained(lines: &[u8]) -> Vec<u8> {
    let mut trace = Vec::new();
    let mut prev = "0".repeat(64);
    for line in lines.lines() {
        let fields = line.rsplit_once_str(",\"prev\":").map_or(line, |(fields, _)| fields);
        let line = [fields, format!(",\"prev\":\"{prev}\"}}").as_bytes()].concat();
        prev = sha256(&line);
        trace.extend(line);
        trace.push(b'\n');
    }
    trace
}
