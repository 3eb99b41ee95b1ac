//! Reading the spec's file, and laying the flags over it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use jern_policy::{Document, json};

use super::{Agent, Credential, Policy, Repo, Spec};
use crate::cli::{PolicyFlags, Run};
use crate::failure::Failure;

impl Spec {
    pub(crate) fn from_flags(flags: &Run) -> Result<Self, Failure> {
        let mut spec = flags.spec.as_deref().map(Self::from_file).transpose()?.unwrap_or_default();
        set(&mut spec.task, &flags.task);
        set(&mut spec.repo.source, &flags.repo);
        set(&mut spec.repo.reference, &flags.reference);
        set(&mut spec.environment.name, &flags.env);
        set(&mut spec.machine, &flags.machine);
        set(&mut spec.limits.time_s, &flags.time_limit);
        set(&mut spec.environment.setup, &flags.no_setup.then(String::new));
        set(&mut spec.verify, &flags.no_verify.then_some(false));
        let command = Some(flags.command.clone()).filter(|command| !command.is_empty());
        if command.is_some() || flags.script.is_some() || flags.agent.is_some() {
            spec.agent = Agent { command, script: flags.script.clone(), preset: flags.agent, ..spec.agent };
        }
        set(&mut spec.agent.model, &flags.model);
        set(&mut spec.limits.tokens, &flags.tokens);
        spec.default_gateway();
        spec.agent.tty |= flags.tty;
        spec.policy.apply(&flags.policy);

        let name = flags.spec.as_ref().map(|file| format!("{}: ", file.display())).unwrap_or_default();
        spec.check().map_err(|fault| Failure::bad(format!("{name}{fault}")))?;
        Ok(spec)
    }

    pub(crate) fn from_file(file: &Path) -> Result<Self, Failure> {
        let name = file.display().to_string();
        let file = if name == "-" { Path::new("/dev/stdin") } else { file };
        let value = json::read_value(&name, &read_bounded(file)?)?;
        // First, since a later version's keys would otherwise be called misspellings.
        if let Some(version) = value["schema_version"].as_u64().filter(|version| *version != 1) {
            return Err(Failure::bad(format!(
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

    /// A dry run of a preset goes to its provider, with the operator's usual key.
    fn default_gateway(&mut self) {
        if let Some(preset) = self.agent.preset.filter(|_| self.gateway.url.is_none() && self.is_dry_run()) {
            let provider = preset.provider(self.agent.model.as_deref());
            self.gateway.url = Some(provider.url().to_owned());
            self.gateway.key.get_or_insert_with(|| Credential {
                env: Some(provider.key_variable().to_owned()),
                ..Credential::default()
            });
        }
    }

    /// Takes the file's relative paths from the file's own folder.
    fn anchor(&mut self, folder: &Path) {
        let anchor = |path: &mut PathBuf| *path = folder.join(&*path);
        self.credentials().filter_map(|credential| credential.file.as_mut()).for_each(anchor);
        self.agent
            .script
            .iter_mut()
            .chain(&mut self.agent.read_only)
            .chain(&mut self.policy.baseline)
            .for_each(anchor);
        self.policy
            .profile
            .iter_mut()
            .filter(|profile| *profile != Path::new(Document::OPEN))
            .for_each(anchor);
        // A bare name is looked for on `PATH`.
        self.browser.path.iter_mut().filter(|path| path.components().count() > 1).for_each(anchor);
        for remote in self.publish.iter_mut().filter_map(|publish| publish.remote.as_mut()) {
            if (Repo { source: Some(remote.clone()), ..Repo::default() }).folder().is_some() {
                *remote = folder.join(&*remote).to_string_lossy().into_owned();
            }
        }
        if let Some(source) = self.repo.folder().filter(|_| self.repo.source.is_some()) {
            self.repo.source = Some(folder.join(source).to_string_lossy().into_owned());
        }
    }
}

impl Policy {
    pub(crate) fn apply(&mut self, flags: &PolicyFlags) {
        if flags.baseline.is_some() || flags.profile.is_some() {
            (self.baseline, self.profile) = (flags.baseline.clone(), flags.profile.clone());
        }
        self.browser |= flags.browser;
        self.trust.extend(&flags.trust);
    }
}

fn set<T: Clone>(field: &mut Option<T>, flag: &Option<T>) {
    *field = flag.clone().or(field.take());
}

/// Reads a spec or a policy, and just enough more to tell that it is too large.
pub(crate) fn read_bounded(file: &Path) -> Result<Vec<u8>, Failure> {
    read_at_most(file, json::MAX_BYTES as u64 + 1)
        .map_err(|cause| Failure::bad(format!("cannot read {}: {cause}", file.display())))
}

pub(super) fn read_at_most(file: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(file)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}
