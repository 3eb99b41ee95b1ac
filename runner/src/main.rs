//! `jern-runner`: runs one coding agent on one repository, confined, and gives a receipt.
//!
//! This crate wires the others together. Start reading at [`attempt`], whose `conduct` is the whole
//! life of an attempt. A module uses only those that are declared below it.
#![forbid(unsafe_code)]

mod cli;

mod attempt;

// What the phases use. None of these knows of an attempt.
mod agent;
mod publish;
mod tools;
mod upload;

mod environment;

mod confine;

// What will happen, what was written, and the agents and forges that a spec can name.
mod plan;

mod forge;
mod kms;

mod spec;

mod presets;

mod proof;

mod record;
mod runs;
mod signals;
mod variables;

mod operator;
mod support;

mod fault;

fn main() -> std::process::ExitCode {
    jern_sandbox::become_init_if_asked();
    jern_sandbox::return_large_blocks();
    cli::main()
}
