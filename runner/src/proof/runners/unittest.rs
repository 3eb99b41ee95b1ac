//! Python's unittest, and what is built on it, such as Django's. `hooks/sitecustomize.py` reports for it.

use super::{Launch, Runner, Source, inside, lines};

pub(super) const RUNNER: Runner =
    Runner { name: "unittest", ask, source: Source::Channel("unittest"), read: lines::read };

fn ask(launch: &mut Launch) {
    launch.prepend("PYTHONPATH", &inside("python"), ':');
}
