//! What the agent wrote that is no change to the work tree: stashes and branches are saved, and ignored files named.

use std::time::Duration;

use jern_evidence::{Detail, Folder, SetAside, Topic};

use super::patches::{Patches, redact};

/// For reading the agent's stashes and branches, and writing their patches.
const SET_ASIDE_TIME: Duration = Duration::from_secs(20);

/// Call once the tree is sealed. Each patch's name begins with `prefix`. Returns what the trace has to say.
pub(super) fn save_other_work(patches: &Patches, prefix: &str) -> Vec<Detail> {
    let mut details = Vec::new();
    let set_aside = save_set_aside(patches, prefix).unwrap_or_else(|why| {
        let text = format!("any stashes and other branches of the agent's are not saved: {why}");
        details.push(Detail::Note { about: Topic::Repository, text });
        Vec::new()
    });
    let writes = patches.tree.ignored_writes();
    if !(set_aside.is_empty() && writes.by_repository.is_empty() && writes.leftovers.is_empty()) {
        details.push(Detail::OtherWork {
            set_aside,
            ignored: writes.by_repository,
            leftovers: writes.leftovers,
        });
    }
    details
}

fn save_set_aside(patches: &Patches, prefix: &str) -> Result<Vec<SetAside>, jern_worktree::Error> {
    let Some(shelf) = patches.tree.set_aside(patches.checkpoint, SET_ASIDE_TIME)? else {
        return Ok(Vec::new());
    };
    let mut saved = Vec::new();
    let mut number = 1;
    for item in &shelf.items {
        let name = item.name.clone();
        if !item.has_patch() || number > Folder::MAX_SET_ASIDE {
            saved.push(SetAside::new(name, None, item.fault.clone()));
            continue;
        }
        let file = format!("{prefix}{}", Folder::set_aside_patch(number));
        match patches.write(&file, |to| patches.tree.write_set_aside(&shelf, item, &redact, to)) {
            Ok(()) => {
                saved.push(SetAside::new(name, Some(file), item.fault.clone()));
                number += 1;
            }
            Err(why) => saved.push(SetAside::new(name, None, Some(why.to_string()))),
        }
    }
    Ok(saved)
}
