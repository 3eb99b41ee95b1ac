//! The repository's other Python packages that a project asks for by name alone. Left to itself, pip would
//! take a registry's copy of each, and the tests would not see a change to it.

use super::Manifest;
use crate::environment::recipe::Place;

/// The folders of those that the project needs, directly or through each other, from the repository's root.
pub(in crate::environment) fn needed_siblings(place: &Place, manifest: &Manifest) -> Vec<String> {
    let mut unused: Vec<_> = place
        .others
        .iter()
        .filter_map(|folder| Some((folder.path(), Manifest::read(folder).ok()?)))
        .filter(|(_, other)| other.is_package())
        .collect();
    let mut wanted = manifest.required_names();
    let mut needed = Vec::new();
    while let Some(index) =
        unused.iter().position(|(_, other)| other.name().is_some_and(|name| wanted.contains(&name)))
    {
        let (path, other) = unused.remove(index);
        wanted.extend(other.required_names());
        needed.push(path.to_owned());
    }
    needed
}
