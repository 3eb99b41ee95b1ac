//! The trace of an attempt, and the receipt that is derived from it.
//!
//! The receipt is a pure function of the trace: nothing reaches it that was not first recorded.
//!
//! ```no_run
//! use jern_evidence::{Event, Folder, Phase, Receipt, Redactor};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (folder, trace) = Folder::claim("out".as_ref(), Redactor::default().into())?;
//! trace.record(&Event::Phase { name: Phase::Agent });
//! trace.close()?;
//! println!("{}", Receipt::derive(&folder)?.to_markdown());
//! # Ok(()) }
//! ```
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod detail;
mod error;
mod event;
mod folder;
mod later;
mod line_hash;
mod line_writer;
mod parcel;
mod receipt;
mod redact;
mod redact_json;
mod render;
mod report;
mod report_proof;
mod sections;
mod signature;
mod skim;
mod trace;
mod verify;
mod words;

pub use detail::{Detail, SetAside, Toolchain, Topic};
pub use error::Error;
pub use event::*;
pub use folder::{Folder, sha256};
pub use parcel::{DataKey, Identities, Parcel, Recipients};
pub use receipt::Receipt;
pub use redact::{RedactedStream, Redactor};
pub use render::{markdown_text, terminal_text};
pub use sections::proof::{
    CriterionPictures, CriterionProof, Proof, RunResult, TestList, TestsProof, Verdict,
};
pub use sections::repo::Repo;
pub use sections::session::{Previous, Session};
pub use signature::{PublicKey, SigningKey};
pub use trace::{Line, Trace};
pub use verify::Verified;
pub use words::{clip, plural};

/// The format of the trace and of the receipt.
pub const SCHEMA_VERSION: u32 = 1;
