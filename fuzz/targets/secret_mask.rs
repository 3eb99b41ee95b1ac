//! An origin's reply or WebSocket frames, in which a credential is overwritten.
#![no_main]

#[path = "../input.rs"]
mod input;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| jern_proxy::fuzz::secret_mask(bytes, input::piece(bytes)));
