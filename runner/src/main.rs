//! `jern-runner`: runs one coding agent on one repository, confined, and gives a receipt.
//!
//! This crate wires the others together. Start reading at [`attempt`], whose `conduct` is the whole
//! life of an attempt.
#![forbid(unsafe_code)]

mod agent;
mod attempt;
mod chromium;
mod cli;
mod commands;
mod confinement;
mod console;
mod environment;
mod failure;
mod gateway;
mod github;
mod machine_size;
mod operator;
mod policy_files;
mod question;
mod record;
mod scratch;
mod script;
mod services;
mod shell;
mod spec;
mod stop;
mod tools;
mod upload;
mod variables;

use std::process::ExitCode;

use clap::Parser;

use crate::failure::Failure;

fn main() -> ExitCode {
    jern_sandbox::become_init_if_asked();
    let cli::Cli { command, log_format } = cli::Cli::parse();
    log_format.adopt();
    let result = jern_sandbox::step_aside_if_pid_one()
        .and_then(|()| tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build())
        .map_err(|cause| Failure::Broken(format!("cannot start: {cause}")))
        .and_then(|runtime| {
            let result = runtime.block_on(commands::dispatch(command));
            // A thread that is reading a terminal, or resolving a name, is not worth waiting for.
            runtime.shutdown_background();
            result
        });
    result.unwrap_or_else(|failure| {
        console::complain(&failure.to_string());
        failure.exit_code()
    })
}

/// 32 hex digits that nobody can guess.
fn random_hex() -> Result<String, Failure> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Failure::Broken(format!("cannot get random bytes: {cause}")))?;
    Ok(hex::encode(bytes))
}

/// Runs blocking work on a thread of its own.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// A lock's data is as good after another thread's panic as before it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
