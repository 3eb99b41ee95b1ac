//! One attempt's use of the dependency cache. No fault of the cache's is a fault of the attempt's.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use jern_cache::{Roots, Snapshot};
use jern_evidence::sha256;
use jern_store::Store;
use serde_json::json;

use super::Attempt;
use crate::blocking;
use crate::environment::{Setup, products};
use crate::failure::Failure;

const TRANSFER_TIME: Duration = Duration::from_secs(900);

pub(super) struct Cache<'a> {
    attempt: &'a Attempt,
    roots: Arc<Roots>,
    store: Result<Store, String>,
    /// Those that may be read, best first.
    keys: Vec<String>,
    /// The one that is written.
    own_key: String,
    /// The one that is written in its place if setup built something from the project's sources.
    key_with_sources: Option<String>,
}

impl<'a> Cache<'a> {
    /// Computes the keys, once, before setup can change what they are made from.
    pub(super) fn new(attempt: &'a Attempt, setup: &Setup, roots: Roots) -> Result<Self, Failure> {
        let lockfiles = sha256(attempt.tree.fingerprint(|path| setup.lockfiles.is_match(path.as_path()))?);
        let sources = match attempt.spec.environment.own_setup() {
            Some(_) => Some(sha256(attempt.tree.fingerprint(|path| products::is_source(&path.to_string()))?)),
            None => None,
        };
        let key = |branch: Option<&str>, sources: Option<&String>| {
            let mut parts = vec![
                json!(attempt.environment.revision),
                json!(setup.command),
                json!(lockfiles),
                json!(attempt.spec.repo.shown()),
                json!(std::env::consts::ARCH),
                json!(branch),
            ];
            parts.extend(setup.variant.iter().chain(sources).map(|part| json!(part)));
            sha256(json!(parts).to_string())
        };
        let with_sources = |branch| sources.as_ref().map(|sources| key(branch, Some(sources)));
        // An agent's branch may have changed what setup does, in files that are no lockfiles.
        let own_branch = attempt.continued_branch();
        let mut keys = Vec::new();
        for branch in own_branch.map(Some).into_iter().chain([None]) {
            keys.extend(with_sources(branch));
            keys.push(key(branch, None));
        }
        let store = attempt
            .spec
            .cache
            .location()
            .and_then(|location| location.open().map_err(|error| error.to_string()));
        Ok(Self {
            attempt,
            roots: roots.into(),
            store,
            keys,
            own_key: key(own_branch, None),
            key_with_sources: with_sources(own_branch),
        })
    }

    /// Why it was a hit, or why it was a miss.
    pub(super) async fn restore(&self) -> Result<Result<String, String>, Failure> {
        let mut why = "no entry has this key".to_owned();
        for key in &self.keys {
            let entry =
                match self.transfer(async |store, spool| store.get(&entry_name(key), spool).await).await {
                    Ok(Some(entry)) => entry,
                    Ok(None) => continue,
                    Err(cause) => return Ok(Err(format!("the cache cannot be read: {cause}"))),
                };
            let (roots, key, console) =
                (self.roots.clone(), key.clone(), self.attempt.recorder.console.clone());
            let progress = move |done: usize, total| {
                if done == 1 || done.is_multiple_of(10_000) {
                    console.step(&format!("restoring from the cache: {done} of {total} items"));
                }
            };
            match blocking(move || jern_cache::restore(&roots, &key, entry, progress)).await {
                Ok(items) => {
                    return Ok(Ok(format!("revision, command and lockfiles match; {items} items restored")));
                }
                Err(error @ jern_cache::Error::Leftovers(_)) => return Err(Failure::broken(error)),
                Err(error) => why = format!("the stored entry was refused: {error}"),
            }
        }
        Ok(Err(why))
    }

    pub(super) async fn snapshot(&self) -> Result<Snapshot, String> {
        let roots = self.roots.clone();
        blocking(move || Snapshot::take(&roots)).await.map_err(|error| error.to_string())
    }

    pub(super) async fn save(
        &self,
        before: Result<Snapshot, String>,
        has_products: bool,
    ) -> Result<(), String> {
        let key = self.key_with_sources.as_ref().filter(|_| has_products).unwrap_or(&self.own_key).clone();
        let name = entry_name(&key);
        let (before, roots, spool) = (before?, self.roots.clone(), self.spool()?);
        self.attempt.recorder.console.step("saving to the cache");
        let entry = blocking(move || jern_cache::save(&roots, &before, &key, &spool).map(|_| spool))
            .await
            .map_err(|error| error.to_string())?;
        self.transfer(async |store, _| store.put(&name, entry).await).await
    }

    async fn transfer<T>(
        &self,
        work: impl AsyncFnOnce(&Store, File) -> Result<T, jern_store::Error>,
    ) -> Result<T, String> {
        tokio::select! {
            result = work(self.store.as_ref()?, self.spool()?) => result.map_err(|error| error.to_string()),
            () = tokio::time::sleep(TRANSFER_TIME) => Err("it took too long".to_owned()),
            signal = self.attempt.signals.first() => Err(signal.to_owned()),
        }
    }

    fn spool(&self) -> Result<File, String> {
        tempfile::tempfile_in(self.attempt.site.scratch.path()).map_err(|cause| cause.to_string())
    }
}

fn entry_name(key: &str) -> String {
    format!("v{}/{key}.tar.zst", jern_cache::VERSION)
}
