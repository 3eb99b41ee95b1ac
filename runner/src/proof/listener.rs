//! Taking in what the test runners of one run report.
//!
//! Each writes to a FIFO and not to a file, so that a command which starts a runner twice loses neither report.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustix::fs::{CWD, Mode};
use tokio::net::unix::pipe;
use tokio_util::task::AbortOnDropHandle;

use super::results::{Reading, Results};
use super::runners::{self, Runner, Source};
use crate::support::lock;

/// Of the command's output, and of all the reports together.
const MAX_BYTES: usize = 32 << 20;
const CHUNK_BYTES: usize = 64 << 10;
/// A pipe holds 1 MiB at most.
const LAST_READS: usize = 16;

/// The FIFOs of one run, and what has come so far.
pub(crate) struct Listener {
    channels: Vec<Channel>,
    heard: Arc<Mutex<Heard>>,
}

struct Channel {
    runner: &'static str,
    pipe: Arc<pipe::Receiver>,
    _reader: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Heard {
    output: Vec<u8>,
    is_output_cut: bool,
    reports: std::collections::BTreeMap<&'static str, Vec<u8>>,
    are_reports_cut: bool,
}

impl Listener {
    /// Call once the [`hook_files`](super::hook_files) are in `home`, and before any sandbox has it.
    pub(crate) fn open(home: &Path) -> io::Result<Self> {
        let heard = Arc::<Mutex<Heard>>::default();
        let mut channels = Vec::new();
        for Runner { name: runner, source, .. } in runners::ALL {
            let Source::Channel(file) = source else { continue };
            let path = home.join(runners::FOLDER).join(file);
            rustix::fs::mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR)?;
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o622))?;
            // Held for writing too, so that it does not end with its first writer.
            let pipe = Arc::new(pipe::OpenOptions::new().read_write(true).open_receiver(&path)?);
            let reader = tokio::spawn(keep_reading(runner, pipe.clone(), heard.clone()));
            channels.push(Channel { runner, pipe, _reader: AbortOnDropHandle::new(reader) });
        }
        Ok(Self { channels, heard })
    }

    /// Takes the command's own output.
    pub(crate) fn tap(&self) -> jern_mcp::Sink {
        let heard = self.heard.clone();
        Box::new(move |bytes| {
            let mut heard = lock(&heard);
            heard.is_output_cut |= heard.output.len() + bytes.len() > MAX_BYTES;
            if !heard.is_output_cut {
                heard.output.extend(bytes);
            }
        })
    }

    /// Call once the sandbox is sealed.
    pub(crate) fn finish(self) -> Results {
        let mut heard = lock(&self.heard);
        for Channel { runner, pipe, .. } in &self.channels {
            for _ in 0..LAST_READS {
                if heard.read(runner, |buffer| Ok(rustix::io::read(&**pipe, buffer)?)).is_err() {
                    break;
                }
            }
        }
        let output = anstream::adapter::strip_str(&String::from_utf8_lossy(&heard.output)).to_string();
        let mut reading = Reading::default();
        for Runner { name, source, read, .. } in runners::ALL {
            let text = match source {
                Source::Channel(_) => {
                    String::from_utf8_lossy(heard.reports.get(name).map_or(&[], Vec::as_slice))
                }
                Source::Output => output.as_str().into(),
            };
            reading.of_runner(name, |reading| read(&text, reading));
        }
        let mut results = reading.finish();
        let is_from_output = |runner: &Runner| {
            matches!(runner.source, Source::Output) && results.runners.contains(runner.name)
        };
        results.is_partial |=
            heard.are_reports_cut || heard.is_output_cut && runners::ALL.iter().any(is_from_output);
        results
    }
}

async fn keep_reading(runner: &'static str, pipe: Arc<pipe::Receiver>, heard: Arc<Mutex<Heard>>) {
    while pipe.readable().await.is_ok() {
        let read = lock(&heard).read(runner, |buffer| pipe.try_read(buffer));
        if read.is_err_and(|cause| cause.kind() != io::ErrorKind::WouldBlock) {
            return;
        }
        tokio::task::coop::consume_budget().await;
    }
}

impl Heard {
    fn read(
        &mut self,
        runner: &'static str,
        read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<()> {
        let mut buffer = vec![0; CHUNK_BYTES];
        let length = read(&mut buffer)?;
        self.are_reports_cut |= self.reports.values().map(Vec::len).sum::<usize>() + length > MAX_BYTES;
        if !self.are_reports_cut {
            self.reports.entry(runner).or_default().extend(&buffer[..length]);
        }
        Ok(())
    }
}
