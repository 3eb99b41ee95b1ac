//! Integration tests. Each drives the real binary, in a network namespace of its own that has only
//! loopback, against files and servers that it made.
#![cfg(test)]

mod agents;
mod bounds;
mod browser;
mod browser_limits;
mod cache;
mod clients;
mod confinement;
mod container;
mod demo;
mod describe;
mod evidence;
mod gateway;
mod github;
mod github_as_it_is;
mod harness;
mod input;
mod lfs;
mod lost_work;
mod manual;
mod mcp;
mod memory;
mod metering;
mod network;
mod ordinary_programs;
mod policy;
mod programs;
mod projects;
mod proof;
mod providers;
mod publish;
mod radius;
mod released;
mod repositories;
mod secrets;
mod services;
mod setup;
mod shared_branch;
mod shutdown;
mod snapshots;
mod submodules;
mod tools;
mod upload;
mod verification;
mod worktree;
