//! Reading the spec's file.

use std::path::Path;

use jern_policy::{Document, json};

use super::{Spec, local_folder};
use crate::fault::Fault;
use crate::support::read_bounded;

impl Spec {
    /// The spec in `file`, where `-` is standard input. With no file, an empty one.
    pub(crate) fn load(file: Option<&Path>) -> Result<Self, Fault> {
        let Some(file) = file else { return Ok(Self::default()) };
        let name = file.display().to_string();
        let file = if name == "-" { Path::new("/dev/stdin") } else { file };
        let value = json::read_value(&name, &read_bounded(file)?)?;
        // First, since a later version's keys would otherwise be called misspellings.
        if let Some(version) = value["schema_version"].as_u64().filter(|version| *version != 1) {
            return Err(Fault::bad(format!(
                "{name}: schema_version is {version}, and this runner reads version 1"
            )));
        }
        let mut spec: Self = json::from_value(&value).map_err(|fault| json::Error::new(&name, fault))?;
        spec.file = Some(file.to_owned());
        if let Some(folder) =
            file.parent().filter(|folder| !folder.starts_with("/dev") && !folder.starts_with("/proc"))
        {
            spec.anchor(folder);
        }
        Ok(spec)
    }

    /// Takes the file's relative paths from the file's own folder.
    fn anchor(&mut self, folder: &Path) {
        for file in self.credential_files() {
            *file = folder.join(&*file);
        }
        let mut paths = Vec::from_iter(&mut self.agent.read_only);
        paths.extend(&mut self.agent.script);
        paths.extend(&mut self.policy.baseline);
        paths.extend(self.acceptance.iter_mut().filter_map(|criterion| criterion.looks_like.as_mut()));
        paths.extend(self.policy.profile.as_mut().filter(|profile| *profile != Path::new(Document::OPEN)));
        // A bare name is looked for on `PATH`.
        paths.extend(self.browser.path.as_mut().filter(|path| path.components().count() > 1));
        for path in paths {
            *path = folder.join(&*path);
        }
        if let Some(run) = self.session.previous.as_mut().filter(|run| folder.join(run).is_dir()) {
            *run = folder.join(&*run).to_string_lossy().into_owned();
        }
        let remote = self.publish.as_mut().and_then(|publish| publish.remote.as_mut());
        for source in self.repo.source.iter_mut().chain(remote) {
            if let Some(path) = local_folder(source) {
                *source = folder.join(path).to_string_lossy().into_owned();
            }
        }
    }
}
