//! Unpacking a compressed body, within the bound that a plain one has.

use std::io::Read;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use hyper::header::{CONTENT_ENCODING, HeaderMap};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Identity,
    Gzip,
    Deflate,
    Zstd,
}

impl Encoding {
    /// Reads `Content-Encoding`, and removes it: what is passed on is unpacked.
    pub(crate) fn take_from(headers: &mut HeaderMap) -> Result<Self, String> {
        let values = headers.get_all(CONTENT_ENCODING).iter();
        let names: Vec<_> =
            values.map(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase()).collect();
        headers.remove(CONTENT_ENCODING);
        match names.join(", ").trim() {
            "" | "identity" => Ok(Self::Identity),
            "gzip" | "x-gzip" => Ok(Self::Gzip),
            "deflate" => Ok(Self::Deflate),
            "zstd" => Ok(Self::Zstd),
            other => Err(format!("its Content-Encoding is {other:.100}, and not gzip, deflate or zstd")),
        }
    }

    pub(crate) fn unpack(self, packed: Vec<u8>, most: usize) -> Result<Vec<u8>, UnpackError> {
        // Room that is never written to takes no memory.
        let room = || Vec::with_capacity(most + 1);
        let read_all = |decoder: &mut dyn Read| {
            let mut bytes = room();
            decoder.take(most as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
        };
        let unpacked = match self {
            Self::Identity => return Ok(packed),
            Self::Gzip => read_all(&mut MultiGzDecoder::new(&packed[..])),
            Self::Deflate => read_all(&mut ZlibDecoder::new(&packed[..])),
            // In one step, it needs no window, whose size the sender would choose.
            Self::Zstd => {
                let mut bytes = room();
                let decoder = zstd::bulk::Decompressor::new();
                decoder
                    .and_then(|mut decoder| decoder.decompress_to_buffer(&packed, &mut bytes))
                    .map(|_| bytes)
            }
        };
        match unpacked {
            Ok(bytes) if bytes.len() <= most => Ok(bytes),
            Err(why) if !why.to_string().contains("buffer is too small") => Err(UnpackError::Damaged(why)),
            _ => Err(UnpackError::TooLong(most)),
        }
    }
}

/// Why a body was not unpacked.
#[derive(Debug, thiserror::Error)]
pub(crate) enum UnpackError {
    #[error("unpacked, it is longer than {} MiB", .0 >> 20)]
    TooLong(usize),
    #[error("it cannot be unpacked: {0}")]
    Damaged(std::io::Error),
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::read::{GzEncoder, ZlibEncoder};

    use super::*;

    #[test]
    fn each_encoding_is_unpacked_up_to_the_bound_and_no_further() {
        let plain = vec![b'a'; 5000];
        let all = |mut encoder: Box<dyn Read>| {
            let mut packed = Vec::new();
            encoder.read_to_end(&mut packed).unwrap();
            packed
        };
        let source = || std::io::Cursor::new(plain.clone());
        let cases = [
            (Encoding::Gzip, all(Box::new(GzEncoder::new(source(), Compression::fast())))),
            (Encoding::Deflate, all(Box::new(ZlibEncoder::new(source(), Compression::fast())))),
            (Encoding::Zstd, zstd::encode_all(source(), 1).unwrap()),
        ];
        for (encoding, packed) in cases {
            assert_eq!(encoding.unpack(packed.clone(), 5000).unwrap(), plain);
            for most in [4999, 100] {
                assert!(
                    matches!(encoding.unpack(packed.clone(), most), Err(UnpackError::TooLong(_))),
                    "{encoding:?}"
                );
            }
            assert!(matches!(encoding.unpack(b"plain text".to_vec(), 5000), Err(UnpackError::Damaged(_))));
        }
    }
}
