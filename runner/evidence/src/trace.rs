//! Writing and reading `trace.jsonl`. Each line holds the SHA-256 of the one before, as `prev`.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex, PoisonError};

use aws_lc_rs::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::watch;

use crate::line_hash::LineHash;
use crate::line_writer::{self, MAX_LINE_BYTES};
use crate::skim::skim;
use crate::{Detail, Error, Event, Folder, Redactor, SCHEMA_VERSION, sha256};

/// What the first line has in place of a hash.
const NO_LINE: &str = "0000000000000000000000000000000000000000000000000000000000000000";

/// An open trace. Each event is written as it happens.
pub struct Trace {
    redactor: Arc<Redactor>,
    writer: Mutex<Option<Writer>>,
    failure: watch::Sender<Option<String>>,
}

struct Writer {
    file: File,
    length: u64,
    prev: LineHash,
}

impl Trace {
    pub(crate) fn new(file: File, redactor: Arc<Redactor>) -> Self {
        // The lock tells `resume` that this run is alive. A file system without locks only loses that check.
        let _ = file.try_lock();
        let writer = Writer { file, length: 0, prev: LineHash::Known(NO_LINE.to_owned()) };
        Self { redactor, writer: Some(writer).into(), failure: watch::Sender::new(None) }
    }

    /// Goes on with the trace of a run that died, from its last whole line.
    pub fn resume(folder: &Folder) -> Result<Self, Error> {
        let path = folder.file(Folder::TRACE);
        let file = File::options().append(true).open(&path).map_err(Error::at(&path))?;
        if matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
            return Err(Error::at(&path)(io::Error::other("its attempt is still running")));
        }
        let End { length, prev, .. } = folder.skim_trace(drop)?;
        file.set_len(length).map_err(Error::at(&path))?;
        let writer = Writer { file, length, prev: LineHash::Known(prev) };
        Ok(Self { redactor: Arc::default(), writer: Some(writer).into(), failure: watch::Sender::new(None) })
    }

    /// Writes an event, and returns whether it could. If not, [`Self::failed`] resolves.
    pub fn record(&self, event: &Event) -> bool {
        self.append(event)
    }

    /// Like [`Self::record`].
    pub fn record_detail(&self, detail: &Detail) -> bool {
        self.append(detail)
    }

    fn append(&self, event: &impl Serialize) -> bool {
        let written = self.write(event);
        if let Err(cause) = &written {
            self.failure.send_modify(|failure| {
                _ = failure.get_or_insert_with(|| format!("the trace could not be written: {cause}"))
            });
        }
        written.is_ok()
    }

    /// Resolves, with the reason, once an event has been lost.
    pub async fn failed(&self) -> String {
        let failure = self.failure.subscribe().wait_for(Option::is_some).await.map(|failure| failure.clone());
        failure.ok().flatten().unwrap_or_default()
    }

    /// The reason, if an event has been lost.
    pub fn failure(&self) -> Option<String> {
        self.failure.borrow().clone()
    }

    /// Takes no more events.
    pub fn close(&self) -> io::Result<()> {
        self.writer
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
            .map_or(Ok(()), |mut writer| writer.file.flush())
    }

    fn write(&self, event: &impl Serialize) -> io::Result<()> {
        let mut writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        let writer = writer.as_mut().ok_or_else(|| io::Error::other("it is closed"))?;

        let ts = format!("{:.3}", jiff::Timestamp::now());
        let line = NewLine { ts, event: self.redactor.redacted(event), prev: &writer.prev.get()? };
        // Half a line would break the chain for all that could still be written after it.
        let written = line_writer::append(&writer.file, &line)
            .inspect_err(|_| _ = writer.file.set_len(writer.length))?;
        writer.length += written.length;
        writer.prev = written.sha256;
        Ok(())
    }
}

/// One line of the trace, as it is written.
#[derive(Serialize)]
struct NewLine<'a, E> {
    ts: String,
    #[serde(flatten)]
    event: E,
    prev: &'a str,
}

/// One line of the trace, as it is read.
#[derive(Debug, Deserialize)]
pub struct Line {
    /// When it was written, in RFC 3339.
    pub ts: String,
    prev: String,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
    /// What an `Unknown` event is, if it is one of these.
    #[serde(skip)]
    pub(crate) detail: Option<Detail>,
}

impl Line {
    /// What an `Unknown` event is, if it is one of these.
    pub fn detail(&self) -> Option<&Detail> {
        self.detail.as_ref()
    }
}

/// How a trace ends.
pub struct End {
    /// The SHA-256 of the whole file.
    pub(crate) sha256: String,
    pub(crate) lines: u64,
    length: u64,
    prev: String,
}

impl Folder {
    /// Hands each line to `visit`, checking the chain. A last line that a crash cut short is passed over.
    pub fn read_trace(&self, visit: impl FnMut(Line)) -> Result<End, Error> {
        self.read_lines(|line| line.into(), visit)
    }

    /// Like [`Self::read_trace`], in far less memory: a long model request is null, and a long tool input is cut.
    pub fn skim_trace(&self, visit: impl FnMut(Line)) -> Result<End, Error> {
        self.read_lines(skim, visit)
    }

    fn read_lines(
        &self,
        shorten: fn(&[u8]) -> Cow<'_, [u8]>,
        mut visit: impl FnMut(Line),
    ) -> Result<End, Error> {
        let path = self.file(Self::TRACE);
        let mut reader = BufReader::with_capacity(64 << 10, self.open_file(Self::TRACE)?);
        let mut whole = Context::new(&SHA256);
        let mut end = End { sha256: String::new(), lines: 0, length: 0, prev: NO_LINE.to_owned() };
        let mut bytes = Vec::new();
        loop {
            bytes.clear();
            let length =
                (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).map_err(Error::at(&path))?
                    as u64;
            whole.update(&bytes);
            let Some(text) = bytes.strip_suffix(b"\n") else {
                if length == MAX_LINE_BYTES {
                    return Err(Error::Trace { line: end.lines + 1, fault: "it is too long".to_owned() });
                }
                return Ok(End { sha256: hex::encode(whole.finish()), ..end });
            };
            let line = parse(&shorten(text), end.lines == 0)
                .map_err(|fault| Error::Trace { line: end.lines + 1, fault })?;
            if line.prev != end.prev {
                let fault = format!(
                    "it was changed, or the chain was broken after it: line {} does not follow from it",
                    end.lines + 1
                );
                let first = || Error::Trace {
                    line: 1,
                    fault: "it was changed, or lines before it were removed".to_owned(),
                };
                return Err(if end.lines == 0 { first() } else { Error::Trace { line: end.lines, fault } });
            }
            end = End { lines: end.lines + 1, length: end.length + length, prev: sha256(text), ..end };
            visit(line);
        }
    }
}

fn parse(text: &[u8], is_first: bool) -> Result<Line, String> {
    // The version is looked at alone, since a later format's first line may not parse.
    let version =
        is_first.then(|| serde_json::from_slice::<Value>(text).ok()?["schema_version"].as_u64()).flatten();
    if let Some(version) = version.filter(|version| *version > SCHEMA_VERSION.into()) {
        return Err(format!(
            "its schema_version is {version}, and this runner reads up to {SCHEMA_VERSION}; use a newer one"
        ));
    }
    // What a line quotes was read under serde_json's depth limit, and lies a few levels deeper here.
    let mut reader = serde_json::Deserializer::from_slice(text);
    if nesting(text) <= MAX_NESTING {
        reader.disable_recursion_limit();
    }
    let mut line = Line::deserialize(&mut reader)
        .and_then(|line| reader.end().map(|()| line))
        .map_err(|fault| format!("it is not a valid event ({fault})"))?;
    if matches!(line.event, Event::Unknown) {
        line.detail = serde_json::from_slice(text).ok();
    }
    Ok(line)
}

const MAX_NESTING: i32 = 140;

fn nesting(json: &[u8]) -> i32 {
    let (mut depth, mut deepest, mut in_string, mut is_escaped) = (0_i32, 0, false, false);
    for byte in json {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            b']' | b'}' if !in_string => depth -= 1,
            _ => {}
        }
    }
    deepest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_and_short_lines_make_one_chain_in_any_order() {
        let out = tempfile::tempdir().unwrap();
        let (folder, trace) = Folder::claim(out.path(), Arc::default()).unwrap();
        for length in [128 << 10, 128 << 10, 1, 1, 4 << 20, 1] {
            assert!(trace.record(&Event::SetupOutput { command: String::new(), output: "x".repeat(length) }));
        }
        assert_eq!(folder.read_trace(drop).unwrap().lines, 6);
    }
}
