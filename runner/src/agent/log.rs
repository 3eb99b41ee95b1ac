//! The agent's output: into `agent.log` as it is, and to the operator as harmless text.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use jern_evidence::{Folder, RedactedStream};
use jern_sandbox::{Command, Exit, Sandbox};
use tokio::io::AsyncReadExt;

use crate::fault::Fault;
use crate::presets::Definition;
use crate::record::{Recorder, redactor};

const MAX_BYTES: usize = 64 << 20;
/// On a small disk, the log takes at most one part in this many of what is free.
const PART_OF_THE_DISK: u64 = 4;
/// A longer line is no event that the operator needs.
const LONGEST_EVENT: usize = 256 << 10;
const CHUNK_BYTES: usize = 32 << 10;

pub(crate) struct AgentLog {
    pub(super) recorder: Arc<Recorder>,
    file: File,
    limit: usize,
    room: usize,
    stream: RedactedStream,
    decoder: encoding_rs::Decoder,
    /// Where the agent writes, kept to read what is left there once it has been sealed.
    pub(super) source: Option<OwnedFd>,
    /// Whether the operator lent the agent their terminal, and so gets its escape codes too.
    pub(super) is_raw: bool,
    /// The preset whose events the operator is shown as words.
    pub(super) speaker: Option<&'static dyn Definition>,
    /// The start of such an event.
    open_line: String,
}

impl AgentLog {
    pub(crate) fn create(recorder: Arc<Recorder>) -> Result<Self, Fault> {
        let file = recorder.folder.create(Folder::AGENT_LOG)?;
        let stream = RedactedStream::new(redactor().clone());
        let decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
        let share = jern_worktree::free_bytes(recorder.folder.path()) / PART_OF_THE_DISK;
        let limit = share.clamp(1, MAX_BYTES as u64) as usize;
        Ok(Self {
            recorder,
            file,
            limit,
            room: limit,
            stream,
            decoder,
            source: None,
            is_raw: false,
            speaker: None,
            open_line: String::new(),
        })
    }

    /// Runs the agent with its output coming here.
    pub(super) async fn run(&mut self, sandbox: &Sandbox, command: Command) -> io::Result<Exit> {
        let (mut pipe, writer) = sandbox.pipe()?;
        self.source = Some(rustix::io::fcntl_dupfd_cloexec(&pipe, 0)?);
        let mut process = sandbox.spawn(command.output(writer)).await?;
        let copy = async {
            let mut chunk = vec![0; CHUNK_BYTES];
            while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
                self.take(&chunk[..length]).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            exit = process.wait() => exit,
            never = copy => never,
        }
    }

    /// Logs a piece of output, and shows it.
    pub(super) async fn take(&mut self, bytes: &[u8]) {
        let bytes = self.write(bytes);
        self.relay(bytes).await;
    }

    /// Only logs it. Returns what was logged.
    pub(super) fn write(&mut self, bytes: &[u8]) -> Vec<u8> {
        let bytes = self.stream.push(bytes);
        self.store(bytes)
    }

    /// Only shows it.
    pub(super) async fn show(&mut self, bytes: &[u8]) {
        self.relay(redactor().bytes(bytes).into_owned()).await;
    }

    /// Call once the sandbox is sealed, when no writer is left.
    pub(crate) async fn finish(&mut self) {
        let mut rest = Vec::new();
        let mut chunk = vec![0; CHUNK_BYTES];
        let source = self.source.take();
        while let Some(Ok(length @ 1..)) = source.as_ref().map(|source| rustix::io::read(source, &mut chunk))
        {
            rest.extend(self.write(&chunk[..length]));
        }
        let held = self.stream.finish();
        rest.extend(self.store(held));
        let _ = tokio::time::timeout(std::time::Duration::from_secs(1), self.relay(rest)).await;
    }

    fn store(&mut self, mut bytes: Vec<u8>) -> Vec<u8> {
        let was_open = self.room > 0;
        bytes.truncate(self.room);
        self.room -= bytes.len();
        if was_open && self.room == 0 {
            let limit = match self.limit {
                MAX_BYTES => format!("{} MiB", MAX_BYTES >> 20),
                _ => "its share of the disk".to_owned(),
            };
            bytes.extend(
                format!("\n[cut: the agent's output passed {limit}, and the rest is dropped]\n").bytes(),
            );
        }
        if let Err(cause) = self.file.write_all(&bytes) {
            self.recorder.console.warn(&format!("agent.log cannot be written: {cause}"));
            self.room = 0;
        }
        bytes
    }

    /// What `speaker` says in the lines that `text` completes. A line that is no event stands as it is.
    fn words_in(&mut self, text: &str, speaker: &dyn Definition) -> String {
        let mut words = String::new();
        for piece in text.split_inclusive('\n') {
            if self.open_line.len() <= LONGEST_EVENT {
                self.open_line += piece;
            }
            if !piece.ends_with('\n') {
                continue;
            }
            let line = std::mem::take(&mut self.open_line);
            match serde_json::from_str(&line).map(|event| speaker.says(&event)) {
                // Its escapes may have hidden a secret.
                Ok(Some(said)) if !said.trim().is_empty() => {
                    words += &format!("{}\n", redactor().text(said.trim()))
                }
                Err(_) if line.len() <= LONGEST_EVENT => words += &line,
                _ => {}
            }
        }
        words
    }

    /// How many bytes have been logged.
    pub(crate) fn length(&self) -> u64 {
        (self.limit - self.room) as u64
    }

    async fn relay(&mut self, bytes: Vec<u8>) {
        if bytes.is_empty() {
            return;
        }
        if self.is_raw {
            return self.recorder.console.relay(bytes).await;
        }
        let mut text = String::with_capacity(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0));
        let _ = self.decoder.decode_to_string(&bytes, &mut text, false);
        if let Some(speaker) = self.speaker {
            text = self.words_in(&text, speaker);
        }
        let harmless = text
            .chars()
            .filter(|c| *c != '\r')
            .map(|c| if c.is_control() && !matches!(c, '\n' | '\t') { '�' } else { c });
        self.recorder.console.relay(harmless.collect::<String>().into_bytes()).await;
    }
}
