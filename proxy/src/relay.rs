//! Moving a tunnel's bytes, within the kernel. A direction borrows a pipe only while it has bytes in
//! flight, so an idle tunnel costs no buffer.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with};
use tokio::io::Interest;
use tokio::net::TcpStream;

use crate::meter::Meter;
use crate::socket::end_output;

const PIPE_BYTES: usize = 256 << 10;
const MAX_SPARE_PIPES: usize = 8;

/// Empty pipes, each as its read and its write end.
static SPARE_PIPES: Mutex<Vec<(OwnedFd, OwnedFd)>> = Mutex::new(Vec::new());

/// Relays until both sides have finished, or either fails. One side's end of input is passed on,
/// and the other direction goes on. There is no idle limit.
pub(crate) async fn relay(inside: &TcpStream, outside: &TcpStream, meter: &Meter) -> io::Result<()> {
    let upload = async {
        pump(inside, outside, u64::MAX, |bytes| meter.will_send(bytes)).await.map(|()| end_output(outside))
    };
    let download = async { download(outside, inside, u64::MAX, meter).await.map(|()| end_output(inside)) };
    tokio::try_join!(upload, download).map(drop)
}

/// Relays `most` bytes, or fewer if `outside` finishes, and leaves `inside` open.
pub(crate) async fn download(
    outside: &TcpStream,
    inside: &TcpStream,
    most: u64,
    meter: &Meter,
) -> io::Result<()> {
    let count = |bytes| {
        meter.did_receive(bytes);
        Ok(())
    };
    pump(outside, inside, most, count).await
}

async fn pump(
    from: &TcpStream,
    to: &TcpStream,
    mut most: u64,
    count: impl Fn(usize) -> io::Result<()>,
) -> io::Result<()> {
    while most > 0 {
        from.readable().await?;
        let (drain, fill) = borrow_pipe()?;
        match from.try_io(Interest::READABLE, || splice(from, &fill, most.min(PIPE_BYTES as u64) as usize)) {
            Ok(0) => most = 0,
            Ok(mut in_flight) => {
                count(in_flight)?;
                most -= in_flight as u64;
                while in_flight > 0 {
                    in_flight -= to.async_io(Interest::WRITABLE, || splice(&drain, to, in_flight)).await?;
                }
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        give_back((drain, fill));
    }
    Ok(())
}

fn splice(from: impl AsFd, to: impl AsFd, bytes: usize) -> io::Result<usize> {
    Ok(rustix::pipe::splice(from, None, to, None, bytes, SpliceFlags::NONBLOCK | SpliceFlags::MOVE)?)
}

fn borrow_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    if let Some(pipe) = SPARE_PIPES.lock().ok().and_then(|mut spare| spare.pop()) {
        return Ok(pipe);
    }
    let pipe = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    // Past the user's quota it stays small, and is only slower.
    let _ = fcntl_setpipe_size(&pipe.0, PIPE_BYTES);
    Ok(pipe)
}

fn give_back(pipe: (OwnedFd, OwnedFd)) {
    if let Some(mut spare) = SPARE_PIPES.lock().ok().filter(|spare| spare.len() < MAX_SPARE_PIPES) {
        spare.push(pipe);
    }
}
