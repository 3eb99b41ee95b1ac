//! Two versions of an agent's file, of which one gives the code and the other the tests.
#![no_main]

#[path = "../input.rs"]
mod input;

#[allow(dead_code)]
#[path = "../../runner/src/proof/files"]
mod files {
    mod command;
    mod rust;
    mod settings;

    pub(crate) fn graft(code: &str, tests: &str) {
        rust::graft(code, tests);
        rust::test_modules("src/lib.rs", code);
        settings::graft_package(code, tests);
        settings::graft_sections(code, tests);
        command::scripts(code, |_| Some(tests.to_owned()));
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let (code, tests) = input::two(&text);
    files::graft(code, tests);
});
