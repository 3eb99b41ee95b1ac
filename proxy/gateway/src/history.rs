//! Storing a conversation's repeated prefix once. Each request repeats all that came before it, so a
//! trace of whole requests would grow with the square of their number.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use serde_json::Value;

/// Enough for an agent and its subagents to take turns.
const MAX_REMEMBERED: usize = 16;
/// Items and keys beyond these bounds are recorded each time.
const MAX_ITEMS: usize = 50_000;
const MAX_KEYS: usize = 64;
const LONGEST_KEY: usize = 100;
/// These stay in every request, to be read at a glance.
const ALWAYS_KEPT: [&str; 2] = ["model", "stream"];

/// What a request leaves out, because an earlier one holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prefix {
    /// The id of that earlier call.
    pub call: u64,
    /// The first this many items of the conversation.
    pub items: usize,
    /// Other top-level keys.
    pub same: Vec<String>,
}

#[derive(Default)]
pub(crate) struct History {
    hasher: RandomState,
    recent: VecDeque<Outline>,
}

struct Outline {
    call: u64,
    items: Vec<u64>,
    keys: HashMap<String, u64>,
}

impl History {
    /// Removes from `request` what the most similar recent request holds too.
    pub(crate) fn shorten(&mut self, call: u64, request: &mut Value, conversation: &str) -> Option<Prefix> {
        let request = request.as_object_mut()?;
        let items = request.get(conversation).and_then(Value::as_array).into_iter().flatten();
        let items = items.take(MAX_ITEMS).map(|item| self.hasher.hash_one(item)).collect();
        let is_shared =
            |key: &str| key != conversation && !ALWAYS_KEPT.contains(&key) && key.len() <= LONGEST_KEY;
        let others = request.iter().filter(|(key, _)| is_shared(key)).take(MAX_KEYS);
        let outline = Outline {
            call,
            items,
            keys: others.map(|(key, value)| (key.clone(), self.hasher.hash_one(value))).collect(),
        };

        let shared_with = |earlier: &Outline| Prefix {
            call: earlier.call,
            items: earlier.items.iter().zip(&outline.items).take_while(|(a, b)| a == b).count(),
            same: request
                .keys()
                .filter(|key| outline.keys.get(*key).is_some_and(|hash| earlier.keys.get(*key) == Some(hash)))
                .cloned()
                .collect(),
        };
        let prefix =
            self.recent.iter().map(shared_with).max_by_key(|prefix| (prefix.items, prefix.same.len()));
        if self.recent.len() == MAX_REMEMBERED {
            self.recent.pop_front();
        }
        self.recent.push_back(outline);

        let prefix = prefix.filter(|prefix| prefix.items > 0 || !prefix.same.is_empty())?;
        request.retain(|key, _| !prefix.same.contains(key));
        if let Some(Value::Array(items)) = request.get_mut(conversation) {
            items.drain(..prefix.items);
        }
        Some(prefix)
    }
}
