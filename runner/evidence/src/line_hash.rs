//! The SHA-256 of a line of the trace. Only the next line needs it, so a long line is hashed on another
//! thread, and whoever wrote it need not wait.

use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use aws_lc_rs::digest::{Context, SHA256};

const PIECE_BYTES: usize = 64 << 10;
/// So many pieces may wait to be hashed.
const MAX_WAITING: usize = 32;

/// A hash that is being given its bytes.
pub(crate) enum Hasher {
    Here(Box<Context>),
    Apart(SyncSender<Vec<u8>>, JoinHandle<String>),
}

/// A hash that has all its bytes.
pub(crate) enum LineHash {
    Known(String),
    Coming(JoinHandle<String>),
    Lost,
}

impl Hasher {
    pub(crate) fn new() -> Self {
        Self::Here(Context::new(&SHA256).into())
    }

    /// Goes on in a thread of its own, if one can be had.
    pub(crate) fn move_apart(&mut self) {
        let Self::Here(context) = self else { return };
        let mut context = Context::clone(context);
        let (sender, pieces) = sync_channel::<Vec<u8>>(MAX_WAITING);
        let hash = move || {
            for piece in pieces {
                context.update(&piece);
            }
            hex::encode(context.finish())
        };
        if let Ok(thread) = thread::Builder::new().spawn(hash) {
            *self = Self::Apart(sender, thread);
        }
    }

    pub(crate) fn update(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Here(context) => context.update(bytes),
            Self::Apart(sender, _) => {
                for piece in bytes.chunks(PIECE_BYTES) {
                    sender.send(piece.to_vec()).map_err(|_| lost())?;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> LineHash {
        match self {
            Self::Here(context) => LineHash::Known(hex::encode(context.finish())),
            Self::Apart(_, thread) => LineHash::Coming(thread),
        }
    }
}

impl LineHash {
    /// Waits for it, if need be.
    pub(crate) fn get(&mut self) -> io::Result<String> {
        let hash = match std::mem::replace(self, Self::Lost) {
            Self::Known(hash) => hash,
            Self::Coming(thread) => thread.join().map_err(|_| lost())?,
            Self::Lost => return Err(lost()),
        };
        *self = Self::Known(hash.clone());
        Ok(hash)
    }
}

fn lost() -> io::Error {
    io::Error::other("a line could not be hashed")
}
