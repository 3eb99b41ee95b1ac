//! Keeping the store within its bounds. The least recently used layers go first, and none that is in use.

use std::collections::HashMap;
use std::time::Duration;

use super::store::{Held, LayerStore, Listed};
use crate::free_bytes;

const MAX_LAYERS: usize = 200;
/// A repository's branches may lie too far apart to share one layer.
const MAX_OF_A_KEY: usize = 3;
const LONGEST_UNUSED: Duration = Duration::from_secs(30 * 86_400);

/// What pruning did.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Pruned {
    /// How many layers were removed.
    pub layers: u64,
    /// The space that they took.
    pub bytes: u64,
}

impl LayerStore {
    /// How many layers there are, and the space that they take.
    pub fn size(&self) -> (u64, u64) {
        let listed = self.list();
        (listed.len() as u64, listed.iter().map(bytes).sum())
    }

    /// Removes what is over the bounds, what is damaged or half made, and what has not been used for `unused`.
    pub fn prune(&self, unused: Duration) -> Pruned {
        let listed = self.list();
        // At least as much of the disk stays free as layers take.
        let half = free_bytes(self.folder()).saturating_add(listed.iter().map(bytes).sum()) / 2;
        let mut room = self.max_bytes.min(half);
        let mut kept = 0;
        let mut kept_by_key = HashMap::new();
        let mut pruned = Pruned::default();
        for layer in &listed {
            let of_its_key: &mut usize = kept_by_key.entry(&layer.key).or_default();
            let is_fresh = layer.sealed.is_some_and(|(_, used)| used.elapsed().unwrap_or_default() < unused);
            let may_stay =
                is_fresh && bytes(layer) <= room && kept < MAX_LAYERS && *of_its_key < MAX_OF_A_KEY;
            if !may_stay && Held::if_unused(&layer.path).is_some_and(|held| held.remove().is_ok()) {
                pruned.layers += 1;
                pruned.bytes += bytes(layer);
            } else {
                room = room.saturating_sub(bytes(layer));
                kept += 1;
                *of_its_key += 1;
            }
        }
        pruned
    }

    pub(super) fn trim(&self) {
        self.prune(LONGEST_UNUSED);
    }
}

fn bytes(layer: &Listed) -> u64 {
    layer.sealed.map_or(0, |(bytes, _)| bytes)
}
