//! `node --test`. A second reporter is an error beside a project's own, so `hooks/node.cjs` listens to its events.

use super::{Runner, Source, lines, load_node_hook};

pub(super) const RUNNER: Runner =
    Runner { name: "node --test", ask: load_node_hook, source: Source::Channel("node"), read: lines::read };
