//! Files in a local folder or an S3 bucket. A write is whole or absent, and writers may race.
//!
//! ```no_run
//! # async fn example(file: std::fs::File) -> Result<(), jern_store::Error> {
//! let store = jern_store::Location::parse("s3://bucket/prefix")?.open()?;
//! store.put("a/b", file).await?;
//! assert_eq!(store.list("a").await?[0].name, "a/b");
//! # Ok(()) }
//! ```
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod aws;
mod nameless;
mod patience;
mod versions;

use std::fs::{DirBuilder, File};
use std::io::{self, Seek, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3ConfigKey;
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{GetResult, GetResultPayload, ObjectStore, ObjectStoreExt};
use tokio::io::AsyncWriteExt;

pub use self::aws::Aws;
use self::nameless::Nameless;
pub use self::patience::while_sending;
use self::versions::Versions;

const PART_BYTES: usize = 8 << 20;
const MAX_LISTED: usize = 1_000_000;
const MAX_DOWNLOAD_BYTES: u64 = 32 << 30;

/// Why a store could not be opened, read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// This text is neither a `file` nor an `s3` URL.
    #[error("{0:?} is not a store's URL; write file:///FOLDER or s3://BUCKET/PREFIX")]
    Url(String),
    /// The store itself failed.
    #[error(transparent)]
    Store(#[from] object_store::Error),
    /// A local file failed, or a bound was exceeded.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// An open store. Its clones share it.
#[derive(Clone, Debug)]
pub struct Store {
    files: Arc<dyn ObjectStore>,
    /// The same, if they are in a folder.
    local: Option<Arc<LocalFileSystem>>,
    /// None where there can be no versions.
    versions: Option<Arc<Versions>>,
}

/// One file in a listing.
#[derive(Clone, Debug)]
pub struct Stored {
    /// From the store's root.
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// When it was written, in seconds since 1970.
    pub modified_unix_s: i64,
}

/// A file of a store, whose content has yet to be fetched.
#[derive(Debug)]
pub struct Found(GetResult);

/// Where a URL leads, without opening it.
#[derive(Clone, Debug)]
pub enum Location {
    /// A folder on this machine.
    Folder(PathBuf),
    /// An S3 bucket.
    Bucket {
        /// The bucket's name.
        name: String,
        /// The store's root within it, with no `/` at either end.
        prefix: String,
    },
}

impl Location {
    /// Reads `file:///FOLDER` or `s3://BUCKET/PREFIX`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let location = |url: url::Url| match url.scheme() {
            "file" => url.to_file_path().ok().map(Self::Folder),
            "s3" => Some(Self::Bucket {
                name: url.host_str()?.to_owned(),
                prefix: url.path().trim_matches('/').to_owned(),
            }),
            _ => None,
        };
        url::Url::parse(text).ok().and_then(location).ok_or_else(|| Error::Url(text.to_owned()))
    }

    /// The folder, unless this is a bucket.
    pub fn folder(&self) -> Option<&Path> {
        if let Self::Folder(folder) = self { Some(folder) } else { None }
    }

    /// Opens the store. A bucket takes its credentials, region and endpoint from [`Aws::from_env`].
    pub fn open(&self) -> Result<Store, Error> {
        match self {
            Self::Folder(folder) => {
                DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
                let files = Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_automatic_cleanup(true));
                Ok(Store { files: files.clone(), local: Some(files), versions: None })
            }
            Self::Bucket { name, prefix } => {
                let aws = Aws::from_env()?;
                let bucket = aws.bucket(name).build()?;
                let versions = Versions::new(&aws, name, prefix, bucket.credentials())?;
                Ok(Store {
                    files: Arc::new(PrefixStore::new(bucket, prefix.as_str())),
                    local: None,
                    versions: Some(Arc::new(versions)).filter(|_| !aws.is_on(AmazonS3ConfigKey::S3Express)),
                })
            }
        }
    }
}

impl Found {
    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.0.meta.size
    }

    /// Differs once the file has been written again.
    pub fn edition(&self) -> String {
        let about = &self.0.meta;
        format!("{} {} {:?}", about.size, about.last_modified, about.e_tag)
    }

    /// The file, to be read from its start. One from a bucket is first copied into `spool`.
    pub async fn fetch(self, mut spool: File) -> Result<File, Error> {
        match self.0.payload {
            GetResultPayload::File(file, _) => Ok(file),
            GetResultPayload::Stream(mut chunks) => {
                while let Some(chunk) = chunks.try_next().await? {
                    spool.write_all(&chunk)?;
                }
                spool.rewind()?;
                Ok(spool)
            }
        }
    }
}

impl Store {
    /// The file, to be read from its start, if it is there. One from a bucket is first copied into `spool`.
    pub async fn get(&self, name: &str, spool: File) -> Result<Option<File>, Error> {
        match self.find(name).await? {
            Some(found) => found.fetch(spool).await.map(Some),
            None => Ok(None),
        }
    }

    /// The file, if it is there. Its content is not fetched yet.
    pub async fn find(&self, name: &str) -> Result<Option<Found>, Error> {
        match self.files.get(&name.into()).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Ok(found) if found.meta.size > MAX_DOWNLOAD_BYTES => {
                Err(io::Error::from(io::ErrorKind::FileTooLarge).into())
            }
            found => Ok(Some(Found(found?))),
        }
    }

    /// Stores all of `file`, a part at a time, in place of anything of that name.
    pub async fn put(&self, name: &str, mut file: File) -> Result<(), Error> {
        file.rewind()?;
        let mut reader = tokio::io::BufReader::with_capacity(1 << 20, tokio::fs::File::from_std(file));
        if let Some(local) = &self.local
            && let Ok(nameless) = Nameless::create(local.path_to_filesystem(&name.into())?)
        {
            return Ok(nameless.fill(&mut reader).await?);
        }
        let mut writer =
            BufWriter::with_capacity(self.files.clone(), name.into(), PART_BYTES).with_max_concurrency(2);
        if let Err(cause) = tokio::io::copy_buf(&mut reader, &mut writer).await {
            let _ = writer.abort().await;
            return Err(cause.into());
        }
        Ok(writer.shutdown().await?)
    }

    /// Writes a small file, unless that name is taken. Returns whether it did.
    pub async fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool, Error> {
        match self.files.put_opts(&name.into(), bytes.into(), object_store::PutMode::Create.into()).await {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            written => Ok(written.map(|_| true)?),
        }
    }

    /// A small file's bytes.
    pub async fn read(&self, name: &str) -> Result<Vec<u8>, Error> {
        let found = self.files.get(&name.into()).await?;
        if found.meta.size > PART_BYTES as u64 {
            return Err(io::Error::from(io::ErrorKind::FileTooLarge).into());
        }
        Ok(found.bytes().await?.into())
    }

    /// All that lies beneath `folder`, by name.
    pub async fn list(&self, folder: &str) -> Result<Vec<Stored>, Error> {
        let listing = self.files.list(Some(&folder.into())).take(MAX_LISTED + 1);
        let stored = listing.map_ok(|meta| Stored {
            name: meta.location.to_string(),
            bytes: meta.size,
            modified_unix_s: meta.last_modified.timestamp(),
        });
        let mut stored: Vec<_> = stored.try_collect().await?;
        if stored.len() > MAX_LISTED {
            return Err(io::Error::other(format!("the store holds more than {MAX_LISTED} objects")).into());
        }
        stored.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(stored)
    }

    /// What a bucket with versions still keeps beneath `folder` of files that were removed or replaced.
    pub async fn list_old_versions(&self, folder: &str) -> Result<Vec<Stored>, Error> {
        match &self.versions {
            Some(versions) => versions.hidden(folder).await,
            None => Ok(Vec::new()),
        }
    }

    /// Removes every version of the files beneath `folder`, once those are removed. Fails if any remains:
    /// with [`io::ErrorKind::ResourceBusy`] if no removal was refused, so that another try may succeed.
    pub async fn remove_versions(&self, folder: &str) -> Result<(), Error> {
        match &self.versions {
            Some(versions) => versions.remove(folder).await,
            None => Ok(()),
        }
    }

    /// Removes a file. One that is not there is no error.
    pub async fn remove(&self, name: &str) -> Result<(), Error> {
        match self.files.delete(&name.into()).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            removed => Ok(removed?),
        }
    }
}
