//! A sandbox's DNS query.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| jern_proxy::fuzz::name_query(bytes));
