//! The package managers. Each is one file here, and one line of [`ALL`].

mod bun;
mod cargo;
mod dotnet;
mod go;
mod gradle;
mod maven;
mod npm;
mod pdm;
mod pip;
mod pnpm;
mod poetry;
mod uv;
mod yarn;

use super::manager::Manager;

/// A folder goes to the first of each language that knows it.
pub(super) const ALL: [&dyn Manager; 13] = [
    &uv::Uv,
    &poetry::Poetry,
    &pdm::Pdm,
    PIP,
    &pnpm::Pnpm,
    &bun::Bun,
    &yarn::Yarn,
    &npm::Npm,
    &cargo::Cargo,
    &go::Go,
    &maven::Maven,
    &gradle::Gradle,
    &dotnet::Dotnet,
];

/// It also serves Python code that has no manifest.
pub(super) const PIP: &dyn Manager = &pip::Pip;
