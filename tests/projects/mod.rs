//! Projects with no configuration: real package managers, against registries on loopback.

mod cargo;
mod check;
mod discovery;
mod node;
mod own_setup;
mod python;
mod revision;
mod slow;
mod toolchains;
