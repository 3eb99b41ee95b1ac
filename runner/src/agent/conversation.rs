//! What is kept of a preset's state, so that it can resume: the text files of its conversation, and nothing else.
//!
//! The agent wrote them, so they are bounded, read through no link, and only ever put into another sandbox's home.

use std::collections::BTreeMap;
use std::path::Path;

use jern_evidence::Folder;
use serde::{Deserialize, Serialize};

use crate::confine::Confiner;
use crate::fault::{Fault, require};
use crate::presets::Memory;
use crate::record::redactor;

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 16 << 20;
/// As JSON, with its escapes.
const MAX_STORED_BYTES: u64 = 6 * MAX_BYTES + (1 << 20);
/// Files and folders together.
const MAX_ENTRIES: usize = 500;

#[derive(Serialize, Deserialize)]
pub(crate) struct Conversation {
    schema_version: u32,
    /// The preset's name.
    pub(crate) agent: String,
    /// Redacted, by their paths within the preset's [`Memory::folder`].
    files: BTreeMap<String, String>,
}

impl Conversation {
    /// The one in a run's evidence, if it has one.
    pub(crate) fn load(folder: &Folder) -> Result<Option<Self>, Fault> {
        if !folder.file(Folder::CONVERSATION).exists() {
            return Ok(None);
        }
        let stored = serde_json::from_slice(&folder.read(Folder::CONVERSATION, MAX_STORED_BYTES)?);
        let stored: Self = stored.map_err(|fault| Fault::bad(fault).about(Folder::CONVERSATION))?;
        require(
            stored.schema_version == VERSION,
            format!(
                "{} has format {}, and this runner reads {VERSION}",
                Folder::CONVERSATION,
                stored.schema_version
            ),
        )?;
        Ok(Some(stored))
    }

    pub(crate) fn save(&self, folder: &Folder) -> Result<(), Fault> {
        Ok(folder.write(Folder::CONVERSATION, serde_json::to_vec(self).map_err(Fault::broken)?)?)
    }

    /// Reads it from `settings`, a folder in the `home` of a sandbox that is sealed.
    pub(super) fn collect(
        agent: &str,
        memory: &Memory,
        home: &Path,
        settings: &str,
    ) -> Result<Option<Self>, Fault> {
        let top = Path::new(settings).join(memory.folder);
        let is_folder = |path: &Path| home.join(path).symlink_metadata().is_ok_and(|about| about.is_dir());
        let mut folders =
            Vec::from_iter((is_folder(settings.as_ref()) && is_folder(&top)).then(|| top.clone()));
        let mut files = BTreeMap::new();
        let mut room = MAX_BYTES;
        let mut seen = 0;
        while let Some(folder) = folders.pop() {
            for entry in std::fs::read_dir(home.join(&folder))? {
                seen += 1;
                require(seen <= MAX_ENTRIES, format!("it has more than {MAX_ENTRIES} files"))?;
                let entry = entry?;
                let about = entry.metadata()?;
                let path = folder.join(entry.file_name());
                if about.is_dir() {
                    folders.push(path);
                } else if about.is_file()
                    && path.extension().is_some_and(|extension| extension == memory.extension)
                {
                    require(about.len() <= room, format!("it is larger than {} MiB", MAX_BYTES >> 20))?;
                    let bytes = jern_worktree::read_plain_file(home, &path.to_string_lossy(), room)
                        .map_err(Fault::broken)?;
                    room -= about.len();
                    let name = path.strip_prefix(&top).unwrap_or(&path).to_string_lossy();
                    let text =
                        String::from_utf8_lossy(&redactor().bytes(&bytes.unwrap_or_default())).into_owned();
                    files.insert(redactor().text(&name).into_owned(), text);
                }
            }
        }
        files.retain(|_, text| !text.is_empty());
        Ok((!files.is_empty()).then(|| Self { schema_version: VERSION, agent: agent.to_owned(), files }))
    }

    /// Writes it into `settings`, a new folder in `home`. No other kind of file can be put there this way.
    pub(super) fn restore(
        &self,
        confiner: &Confiner,
        memory: &Memory,
        home: &Path,
        settings: &str,
    ) -> Result<(), Fault> {
        for (name, text) in self.files.iter().take(MAX_ENTRIES) {
            if Path::new(name).extension().is_some_and(|extension| extension == memory.extension) {
                confiner.put(home, &format!("{settings}/{}/{name}", memory.folder), text)?;
            }
        }
        Ok(())
    }
}
