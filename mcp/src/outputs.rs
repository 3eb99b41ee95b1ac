//! The output of commands and jobs, and the replies that were cut, kept so that they can be read in parts.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::Sink;
use crate::reply::{head, tail};

/// Of one output, only this much of the end is kept.
pub(crate) const MAX_BYTES: usize = 16 << 20;
/// Past this in all, the oldest outputs lose their beginnings.
const MAX_TOTAL_BYTES: usize = 48 << 20;
/// An output keeps so much of its end whatever the others take, and so much of its beginning.
pub(crate) const SHOWN_BYTES: usize = 16_000;
const BLOCK_BYTES: usize = 32 << 10;
/// Past this many, the oldest that has ended is forgotten.
const MAX_OUTPUTS: usize = 256;
pub(crate) const MAX_RUNNING_JOBS: usize = 32;

/// The outputs of one attempt. Its clones share them.
#[derive(Clone, Default)]
pub(crate) struct Outputs(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// By the order in which they began.
    all: BTreeMap<u64, Output>,
    opened: u64,
    jobs_named: u64,
    cuts_named: u64,
    kept_bytes: usize,
}

#[derive(Default)]
struct Output {
    /// What the agent calls it. A command's has none unless it is cut.
    id: Option<String>,
    beginning: String,
    blocks: VecDeque<String>,
    /// The offsets of the first byte in `blocks`, and of the one after the last.
    start: usize,
    end: usize,
    /// The first bytes of a character whose others are yet to come.
    unfinished: Vec<u8>,
    progress: watch::Sender<Progress>,
    /// Stops it, if it is a job's.
    stop: Option<CancellationToken>,
}

/// How far an output has come.
#[derive(Clone, Default)]
pub(crate) struct Progress {
    pub(crate) bytes: usize,
    /// How what wrote it has ended, in words, if it has.
    pub(crate) ending: Option<String>,
}

/// An output that is being written. Dropping this forgets the output, unless it has been given an id.
pub(crate) struct Writing {
    outputs: Outputs,
    key: u64,
}

/// A piece of an output.
pub(crate) struct Part {
    pub(crate) text: String,
    /// Its offset. That is later than was asked for, if those bytes are no longer kept.
    pub(crate) start: usize,
    pub(crate) progress: Progress,
    pub(crate) is_job: bool,
}

impl Outputs {
    pub(crate) fn open(&self) -> Writing {
        let mut state = self.state();
        if state.all.len() >= MAX_OUTPUTS {
            let oldest = state.all.iter().find(|(_, output)| output.has_ended()).map(|(key, _)| *key);
            if let Some(oldest) = oldest {
                state.forget(oldest);
            }
        }
        state.opened += 1;
        let key = state.opened;
        state.all.insert(key, Output::default());
        Writing { outputs: self.clone(), key }
    }

    /// Opens the output of a job that `stop` stops, and returns it with the job's id.
    pub(crate) fn open_job(&self, stop: CancellationToken) -> Result<(Writing, String), String> {
        let writing = self.open();
        let mut state = self.state();
        if state.running_jobs().len() >= MAX_RUNNING_JOBS {
            let jobs = state.running_jobs().join(", ");
            // Dropping the output takes the lock.
            drop(state);
            return Err(format!("{MAX_RUNNING_JOBS} jobs are running; end one with stop_job first: {jobs}"));
        }
        state.jobs_named += 1;
        let id = format!("job-{}", state.jobs_named);
        if let Some(output) = state.all.get_mut(&writing.key) {
            output.id = Some(id.clone());
            output.stop = Some(stop);
        }
        Ok((writing, id))
    }

    /// Keeps a whole text, and returns its id.
    pub(crate) fn keep(&self, text: &str) -> String {
        let writing = self.open();
        writing.sink()(text.as_bytes());
        writing.end("");
        writing.name()
    }

    /// From `offset` on, what takes at most `room` bytes as JSON.
    pub(crate) fn read(&self, id: &str, offset: usize, room: usize) -> Result<Part, String> {
        let state = self.state();
        let output = state.named(id)?;
        if offset > output.end {
            return Err(format!("{id} has only {} bytes; give an offset up to that", output.end));
        }
        let (start, text) = output.text_from(offset, room);
        let text = head(&text, room).to_owned();
        Ok(Part { text, start, progress: output.progress.borrow().clone(), is_job: output.stop.is_some() })
    }

    pub(crate) fn watch(&self, id: &str) -> Result<watch::Receiver<Progress>, String> {
        Ok(self.state().named(id)?.progress.subscribe())
    }

    /// Tells a job to stop.
    pub(crate) fn stop(&self, id: &str) -> Result<(), String> {
        let state = self.state();
        let stop = state.named(id)?.stop.as_ref();
        stop.ok_or_else(|| format!("{id} is no job, and nothing of it runs; read it with read_output"))?
            .cancel();
        Ok(())
    }

    /// The ids of the jobs that have not ended.
    pub(crate) fn running_jobs(&self) -> Vec<String> {
        self.state().running_jobs()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Writing {
    /// What comes after the end, from a process that was left behind, is dropped.
    pub(crate) fn sink(&self) -> Sink {
        let outputs = self.outputs.clone();
        let key = self.key;
        Box::new(move |bytes| {
            for piece in bytes.chunks(BLOCK_BYTES) {
                outputs.state().append(key, piece);
            }
        })
    }

    pub(crate) fn end(&self, how: &str) {
        let mut state = self.outputs.state();
        if state.all.get(&self.key).is_some_and(|output| !output.unfinished.is_empty()) {
            state.append(self.key, b"\n");
        }
        if let Some(output) = state.all.get(&self.key) {
            output.progress.send_modify(|progress| progress.ending = Some(how.to_owned()));
        }
    }

    /// Has it kept, and returns its id.
    pub(crate) fn name(&self) -> String {
        let mut state = self.outputs.state();
        state.cuts_named += 1;
        let id = format!("out-{}", state.cuts_named);
        if let Some(output) = state.all.get_mut(&self.key) {
            output.id = Some(id.clone());
        }
        id
    }

    /// Its beginning, the number of bytes between, and its end. Together they take at most `room` as JSON.
    pub(crate) fn ends(&self, room: usize) -> (String, usize, String) {
        let state = self.outputs.state();
        let Some(output) = state.all.get(&self.key) else { return Default::default() };
        let beginning = head(&output.beginning, room / 2);
        let from = output.end.saturating_sub(SHOWN_BYTES).max(beginning.len());
        let (_, rest) = output.text_from(from, SHOWN_BYTES);
        let end = tail(&rest, room / 2);
        (beginning.to_owned(), output.end - beginning.len() - end.len(), end.to_owned())
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        let mut state = self.outputs.state();
        if state.all.get(&self.key).is_some_and(|output| output.id.is_none()) {
            state.forget(self.key);
        }
    }
}

impl State {
    fn named(&self, id: &str) -> Result<&Output, String> {
        self.all.values().find(|output| output.id.as_deref() == Some(id)).ok_or_else(|| {
            let newest: Vec<_> = self.all.values().rev().filter_map(|output| output.id.as_deref()).take(10).collect();
            let newest = if newest.is_empty() { "none".to_owned() } else { newest.join(", ") };
            format!("there is no such id; give one from a line `Job:` or `Output:` of a reply. The newest: {newest}")
        })
    }

    fn running_jobs(&self) -> Vec<String> {
        let running = self.all.values().filter(|output| output.stop.is_some() && !output.has_ended());
        running.filter_map(|output| output.id.clone()).collect()
    }

    fn forget(&mut self, key: u64) {
        if let Some(output) = self.all.remove(&key) {
            self.kept_bytes -= output.end - output.start;
        }
    }

    fn append(&mut self, key: u64, bytes: &[u8]) {
        let Some(output) = self.all.get_mut(&key).filter(|output| !output.has_ended()) else { return };
        self.kept_bytes += output.append(bytes);
        while output.end - output.start > MAX_BYTES {
            self.kept_bytes -= output.drop_block();
        }
        for output in self.all.values_mut() {
            while self.kept_bytes > MAX_TOTAL_BYTES && output.blocks.len() > 2 {
                self.kept_bytes -= output.drop_block();
            }
        }
    }
}

impl Output {
    fn has_ended(&self) -> bool {
        self.progress.borrow().ending.is_some()
    }

    /// Returns how many bytes of text it gained. What is no character becomes U+FFFD.
    fn append(&mut self, bytes: &[u8]) -> usize {
        self.unfinished.extend(bytes);
        let last = self.unfinished.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_go_on = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let whole = self.unfinished.len() - if may_go_on { last.len() } else { 0 };
        let text = String::from_utf8_lossy(&self.unfinished[..whole]).into_owned();
        self.unfinished = self.unfinished[whole..].to_vec();

        if self.beginning.len() == self.end {
            self.beginning += &text[..text.floor_char_boundary(SHOWN_BYTES - self.end)];
        }
        match self.blocks.back_mut() {
            Some(block) if block.len() < BLOCK_BYTES => {
                block.push_str(&text);
                if block.len() >= BLOCK_BYTES {
                    block.shrink_to_fit();
                }
            }
            _ => self.blocks.push_back(text.clone()),
        }
        self.end += text.len();
        self.progress.send_modify(|progress| progress.bytes = self.end);
        text.len()
    }

    /// Returns how many bytes that frees.
    fn drop_block(&mut self) -> usize {
        let freed = self.blocks.pop_front().map_or(0, |block| block.len());
        self.start += freed;
        freed
    }

    /// At least `bytes` of the text, if it has so many, from the first character kept at or after `offset`.
    /// Also returns where that is.
    fn text_from(&self, offset: usize, bytes: usize) -> (usize, String) {
        let mut text = String::new();
        let mut position = self.start;
        for block in &self.blocks {
            if text.len() >= bytes {
                break;
            }
            let skipped = offset.saturating_sub(position).min(block.len());
            text += &block[block.ceil_char_boundary(skipped)..];
            position += block.len();
        }
        (position - text.len(), text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_whole(outputs: &Outputs, id: &str) -> String {
        let mut whole = String::new();
        loop {
            let part = outputs.read(id, whole.len(), 10_000).unwrap();
            assert_eq!(part.start, whole.len());
            if part.text.is_empty() {
                return whole;
            }
            whole += &part.text;
        }
    }

    #[test]
    fn a_character_that_comes_in_two_pieces_is_read_whole() {
        let outputs = Outputs::default();
        let text = "aé😀\n".repeat(20_000);
        let writing = outputs.open();
        text.as_bytes().chunks(7).for_each(writing.sink());
        assert_eq!(read_whole(&outputs, &writing.name()), text);
    }

    #[test]
    fn a_long_output_keeps_its_end() {
        let outputs = Outputs::default();
        let id = outputs.keep(&("x".repeat(MAX_BYTES + BLOCK_BYTES) + "end"));
        assert!(outputs.read(&id, 0, 10).unwrap().start > BLOCK_BYTES);
        assert_eq!(outputs.read(&id, MAX_BYTES + BLOCK_BYTES, 10).unwrap().text, "end");
    }

    #[test]
    fn the_oldest_output_makes_room_for_the_newest() {
        let outputs = Outputs::default();
        let text = "x".repeat(MAX_BYTES);
        let ids: Vec<_> = (0..4).map(|_| outputs.keep(&text)).collect();
        assert!(outputs.state().kept_bytes <= MAX_TOTAL_BYTES);
        assert!(outputs.read(&ids[0], 0, 10).unwrap().start > 0);
        assert_eq!(outputs.read(&ids[3], 0, 10).unwrap().start, 0);
    }

    #[test]
    fn a_running_job_outlasts_the_outputs_that_are_forgotten() {
        let outputs = Outputs::default();
        let (_writing, job) = outputs.open_job(CancellationToken::new()).unwrap();
        let ids: Vec<_> = (0..MAX_OUTPUTS).map(|_| outputs.keep("x")).collect();
        assert!(outputs.read(&job, 0, 10).is_ok());
        assert!(outputs.read(&ids[0], 0, 10).is_err());
        assert_eq!(outputs.state().all.len(), MAX_OUTPUTS);
    }

    #[test]
    fn a_job_past_the_bound_is_refused_until_one_ends() {
        let outputs = Outputs::default();
        let open = || outputs.open_job(CancellationToken::new());
        let jobs: Vec<_> = (0..MAX_RUNNING_JOBS).map(|_| open().unwrap()).collect();
        assert!(open().is_err_and(|why| why.contains("stop_job")));
        jobs[0].0.end("exit status 0");
        assert!(open().is_ok());
    }
}
