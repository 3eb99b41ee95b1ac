//! The head of a request that passes without hyper.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| jern_proxy::fuzz::request_head(bytes));
