//! A fetched page's HTML.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| jern_proxy::fuzz::page(&String::from_utf8_lossy(bytes)));
