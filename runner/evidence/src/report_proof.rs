//! The part that `report.html` leads with: the verdict, and the tests and pictures that show it.

use base64::Engine;
use serde_json::{Value, json};

use crate::{CriterionProof, Folder, Proof};

/// The pictures of the criteria take this much in all. Any more are only named.
const MAX_PICTURE_BYTES: usize = 24 << 20;

/// What the template needs of `proof`, beside its JSON.
pub(crate) fn context(proof: &Proof, folder: &Folder) -> Value {
    let mut gallery = Gallery { folder, names: folder.screenshots(), room: MAX_PICTURE_BYTES };
    json!({
        "title": proof.verdict.title(),
        "reason": proof.reason(),
        "lists": proof.tests.as_ref().map(|tests| tests.lists()),
        "runs": proof.tests.as_ref().map(|tests| tests.runs()),
        "criteria": proof.criteria.iter().map(|criterion| gallery.criterion(criterion)).collect::<Value>(),
    })
}

struct Gallery<'a> {
    folder: &'a Folder,
    names: Vec<String>,
    room: usize,
}

impl Gallery<'_> {
    fn criterion(&mut self, criterion: &CriterionProof) -> Value {
        let pictures = &criterion.pictures;
        let mut figures = vec![
            json!({"label": "Before", "result": criterion.before, "data": self.data(&pictures.before)}),
            json!({"label": "After", "result": criterion.after, "data": self.data(&pictures.after)}),
        ];
        let others = [
            ("Difference", criterion.pixels_in_words(), &pictures.difference),
            ("Reference", None, &pictures.reference),
            ("Difference from the reference", None, &pictures.reference_difference),
        ];
        for (label, remark, file) in others.into_iter().filter(|(_, _, file)| file.is_some()) {
            figures.push(json!({"label": label, "remark": remark, "data": self.data(file)}));
        }
        json!({"name": criterion.name, "figures": figures})
    }

    fn data(&mut self, file: &Option<String>) -> Option<String> {
        // A fetched trace may name any file.
        let file = file.as_ref().filter(|file| self.names.contains(file))?;
        let jpeg = self.folder.read(file, self.room as u64 + 1).ok()?;
        self.room = self.room.checked_sub(jpeg.len())?;
        Some(base64::engine::general_purpose::STANDARD.encode(jpeg))
    }
}
