//! What a call used, and what its provider bills for that.

use std::collections::BTreeMap;

/// The tokens of one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Input that was neither read from the cache nor written to it.
    pub fresh_input: u64,
    /// Input that was read from the provider's cache.
    pub cache_read: u64,
    /// Input that was written to it.
    pub cache_write: u64,
    /// What the model wrote.
    pub output: u64,
}

impl Usage {
    /// Jern's rule: cache reads at a tenth, rounded up, and all else in full.
    pub fn counted(&self) -> u64 {
        [self.fresh_input, self.cache_write, self.output, self.cache_read.div_ceil(10)]
            .into_iter()
            .fold(0, u64::saturating_add)
    }

    pub(crate) fn all_input(&self) -> u64 {
        self.fresh_input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    /// Applies `combine` to each kind of token.
    pub(crate) fn combined(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            fresh_input: combine(self.fresh_input, other.fresh_input),
            cache_read: combine(self.cache_read, other.cache_read),
            cache_write: combine(self.cache_write, other.cache_write),
            output: combine(self.output, other.output),
        }
    }
}

/// All that decides what a call costs. [`Prices`](crate::Prices) reads it.
#[derive(Clone, Debug, Default)]
pub struct Bill {
    pub(crate) passes: Vec<Pass>,
    /// The provider's name for how fast it served the call, as in `priority` or `flex`.
    pub(crate) service: Option<String>,
    /// Whether inference was kept within the United States.
    pub(crate) is_us_only: bool,
    /// The uses of what is billed apart from text, by its name.
    pub(crate) extras: BTreeMap<&'static str, u64>,
}

/// One run of one model. A call has several if the provider compacts, consults or falls back.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pass {
    /// Absent for the model that was asked for.
    pub(crate) model: Option<String>,
    pub(crate) usage: Usage,
    /// Those of the cache writes that are kept for longer than usual, at a higher rate.
    pub(crate) long_cache_write: u64,
}

impl Bill {
    pub(crate) const WEB_SEARCH: &str = "web_search";
    pub(crate) const FILE_SEARCH: &str = "file_search";

    /// The tokens of all its passes. Absent if the provider gave none.
    pub(crate) fn usage(&self) -> Option<Usage> {
        self.passes
            .iter()
            .map(|pass| pass.usage)
            .reduce(|sum, usage| sum.combined(usage, u64::saturating_add))
    }
}
