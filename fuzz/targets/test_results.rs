//! What a test runner reports, put to the reader of each.
#![no_main]

#[allow(dead_code)]
#[path = "../../runner/src/proof"]
mod proof {
    mod results;
    mod runners;

    pub(crate) fn read_with_each(text: &str) {
        for runner in runners::ALL {
            let mut reading = results::Reading::default();
            (runner.read)(text, &mut reading);
            let results = reading.finish();
            assert!(results.tests.keys().chain(&results.files).all(|name| name.len() < 400));
            assert!(results.tests.keys().all(|name| !name.contains(crate::record::SECRET)));
        }
    }
}

// This and `variables` stand in for the modules of the runner's that `proof` uses.
mod record {
    use std::sync::LazyLock;

    use jern_evidence::Redactor;

    pub(crate) const SECRET: &str = "canary-value";

    pub(crate) fn redactor() -> &'static Redactor {
        static REDACTOR: LazyLock<Redactor> = LazyLock::new(|| {
            let redactor = Redactor::default();
            redactor.hide("TOKEN", SECRET);
            redactor
        });
        &REDACTOR
    }
}

mod variables {
    pub(crate) type Variables = std::collections::BTreeMap<String, String>;
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| proof::read_with_each(&String::from_utf8_lossy(bytes)));
