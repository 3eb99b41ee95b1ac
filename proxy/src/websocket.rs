//! Carrying a WebSocket whose origin has been given a credential. What it sends is masked message by message.

use std::io;

use bytes::Bytes;
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter,
};

use crate::mask::Mask;

const FINAL: u8 = 0x80;
const EXTENSION_BITS: u8 = 0x70;
const CONTROL: u8 = 0x08;
const CONTINUATION: u8 = 0;
const LONGEST_CONTROL: u64 = 125;

pub(crate) async fn carry(
    client: impl AsyncRead + AsyncWrite,
    origin: impl AsyncRead + AsyncWrite,
    mask: Mask,
) -> io::Result<()> {
    let (mut from_client, to_client) = tokio::io::split(client);
    let (from_origin, mut to_origin) = tokio::io::split(origin);
    let upload = async {
        tokio::io::copy(&mut from_client, &mut to_origin).await?;
        to_origin.shutdown().await
    };
    tokio::try_join!(upload, mask_frames(BufReader::new(from_origin), BufWriter::new(to_client), mask))
        .map(drop)
}

pub(crate) async fn mask_frames(
    mut from: impl AsyncBufRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut mask: Mask,
) -> io::Result<()> {
    while !from.fill_buf().await?.is_empty() {
        let (mut kind, mut left) = read_head(&mut from).await?;
        if kind & CONTROL != 0 {
            let mut payload = vec![0; left as usize];
            from.read_exact(&mut payload).await?;
            write_head(&mut to, kind, left).await?;
            to.write_all(&mask.whole(&payload).unwrap_or(payload)).await?;
        } else if kind & FINAL != 0 {
            write_head(&mut to, kind, left.saturating_add(mask.held_bytes() as u64)).await?;
            while left > 0 {
                to.write_all(&mask.push(read_piece(&mut from, &mut left).await?, false)).await?;
            }
            to.write_all(&mask.push(Bytes::new(), true)).await?;
        } else {
            // What is held back goes with the next fragment, so each piece becomes a fragment of its own.
            loop {
                let ready = mask.push(read_piece(&mut from, &mut left).await?, false);
                write_head(&mut to, kind, ready.len() as u64).await?;
                to.write_all(&ready).await?;
                kind = CONTINUATION;
                if left == 0 {
                    break;
                }
            }
        }
        to.flush().await?;
    }
    to.shutdown().await
}

/// A frame's first byte, and the length of its payload.
async fn read_head(from: &mut (impl AsyncRead + Unpin)) -> io::Result<(u8, u64)> {
    let unreadable = || io::Error::other("a WebSocket frame is scrambled, compressed or malformed");
    let kind = from.read_u8().await?;
    let length = match from.read_u8().await? {
        short @ ..126 => short.into(),
        126 => from.read_u16().await?.into(),
        127 => from.read_u64().await?,
        128.. => return Err(unreadable()),
    };
    if kind & EXTENSION_BITS != 0 || kind & CONTROL != 0 && length > LONGEST_CONTROL {
        return Err(unreadable());
    }
    Ok((kind, length))
}

async fn write_head(to: &mut (impl AsyncWrite + Unpin), kind: u8, length: u64) -> io::Result<()> {
    let head = match u16::try_from(length) {
        Ok(short @ ..126) => vec![kind, short as u8],
        Ok(medium) => [&[kind, 126][..], &medium.to_be_bytes()].concat(),
        Err(_) => [&[kind, 127][..], &length.to_be_bytes()].concat(),
    };
    to.write_all(&head).await
}

/// Reads some of the `left` bytes of a payload.
async fn read_piece(from: &mut (impl AsyncBufRead + Unpin), left: &mut u64) -> io::Result<Bytes> {
    if *left == 0 {
        return Ok(Bytes::new());
    }
    let at_hand = from.fill_buf().await?;
    let piece = Bytes::copy_from_slice(&at_hand[..(at_hand.len() as u64).min(*left) as usize]);
    if piece.is_empty() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    from.consume(piece.len());
    *left -= piece.len() as u64;
    Ok(piece)
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn masked(frames: &[u8]) -> io::Result<Vec<u8>> {
        let mut sent = Vec::new();
        mask_frames(frames, &mut sent, Mask::new(["canary-1".to_owned()])).await.map(|()| sent)
    }

    #[tokio::test]
    async fn a_secret_is_masked_across_fragments_and_in_a_ping() {
        let sent = masked(b"\x01\x05a can\x89\x08canary-1\x80\x06ary-1.").await.unwrap();
        assert_eq!(sent, b"\x01\x02a \x89\x08********\x80\x09********.");
    }

    #[tokio::test]
    async fn the_end_of_a_message_is_never_held_back() {
        assert_eq!(masked(b"\x81\x03can").await.unwrap(), b"\x81\x03can");
    }

    #[tokio::test]
    async fn a_compressed_frame_ends_the_connection() {
        assert!(masked(b"\xc1\x03can").await.is_err());
    }
}
