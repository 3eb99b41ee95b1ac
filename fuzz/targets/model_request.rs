//! An agent's request to its model.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| jern_gateway::fuzz::model_request(bytes));
