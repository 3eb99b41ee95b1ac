//! An agent's output. However it is cut, it is redacted as its whole text is, and no secret stays.
#![no_main]

#[path = "../input.rs"]
mod input;

use std::sync::{Arc, LazyLock};

use bstr::ByteSlice;
use jern_evidence::{RedactedStream, Redactor};

/// They overlap themselves and each other, and one is written otherwise in JSON.
const SECRETS: [&str; 3] = ["abababab", "ababcdcd", "cd\"cd\ncd"];

static REDACTOR: LazyLock<Arc<Redactor>> = LazyLock::new(|| {
    let redactor = Redactor::default();
    for secret in SECRETS {
        redactor.hide("TOKEN", secret);
    }
    redactor.into()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut stream = RedactedStream::new(REDACTOR.clone());
    let mut redacted: Vec<u8> =
        bytes.chunks(input::piece(bytes)).flat_map(|chunk| stream.push(chunk)).collect();
    redacted.extend(stream.finish());
    assert_eq!(redacted.as_bstr(), REDACTOR.bytes(bytes).as_bstr());

    if let Ok(tree) = serde_json::from_slice::<serde_json::Value>(bytes) {
        redacted.push(0);
        serde_json::to_writer(&mut redacted, &REDACTOR.redacted(&tree)).unwrap();
    }
    assert!(SECRETS.iter().all(|secret| !redacted.contains_str(secret)));
});
