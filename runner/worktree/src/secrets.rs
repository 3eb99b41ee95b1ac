//! Finding the files that gain a secret, and making trees without it.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Read};

use aho_corasick::AhoCorasick;
use bstr::ByteSlice;

use crate::error::Step;
use crate::git::Git;
use crate::listing::Listed;
use crate::{Error, FileChange, Redact};

const STEP: &str = "search the change for secrets";
const CHUNK_BYTES: u64 = 256 << 10;

/// How often a text holds each secret that it holds at all, by the secret's place in the list.
type Counts = HashMap<usize, u64>;

struct Searcher {
    automaton: AhoCorasick,
    /// For each of its patterns, which secret that is a form of.
    secrets: Vec<usize>,
}

impl Searcher {
    fn new(secrets: &[(String, String)]) -> io::Result<Self> {
        let mut forms = BTreeSet::new();
        for (place, (_, value)) in secrets.iter().enumerate() {
            // An editor, or git itself, may have changed its line endings.
            let plain = value.replace("\r\n", "\n");
            forms.extend([value.clone(), plain.replace('\n', "\r\n"), plain].map(|form| (place, form)));
        }
        let automaton = AhoCorasick::new(forms.iter().map(|(_, form)| form)).map_err(io::Error::other)?;
        Ok(Self { automaton, secrets: forms.iter().map(|(place, _)| *place).collect() })
    }

    fn count(&self, text: &mut dyn Read) -> io::Result<Counts> {
        let mut counts = Counts::new();
        let mut window = Vec::new();
        loop {
            let searched = window.len();
            if text.take(CHUNK_BYTES).read_to_end(&mut window)? == 0 {
                return Ok(counts);
            }
            for found in self.automaton.find_overlapping_iter(&window).filter(|found| found.end() > searched)
            {
                *counts.entry(self.secrets[found.pattern()]).or_default() += 1;
            }
            window.drain(..window.len().saturating_sub(self.automaton.max_pattern_len()));
        }
    }
}

impl Git {
    /// For each of `files`, the name of a secret that it holds more often than before, or on an added line.
    pub(crate) fn secrets_gained<'a>(
        &self,
        secrets: &'a [(String, String)],
        files: &[FileChange],
    ) -> Result<Vec<Option<&'a str>>, Error> {
        let mut gained = vec![None; files.len()];
        if secrets.is_empty() {
            return Ok(gained);
        }
        let searcher = Searcher::new(secrets).step(STEP)?;
        let written = files
            .iter()
            .enumerate()
            .filter(|(_, file)| !file.is_deletion() && file.object != file.old_object);
        let holding = self.count_in(&searcher, written.map(|(place, file)| (place, &file.object)))?;
        let older = holding.keys().filter(|place| !files[**place].is_new());
        let held = self.count_in(&searcher, older.map(|place| (*place, &files[*place].old_object)))?;

        for (place, now) in holding {
            let before = |secret| held.get(&place).and_then(|counts| counts.get(secret)).unwrap_or(&0);
            let more = now.iter().filter(|(secret, count)| *count > before(*secret));
            let mut secret = more.map(|(secret, _)| *secret).min();
            if secret.is_none() {
                let added = self.added_lines(&files[place])?;
                secret = searcher.count(&mut added.as_slice()).step(STEP)?.into_keys().min();
            }
            gained[place] = secret.map(|secret| secrets[secret].0.as_str());
        }
        Ok(gained)
    }

    /// The tree `after`, in which each file that gains a secret since `before` has been through `redact`.
    /// A patch to that tree is whole, however many lines a secret has.
    pub(crate) fn without_secrets(
        &self,
        secrets: &[(String, String)],
        [before, after]: [&str; 2],
        redact: Redact,
    ) -> Result<String, Error> {
        const STEP: &str = "redact the change";
        let files = self.compare(before, after)?;
        let gained = self.secrets_gained(secrets, &files)?;
        let files: Vec<_> =
            files.iter().zip(gained).filter_map(|(file, secret)| secret.and(Some(file))).collect();
        if files.is_empty() {
            return Ok(after.to_owned());
        }
        let folder = tempfile::tempdir_in(&self.dir).step(STEP)?;
        let objects: Vec<_> = files.iter().map(|file| &file.object).collect();
        self.read_blobs(&objects, |place, content| {
            redact(content, &mut File::create(folder.path().join(place.to_string()))?)
        })?;
        let names: String = (0..files.len()).map(|place| format!("{place}\n")).collect();
        let store = self.call(&["hash-object", "-w", "--no-filters", "--stdin-paths"]);
        let objects = store.work_tree(folder.path()).input(names).text()?;
        let redacted =
            |(file, object): (&&FileChange, &str)| Listed { object: object.to_owned(), ..file.entry() };
        self.amend(after, &files.iter().zip(objects.lines()).map(redacted).collect::<Vec<_>>())
    }

    /// The counts of those of these blobs that hold a secret, each under the key that it came with.
    fn count_in<'a>(
        &self,
        searcher: &Searcher,
        blobs: impl Iterator<Item = (usize, &'a String)>,
    ) -> Result<HashMap<usize, Counts>, Error> {
        let (keys, objects): (Vec<_>, Vec<_>) = blobs.unzip();
        let mut found = HashMap::new();
        self.read_blobs(&objects, |place, content| {
            let counts = searcher.count(content)?;
            if !counts.is_empty() {
                found.insert(keys[place], counts);
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// The lines that a file which was there before gains, each ended by a plain newline.
    fn added_lines(&self, file: &FileChange) -> Result<Vec<u8>, Error> {
        let diff = self.call(&["diff", "--text", "--unified=0", &file.old_object, &file.object]).bytes()?;
        let added = diff.lines().filter_map(|line| line.strip_prefix(b"+"));
        Ok(added.flat_map(|line| line.iter().chain(b"\n")).copied().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_spans_two_chunks_is_counted_once() {
        let searcher = Searcher::new(&[("A".to_owned(), "canary-value".to_owned())]).unwrap();
        for before in CHUNK_BYTES - 13..=CHUNK_BYTES {
            let text = "-".repeat(before as usize) + "canary-value--";
            assert_eq!(searcher.count(&mut text.as_bytes()).unwrap(), Counts::from([(0, 1)]));
        }
    }
}
