//! Mocha. It takes only one reporter, so `hooks/node.cjs` listens to its events instead.

use super::{Runner, Source, lines, load_node_hook};

pub(super) const RUNNER: Runner =
    Runner { name: "mocha", ask: load_node_hook, source: Source::Channel("mocha"), read: lines::read };
