//! Vitest. `hooks/node.cjs` adds its JSON reporter, which has Jest's format.

use super::{Runner, Source, jest, load_node_hook};

pub(super) const RUNNER: Runner =
    Runner { name: "vitest", ask: load_node_hook, source: Source::Channel("vitest"), read: jest::read };
