//! Where this user's layers lie, and what the operator has set for them.

use std::path::PathBuf;

use jern_worktree::{LayerStore, Wanted};

use crate::fault::Fault;
use crate::operator::{own_folder, variable};

const DEFAULT_MB: u64 = 20_000;

/// It holds other repositories' files, even when this attempt uses no layer.
pub(crate) fn layer_folder() -> Result<PathBuf, Fault> {
    Ok(own_folder("XDG_CACHE_HOME", ".cache")?.join("layers"))
}

/// The store, or why there is none. The outer error is a variable that makes no sense.
pub(crate) fn layer_store() -> Result<Result<LayerStore, String>, Fault> {
    let wanted = match variable("JERN_LAYERS").as_deref() {
        None | Some("auto") => Wanted::WhenLarge,
        Some("always") => Wanted::Always,
        Some("never") => return Ok(Err("JERN_LAYERS is never".to_owned())),
        Some(other) => {
            return Err(Fault::bad(format!("JERN_LAYERS is {other:?}; write auto, always or never")));
        }
    };
    let megabytes = match variable("JERN_LAYERS_MB") {
        None => DEFAULT_MB,
        Some(text) => text
            .parse()
            .map_err(|_| Fault::bad(format!("JERN_LAYERS_MB is {text:?}; write a whole number")))?,
    };
    Ok(layer_folder().map_err(|why| why.to_string()).and_then(|folder| {
        LayerStore::open(&folder, megabytes.saturating_mul(1 << 20), wanted)
            .map_err(|cause| format!("{} cannot be used: {cause}", folder.display()))
    }))
}
