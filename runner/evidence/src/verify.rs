//! Checking a folder of evidence, offline.

use std::collections::BTreeMap;
use std::io::Read;

use serde_json::Value;

use crate::{Error, Folder, Outcome, Receipt};

const MAX_RECEIPT_BYTES: u64 = 256 << 20;

/// Evidence that has passed [`Folder::verify`].
#[derive(Debug)]
pub struct Verified {
    /// The receipt, which the trace derives.
    pub receipt: Receipt,
    /// The browser's files, if their archive never reached the store that this was fetched from.
    pub absent: Vec<String>,
}

impl Folder {
    /// Checks the chain, derives the receipt again, and compares every hash. The error names what is at fault.
    pub fn verify(&self) -> Result<Verified, Error> {
        let receipt = Receipt::derive(self)?;
        let stored = self.read(Self::RECEIPT, MAX_RECEIPT_BYTES).map_err(|error| match receipt.outcome {
            Outcome::Abandoned => {
                altered(Self::RECEIPT, "it is missing, and the trace has no end: the attempt was abandoned")
            }
            _ => error,
        })?;
        let claimed: Value = serde_json::from_slice(&stored)
            .map_err(|fault| altered(Self::RECEIPT, format!("it was changed or cut: {fault}")))?;
        if claimed["evidence"][Self::TRACE] != receipt.evidence[Self::TRACE] {
            // The chain vouches for every line but the last.
            let last = self.skim_trace(drop)?.lines;
            return Err(match receipt.outcome {
                Outcome::Abandoned => {
                    Error::Trace { line: last + 1, fault: "the trace was cut here".to_owned() }
                }
                _ => Error::Trace {
                    line: last,
                    fault: "it, or the hash that receipt.json has of the trace, was changed".to_owned(),
                },
            });
        }
        let derived = receipt.to_json();
        if stored != derived.as_bytes() {
            let same = stored
                .split_inclusive(|byte| *byte == b'\n')
                .zip(derived.split_inclusive('\n'))
                .take_while(|(a, b)| *a == b.as_bytes());
            return Err(altered(
                Self::RECEIPT,
                format!("line {} is not what the trace gives", same.count() + 1),
            ));
        }
        Ok(Verified { absent: self.compare_files(&receipt.evidence)?, receipt })
    }

    fn compare_files(&self, pinned: &BTreeMap<String, String>) -> Result<Vec<String>, Error> {
        let mut found = self.hashes()?;
        let was_never_delivered =
            self.file(Self::NO_BROWSER_ARCHIVE).exists() && !self.file(Self::BROWSER).exists();
        let mut absent = Vec::new();
        for (name, hash) in pinned.iter().filter(|(name, _)| *name != Self::TRACE) {
            match found.remove(name) {
                Some(found) if found == *hash => {}
                Some(_) => return Err(altered(name, "it was changed or cut")),
                None if was_never_delivered && name.starts_with(Self::BROWSER) => absent.push(name.clone()),
                None => return Err(altered(name, "it was removed")),
            }
        }
        match found.into_keys().next() {
            Some(name) => Err(altered(&name, "it was added; the receipt does not pin it")),
            None => Ok(absent),
        }
    }

    /// Up to `limit` bytes of a file.
    pub fn read(&self, name: &str, limit: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        self.open_file(name)?.take(limit).read_to_end(&mut bytes).map_err(Error::at(&self.file(name)))?;
        Ok(bytes)
    }
}

pub(crate) fn altered(file: &str, fault: impl ToString) -> Error {
    Error::Altered { file: file.to_owned(), fault: fault.to_string() }
}
