//! The binary carries the demo's files, so it is built again when they change.

fn main() {
    println!("cargo::rerun-if-changed=../fixtures/converter");
    println!("cargo::rerun-if-changed=../fixtures/demo");
}
