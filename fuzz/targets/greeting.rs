//! A connection's first bytes, and the server that its TLS asks for.
#![no_main]

#[path = "../input.rs"]
mod input;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| jern_proxy::fuzz::greeting(bytes, input::piece(bytes)));
