//! Finding what setup made, and packing it.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::manifest::{self, Item, Kind, MAX_ITEMS, Manifest, buffered, copy_hashing};
use crate::{Error, Roots, VERSION, rules};

const COMPRESSION_LEVEL: i32 = 3;

/// What both folders hold at one moment, by path as the sandbox sees it.
pub struct Snapshot(BTreeMap<String, Metadata>);

impl Snapshot {
    /// Lists both folders as they are now.
    pub fn take(roots: &Roots) -> Result<Self, Error> {
        let mut found = BTreeMap::new();
        let mut pending: Vec<_> =
            roots.both().map(|root| (root.seen_at.to_owned(), root.path.clone())).into();
        while let Some((seen, real)) = pending.pop() {
            let about = real.symlink_metadata()?;
            for entry in about.is_dir().then(|| fs::read_dir(&real)).transpose()?.into_iter().flatten() {
                let entry = entry?;
                let name = entry
                    .file_name()
                    .into_string()
                    .map_err(|_| Error::Unfit(seen.clone(), "holds a name that is not UTF-8"))?;
                pending.push((format!("{seen}/{name}"), entry.path()));
            }
            if found.len() + pending.len() > 2 * MAX_ITEMS {
                return Err(Error::Unfit(seen, "holds too many files"));
            }
            found.insert(seen, about);
        }
        // Merely asking git for its status rewrites this.
        found.remove(&format!("{}/.git/index", roots.workspace.seen_at));
        Ok(Self(found))
    }
}

/// Writes an entry of all that has been made since `before`. Returns how many items that is.
pub fn save(roots: &Roots, before: &Snapshot, key: &str, to: impl Write) -> Result<usize, Error> {
    let items = items_made(roots, before, Snapshot::take(roots)?)?;
    rules::check(&items, roots)?;
    items.iter().try_for_each(|item| rules::check_content(item, roots))?;

    let manifest = Manifest { version: VERSION, key: key.to_owned(), items };
    let mut compressor = zstd::Encoder::new(to, COMPRESSION_LEVEL)?;
    compressor.include_checksum(true)?;
    let mut archive = tar::Builder::new(BufWriter::with_capacity(256 << 10, compressor));
    let mut append = |name: &str, mode, size, content: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_mode(mode);
        header.set_size(size);
        archive.append_data(&mut header, name, content)
    };
    let json = serde_json::to_vec(&manifest).map_err(io::Error::from)?;
    append(manifest::NAME, 0o644, json.len() as u64, &mut &json[..])?;
    for item in &manifest.items {
        if let Kind::File { size, .. } = item.kind {
            append(&item.path[1..], item.mode, size, &mut File::open(roots.real(&item.path)?)?)?;
        }
    }
    archive.into_inner()?.into_inner().map_err(io::Error::from)?.finish()?;
    Ok(manifest.items.len())
}

fn items_made(roots: &Roots, before: &Snapshot, after: Snapshot) -> Result<Vec<Item>, Error> {
    if let Some(gone) = before.0.keys().find(|path| !after.0.contains_key(*path)) {
        return Err(Error::Unfit(gone.clone(), "was there before setup, which removed it"));
    }
    // Not the change time: npm sets a workspace's programs executable, even when they are.
    let identity =
        |about: &Metadata| (about.ino(), about.mode(), about.size(), about.mtime(), about.mtime_nsec());
    let (mut items, mut first_names) = (Vec::new(), HashMap::new());
    for (path, about) in after.0 {
        let real = roots.real(&path)?;
        let kind = match before.0.get(&path) {
            Some(earlier) if identity(earlier) == identity(&about) => continue,
            Some(earlier) if earlier.is_dir() && earlier.mode() == about.mode() => Kind::Touched,
            Some(_) => return Err(Error::Unfit(path, "was there before setup, which changed it")),
            None if about.is_dir() => Kind::Folder,
            None if about.is_symlink() => link(&real, roots)
                .ok_or_else(|| Error::Unfit(path.clone(), "is a link whose target is not UTF-8"))?,
            None if !about.is_file() => return Err(Error::Unfit(path, "is a device, FIFO or socket")),
            None if about.mode() & 0o111 != 0 && has_capabilities(&real) => {
                return Err(Error::Unfit(path, "has capabilities"));
            }
            None => match first_names.get(&(about.dev(), about.ino())) {
                Some(first) => Kind::HardLink { to: String::clone(first) },
                None if about.size() > manifest::MAX_BYTES => {
                    return Err(Error::Unfit(path, "is over 32 GiB"));
                }
                None => {
                    if about.nlink() > 1 {
                        first_names.insert((about.dev(), about.ino()), path.clone());
                    }
                    let (size, blake3) = copy_hashing(buffered(File::open(&real)?), io::sink())?;
                    Kind::File { size, blake3 }
                }
            },
        };
        items.push(Item {
            path,
            mode: about.mode() & 0o7777,
            modified: (about.mtime(), about.mtime_nsec()),
            kind,
        });
    }
    Ok(items)
}

fn link(real: &Path, roots: &Roots) -> Option<Kind> {
    let target = fs::read_link(real).ok()?.into_os_string().into_string().ok()?;
    let outside = (target.starts_with('/') && roots.split(&target).is_none())
        .then(|| Path::new(&target).canonicalize().ok())
        .flatten();
    Some(match roots.tools.iter().find(|(_, tool)| Some(tool) == outside.as_ref()) {
        Some((name, _)) => Kind::Tool { name: name.clone(), target },
        None => Kind::Link { target },
    })
}

fn has_capabilities(file: &Path) -> bool {
    rustix::fs::lgetxattr(file, "security.capability", &mut [0_u8; 0]).is_ok()
}
