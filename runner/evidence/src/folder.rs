//! The folder that one attempt's evidence is written to.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aws_lc_rs::digest::{Context, SHA256, digest};

use crate::{Error, Redactor, Trace};

/// The folder of one attempt's evidence. Its constants name the files in it.
#[derive(Clone, Debug)]
pub struct Folder {
    path: PathBuf,
}

impl Folder {
    /// Every event, one a line.
    pub const TRACE: &str = "trace.jsonl";
    /// The receipt.
    pub const RECEIPT: &str = "receipt.json";
    /// The receipt's table.
    pub const RECEIPT_MARKDOWN: &str = "receipt.md";
    /// What the agent printed.
    pub const AGENT_LOG: &str = "agent.log";
    /// The change that may be published.
    pub const PATCH: &str = "changes.patch";
    /// The change that may not.
    pub const LEFT_OUT_PATCH: &str = "left-out.patch";
    /// What a preset needs in order to resume its conversation.
    pub const CONVERSATION: &str = "conversation.json";
    /// How many stashes and branches get a patch. See [`Self::set_aside_patch`].
    pub const MAX_SET_ASIDE: usize = 50;
    pub(crate) const BROWSER: &str = "browser";
    /// What the browser loaded, and what went wrong there.
    pub const BROWSER_LOG: &str = "browser/log.jsonl";
    /// The folder of screenshots.
    pub const SCREENSHOTS: &str = "browser/screenshots";
    /// The whole attempt as one web page.
    pub const REPORT: &str = "report.html";
    /// Where the evidence was meant to be sent.
    pub const DELIVERY: &str = "delivery.json";

    /// The receipt's signature.
    pub const ENVELOPE: &str = "receipt.dsse.json";
    /// In fetched evidence, this says that the store had no browser archive.
    pub const NO_BROWSER_ARCHIVE: &str = "no-browser-archive";

    const ALL: [&str; 11] = [
        Self::ENVELOPE,
        Self::NO_BROWSER_ARCHIVE,
        Self::TRACE,
        Self::RECEIPT,
        Self::RECEIPT_MARKDOWN,
        Self::AGENT_LOG,
        Self::PATCH,
        Self::LEFT_OUT_PATCH,
        Self::BROWSER,
        Self::REPORT,
        Self::DELIVERY,
    ];

    /// The name of the patch of one stash or branch, counted from 1.
    pub fn set_aside_patch(number: usize) -> String {
        format!("set-aside-{number}.patch")
    }

    /// The name of each file of the agent's work that a receipt may pin.
    pub(crate) fn patches() -> impl Iterator<Item = String> {
        let set_aside = (1..=Self::MAX_SET_ASIDE).map(Self::set_aside_patch);
        [Self::PATCH, Self::LEFT_OUT_PATCH, Self::CONVERSATION]
            .map(str::to_owned)
            .into_iter()
            .chain(set_aside)
    }

    /// The evidence that is already at `path`.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Makes the folder if it is missing, for its owner alone.
    pub fn make(path: &Path) -> Result<Self, Error> {
        make_private_folder(path).and_then(|()| path.canonicalize()).map(Self::at).map_err(Error::at(path))
    }

    /// Refuses a folder that holds any file of an attempt's.
    pub fn check_vacant(&self) -> Result<(), Error> {
        let taken = Self::ALL.into_iter().find(|name| self.file(name).symlink_metadata().is_ok());
        taken.map_or(Ok(()), |file| Err(Error::Occupied { folder: self.path.clone(), file }))
    }

    /// Makes `path` this attempt's, by starting its trace there. Of two that race, one loses.
    pub fn claim(path: &Path, redactor: Arc<Redactor>) -> Result<(Self, Trace), Error> {
        let folder = Self::make(path)?;
        folder.check_vacant()?;
        let trace = folder.create(Self::TRACE).map_err(|error| match error {
            Error::Io { cause, .. } if cause.kind() == ErrorKind::AlreadyExists => {
                Error::Occupied { folder: path.to_owned(), file: Self::TRACE }
            }
            other => other,
        })?;
        Ok((folder, Trace::new(trace, redactor)))
    }

    /// Gives up a claim under which nothing ran, so that the folder can be used again.
    pub fn release(&self) {
        // Most of them were never made, and the folder stays if it holds anything else.
        for name in Self::ALL.map(str::to_owned).into_iter().chain(Self::patches()) {
            let _ = fs::remove_file(self.file(&name));
        }
        let _ = fs::remove_dir_all(self.file(Self::BROWSER));
        let _ = fs::remove_dir(&self.path);
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path of a file in it.
    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Makes a new file, to be appended to.
    pub fn create(&self, name: &str) -> Result<File, Error> {
        let path = self.file(name);
        let create = || {
            path.parent().filter(|_| name.contains('/')).map_or(Ok(()), make_private_folder)?;
            File::options().append(true).create_new(true).mode(0o600).open(&path)
        };
        create().map_err(Error::at(&path))
    }

    /// Opens a regular file. Fetched evidence could have a FIFO in its place.
    pub fn open_file(&self, name: &str) -> Result<File, Error> {
        let path = self.file(name);
        let open = || {
            if path.metadata()?.is_file() {
                File::open(&path)
            } else {
                Err(io::Error::other("it is not a file"))
            }
        };
        open().map_err(Error::at(&path))
    }

    /// Replaces a file in one step with what `write` writes, so that a crash leaves the old or the new.
    pub fn replace<E: From<Error>>(
        &self,
        name: &str,
        write: impl FnOnce(&File) -> Result<(), E>,
    ) -> Result<(), E> {
        let draft = format!("{name}.draft");
        let _ = fs::remove_file(self.file(&draft));
        write(&self.create(&draft)?).inspect_err(|_| _ = fs::remove_file(self.file(&draft)))?;
        Ok(fs::rename(self.file(&draft), self.file(name)).map_err(Error::at(&self.file(name)))?)
    }

    /// Replaces a file in one step with `bytes`.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<(), Error> {
        self.replace(name, |mut file| file.write_all(bytes.as_ref()).map_err(Error::at(&self.file(name))))
    }

    /// The names of the screenshots, from the folder's root.
    pub fn screenshots(&self) -> Vec<String> {
        let entries = fs::read_dir(self.file(Self::SCREENSHOTS)).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| format!("{}/{}", Self::SCREENSHOTS, entry.file_name().display())).collect();
        names.sort();
        names
    }

    /// The SHA-256 of each file that a receipt pins, as far as they are there.
    pub fn hashes(&self) -> Result<BTreeMap<String, String>, Error> {
        let names = Self::patches().chain([Self::BROWSER_LOG.to_owned()]).chain(self.screenshots());
        names
            .filter(|name| self.file(name).exists())
            .map(|name| Ok((name.clone(), self.hash(&name)?)))
            .collect()
    }

    pub(crate) fn hash(&self, name: &str) -> Result<String, Error> {
        let mut file = self.open_file(name)?;
        let mut hasher = Context::new(&SHA256);
        let mut buffer = vec![0; 64 << 10];
        loop {
            match file.read(&mut buffer).map_err(Error::at(&self.file(name)))? {
                0 => return Ok(hex::encode(hasher.finish())),
                length => hasher.update(&buffer[..length]),
            }
        }
    }
}

/// Lower-case hex. Unlike the `sha2` crate, AWS-LC has vector code for processors without SHA instructions.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(digest(&SHA256, bytes.as_ref()))
}

fn make_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
