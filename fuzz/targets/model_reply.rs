//! A model's event stream.
#![no_main]

#[path = "../input.rs"]
mod input;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| jern_gateway::fuzz::model_reply(bytes, input::piece(bytes)));
