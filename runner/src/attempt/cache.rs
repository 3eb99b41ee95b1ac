//! One attempt's use of the dependency cache. No fault of the cache's is a fault of the attempt's.

use std::fs::File;
use std::io::Seek;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jern_cache::{Footing, Root, Roots, Snapshot, unpack_apart};
use jern_evidence::sha256;
use jern_sandbox::{HOME, WORKSPACE};
use jern_store::Store;
use jern_worktree::{Layer, Stack, WorkTree};
use serde_json::json;
use tokio::task::block_in_place;

use crate::confine::Confiner;
use crate::environment::{Setup, products};
use crate::fault::Fault;
use crate::record::console;
use crate::support::blocking;
use crate::tools::Toolkit;

const PROGRESS_PAUSE: Duration = Duration::from_millis(500);
const TRANSFER_TIME: Duration = Duration::from_secs(900);

/// Each with its reason, for the receipt.
pub(super) enum Lookup {
    Hit(String),
    Miss(String),
}

enum Entry {
    Unpacked(Layer, Footing),
    Packed(File),
}

pub(super) struct Cache<'a> {
    confiner: &'a Confiner,
    roots: Arc<Roots>,
    store: Result<Store, Fault>,
    /// Those that may be read, best first.
    keys: Vec<String>,
    /// The one that is written.
    own_key: String,
    /// The one that is written in its place if setup built something from the project's sources.
    key_with_sources: Option<String>,
}

impl<'a> Cache<'a> {
    /// Computes the keys, once, before setup can change what they are made from.
    pub(super) fn new(kit: &'a Toolkit, setup: &Setup, tree: &WorkTree, home: &Path) -> Result<Self, Fault> {
        let Confiner { plan, identity, .. } = &*kit.confiner;
        let lockfiles = sha256(tree.fingerprint(|path| setup.lockfiles.is_match(path.as_path()))?);
        let sources = match plan.environment.own_setup() {
            Some(_) => Some(sha256(tree.fingerprint(|path| products::is_source(&path.to_string()))?)),
            None => None,
        };
        let key = |branch: Option<&str>, sources: Option<&String>| {
            let mut parts = vec![
                json!(kit.environment.revision),
                json!(setup.command),
                json!(lockfiles),
                json!(plan.source.shown()),
                json!(std::env::consts::ARCH),
                json!(branch),
            ];
            parts.extend(setup.variant.iter().chain(sources).map(|part| json!(part)));
            sha256(json!(parts).to_string())
        };
        let with_sources = |branch| sources.as_ref().map(|sources| key(branch, Some(sources)));
        // An agent's branch may have changed what setup does, in files that are no lockfiles.
        let own_branch =
            plan.publish.as_ref().filter(|_| tree.is_continued()).map(|target| target.branch.as_str());
        let mut keys = Vec::new();
        for branch in own_branch.map(Some).into_iter().chain([None]) {
            keys.extend(with_sources(branch));
            keys.push(key(branch, None));
        }
        let store = match &plan.cache {
            Ok(location) => location.open().map_err(Fault::broken),
            Err(why) => Err(Fault::broken(why)),
        };
        let roots = Roots {
            workspace: Root { path: tree.path(), seen_at: WORKSPACE },
            home: Root { path: home.to_owned(), seen_at: HOME },
            owner: identity.owner(),
            tools: setup.tools.clone(),
        };
        Ok(Self {
            confiner: &kit.confiner,
            roots: roots.into(),
            store,
            keys,
            own_key: key(own_branch, None),
            key_with_sources: with_sources(own_branch),
        })
    }

    /// The error is that of an entry which was half restored, and could not be taken back.
    pub(super) async fn restore(&self, tree: &mut WorkTree, home: &mut Stack) -> Result<Lookup, Fault> {
        let mut why = "no entry has this key".to_owned();
        for key in &self.keys {
            let items = match self.obtain(key).await {
                Err(cause) => return Ok(Lookup::Miss(format!("the cache cannot be read: {cause}"))),
                Ok(None) => continue,
                Ok(Some(Entry::Unpacked(layer, footing))) => block_in_place(|| {
                    tree.add_layer(&layer.part(Footing::WORKSPACE))?;
                    home.add(&layer.part(Footing::HOME))?;
                    footing.settle(&self.roots)?;
                    Ok::<_, Fault>(footing.count())
                })?,
                Ok(Some(Entry::Packed(file))) => {
                    let (roots, key, progress) = (self.roots.clone(), key.clone(), self.progress());
                    match blocking(move || jern_cache::restore(&roots, &key, file, progress)).await {
                        Ok(items) => items,
                        Err(error @ jern_cache::Error::Leftovers(_)) => return Err(Fault::broken(error)),
                        Err(error) => {
                            why = format!("the stored entry was refused: {error}");
                            continue;
                        }
                    }
                }
            };
            return Ok(Lookup::Hit(format!("revision, command and lockfiles match; {items} items restored")));
        }
        Ok(Lookup::Miss(why))
    }

    /// The store is always asked, so a layer stands only for the very file that it has now.
    async fn obtain(&self, key: &str) -> Result<Option<Entry>, Fault> {
        let store = self.store.as_ref().map_err(Fault::broken)?;
        let Some(found) = self.in_time(store.find(&entry_name(key))).await? else { return Ok(None) };
        let layers = self.confiner.layers.clone();
        let name = layers.wants_archive(found.bytes()).then(|| format!("entry {key} {}", found.edition()));
        if let Some(name) = name.clone() {
            let (layers, roots) = (layers.clone(), self.roots.clone());
            let fits = move |footing: Footing, apart: &Path| footing.fits(&roots, apart).then_some(footing);
            if let Some((layer, footing)) = blocking(move || layers.find(&name, fits)).await {
                return Ok(Some(Entry::Unpacked(layer, footing)));
            }
        }
        let mut file =
            self.transfer("fetched", self.spool(), async |_, spool| found.fetch(spool).await).await?;
        let Some(name) = name else { return Ok(Some(Entry::Packed(file))) };
        let (roots, key, progress) = (self.roots.clone(), key.to_owned(), self.progress());
        let unpack =
            move || match layers.make(&name, |apart| unpack_apart(&roots, apart, &key, &file, progress)) {
                Some((layer, footing)) => Ok(Some(Entry::Unpacked(layer, footing))),
                // A plain restore either has the room, or says what is wrong with the entry.
                None => file.rewind().map(|()| Some(Entry::Packed(file))),
            };
        Ok(blocking(unpack).await?)
    }

    fn progress(&self) -> impl Fn(usize, usize) + use<> {
        let console = self.confiner.recorder.console.clone();
        move |done, total| {
            if done == 1 || done.is_multiple_of(10_000) {
                console.progress(&format!("restoring from the cache: {done} of {total} items"));
            }
        }
    }

    pub(super) async fn snapshot(&self) -> Result<Snapshot, Fault> {
        let roots = self.roots.clone();
        blocking(move || Snapshot::take(&roots)).await.map_err(Fault::from)
    }

    pub(super) async fn save(
        &self,
        before: Result<Snapshot, Fault>,
        has_products: bool,
    ) -> Result<(), Fault> {
        let key = self.key_with_sources.as_ref().filter(|_| has_products).unwrap_or(&self.own_key).clone();
        let name = entry_name(&key);
        let before = before?;
        let roots = self.roots.clone();
        let spool = self.spool()?;
        self.confiner.recorder.console.step("saving to the cache");
        let entry = blocking(move || jern_cache::save(&roots, &before, &key, &spool).map(|_| spool)).await?;
        self.transfer("sent", Ok(entry), async |store, entry| store.put(&name, entry).await).await
    }

    /// Moves `file` to or from the store. A watcher is shown how much of it has been `verb`.
    async fn transfer<T>(
        &self,
        verb: &str,
        file: Result<File, Fault>,
        work: impl AsyncFnOnce(&Store, File) -> Result<T, jern_store::Error>,
    ) -> Result<T, Fault> {
        let store = self.store.as_ref().map_err(Fault::broken)?;
        let file = file?;
        // The two share their place in the file.
        let mut twin = file.try_clone()?;
        let show = async {
            while console::is_watched()
                && let Ok(bytes) = twin.stream_position()
            {
                self.confiner.recorder.console.progress(&format!("cache: {} MB {verb}", bytes / 1_000_000));
                tokio::time::sleep(PROGRESS_PAUSE).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            result = self.in_time(work(store, file)) => result,
            never = show => never,
        }
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, jern_store::Error>>) -> Result<T, Fault> {
        tokio::select! {
            result = work => Ok(result?),
            () = tokio::time::sleep(TRANSFER_TIME) => Err(Fault::broken("it took too long")),
            signal = self.confiner.signals.first() => Err(Fault::broken(signal)),
        }
    }

    fn spool(&self) -> Result<File, Fault> {
        Ok(tempfile::tempfile_in(self.confiner.scratch.path())?)
    }
}

fn entry_name(key: &str) -> String {
    format!("v{}/{key}.tar.zst", jern_cache::VERSION)
}
