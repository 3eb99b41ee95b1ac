//! A file that gets its name only once it is whole, so that a writer that is killed leaves nothing on the disk.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use tokio::io::{AsyncBufRead, AsyncWriteExt};

pub(crate) struct Nameless {
    file: File,
    destination: PathBuf,
}

impl Nameless {
    /// Fails where the file system has no such files, as NFS has not.
    pub(crate) fn create(destination: PathBuf) -> io::Result<Self> {
        let folder = destination.parent().ok_or(ErrorKind::InvalidInput)?;
        fs::create_dir_all(folder)?;
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666))?.into();
        Ok(Self { file, destination })
    }

    /// Writes all of `content`, and then takes the place of anything at the destination.
    pub(crate) async fn fill(self, content: &mut (impl AsyncBufRead + Unpin)) -> io::Result<()> {
        let mut writer = tokio::fs::File::from_std(self.file.try_clone()?);
        tokio::io::copy_buf(content, &mut writer).await?;
        writer.flush().await?;
        match self.link(&self.destination) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => self.replace(),
            linked => linked,
        }
    }

    /// A link cannot replace a file, so this goes by way of a name that no listing shows.
    fn replace(&self) -> io::Result<()> {
        let mut draft = self.destination.clone().into_os_string();
        draft.push(format!("#{}", self.file.metadata()?.ino()));
        self.link(draft.as_ref())?;
        fs::rename(&draft, &self.destination).inspect_err(|_| _ = fs::remove_file(&draft))
    }

    fn link(&self, name: &Path) -> io::Result<()> {
        let own = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        Ok(rustix::fs::linkat(CWD, own, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::BufReader;

    use super::*;

    #[tokio::test]
    async fn only_a_whole_file_shows_in_its_folder() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("entry");
        fs::write(&path, "old").unwrap();
        let seen = || (fs::read_dir(&folder).unwrap().count(), fs::read_to_string(&path).unwrap());

        let (mut sender, receiver) = tokio::io::duplex(1);
        let mut receiver = BufReader::new(receiver);
        let send = async {
            sender.write_all(b"new").await.unwrap();
            assert_eq!(seen(), (1, "old".to_owned()));
            sender.shutdown().await.unwrap();
        };
        let (filled, ()) = tokio::join!(Nameless::create(path.clone()).unwrap().fill(&mut receiver), send);
        filled.unwrap();
        assert_eq!(seen(), (1, "new".to_owned()));
    }
}
