//! The evidence as it travels: five parcels, two of them archives, each of which can be encrypted with age.

use std::io::{self, Read, Write};

use crate::Folder;

const MAX_MEMBERS: usize = 1000;
const MAX_UNPACKED_BYTES: u64 = 8 << 30;
/// The tar reader holds a long name in memory, and none of ours is long.
const MAX_NAME_BYTES: u64 = 4096;

/// One piece of the evidence, as it is sent and stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parcel {
    /// The trace.
    Trace,
    /// The receipt.
    Receipt,
    /// The receipt's signature.
    Envelope,
    /// The patches.
    Changes,
    /// The browser log and the screenshots.
    Browser,
}

impl Parcel {
    /// In the order of sending: what matters least goes last.
    pub const ALL: [Self; 5] = [Self::Trace, Self::Receipt, Self::Changes, Self::Envelope, Self::Browser];

    /// Its file name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Trace => Folder::TRACE,
            Self::Receipt => Folder::RECEIPT,
            Self::Envelope => Folder::ENVELOPE,
            Self::Changes => "changes.tar.zst",
            Self::Browser => "browser.tar.zst",
        }
    }

    /// Whether evidence verifies without it.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::Envelope | Self::Browser)
    }

    /// The folder's files that go in it.
    pub fn contents(self, folder: &Folder) -> Vec<String> {
        let names = match self {
            Self::Changes => Folder::patches().collect(),
            Self::Browser => [vec![Folder::BROWSER_LOG.to_owned()], folder.screenshots()].concat(),
            _ => vec![self.name().to_owned()],
        };
        names.into_iter().filter(|name| folder.file(name).exists()).collect()
    }

    fn is_archive(self) -> bool {
        matches!(self, Self::Changes | Self::Browser)
    }

    fn may_hold(self, name: &str) -> bool {
        let is_screenshot = |file: &str| {
            file.strip_prefix('/').is_some_and(|file| file.ends_with(".jpg") && !file.contains(['/', '\0']))
        };
        match self {
            Self::Changes => Folder::patches().any(|patch| patch == name),
            _ => {
                name == Folder::BROWSER_LOG
                    || name.strip_prefix(Folder::SCREENSHOTS).is_some_and(is_screenshot)
            }
        }
    }

    /// Writes it: the file itself, or a tar archive under zstd.
    pub fn pack(self, folder: &Folder, mut to: impl Write) -> io::Result<()> {
        if !self.is_archive() {
            return io::copy(&mut folder.open_file(self.name()).map_err(io::Error::other)?, &mut to)
                .map(drop);
        }
        let mut archive = tar::Builder::new(zstd::Encoder::new(to, 3)?);
        archive.mode(tar::HeaderMode::Deterministic);
        for name in self.contents(folder) {
            archive.append_file(&name, &mut folder.open_file(&name).map_err(io::Error::other)?)?;
        }
        archive.into_inner()?.finish().map(drop)
    }

    /// Writes only files that this parcel may hold, and replaces none.
    pub fn unpack(self, from: impl Read, folder: &Folder) -> io::Result<()> {
        let write = |name: &str, content: &mut dyn Read| {
            io::copy(content, &mut folder.create(name).map_err(io::Error::other)?).map(drop)
        };
        if !self.is_archive() {
            return write(self.name(), &mut from.take(MAX_UNPACKED_BYTES));
        }
        let mut archive = tar::Archive::new(zstd::Decoder::new(from)?.take(MAX_UNPACKED_BYTES));
        let mut long_name = None;
        for (index, member) in archive.entries()?.raw(true).enumerate() {
            let mut member = member?;
            let kind = member.header().entry_type();
            if kind.is_gnu_longname() && index < MAX_MEMBERS {
                long_name =
                    Some(io::read_to_string(member.take(MAX_NAME_BYTES))?.trim_end_matches('\0').to_owned());
                continue;
            }
            let name = long_name
                .take()
                .unwrap_or_else(|| String::from_utf8_lossy(&member.path_bytes()).into_owned());
            if index >= MAX_MEMBERS || !kind.is_file() || !self.may_hold(&name) {
                return Err(io::Error::other(format!(
                    "{} holds {name:?}, which is no file of an attempt's",
                    self.name()
                )));
            }
            write(&name, &mut member)?;
        }
        Ok(())
    }
}

/// A key that a key management service made, as an age identity of either kind.
pub struct DataKey {
    classic: age::x25519::Identity,
    post_quantum: age::pq::Identity,
}

impl DataKey {
    /// The identities whose secret is `bytes`.
    pub fn new(bytes: &[u8; 32]) -> Option<Self> {
        let text = |kind| bech32::encode_upper::<bech32::Bech32>(bech32::Hrp::parse(kind).ok()?, bytes).ok();
        Some(Self {
            classic: text("AGE-SECRET-KEY-")?.parse().ok()?,
            post_quantum: text("AGE-SECRET-KEY-PQ-")?.parse().ok()?,
        })
    }
}

impl FromIterator<DataKey> for Identities {
    fn from_iter<Keys: IntoIterator<Item = DataKey>>(keys: Keys) -> Self {
        let mut identities = Self(Vec::new());
        for key in keys {
            identities.0.push(Box::new(key.classic));
            identities.0.push(Box::new(key.post_quantum));
        }
        identities
    }
}

/// Those who can read what is stored.
pub struct Recipients(Vec<Box<dyn age::Recipient + Send + Sync>>);

impl Recipients {
    /// Reads age public keys. There must be at least one.
    pub fn parse(keys: &[String]) -> Result<Self, String> {
        // The key is not quoted, in case it is the secret half.
        let parse = |(index, key): (usize, &String)| {
            recipient(key)
                .ok_or_else(|| format!("recipient {} is not an age public key (age1...)", index + 1))
        };
        let recipients: Vec<_> = keys.iter().enumerate().map(parse).collect::<Result<_, _>>()?;
        if recipients.is_empty() {
            Err("a store needs recipients, to whom its evidence is encrypted".to_owned())
        } else {
            Ok(Self(recipients))
        }
    }

    /// The holder of `key`, and those of `keys`, which may be none.
    pub fn with_data_key(key: &DataKey, keys: &[String]) -> Result<Self, String> {
        let mut recipients = if keys.is_empty() { Vec::new() } else { Self::parse(keys)?.0 };
        // age does not mix the two kinds in one file.
        if keys.iter().any(|key| key.parse::<age::pq::Recipient>().is_ok()) {
            recipients.push(Box::new(key.post_quantum.to_public()));
        } else {
            recipients.push(Box::new(key.classic.to_public()));
        }
        Ok(Self(recipients))
    }

    /// Encrypts what `write` writes, into `to`.
    pub fn encrypt(
        &self,
        to: impl Write,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let encryptor = age::Encryptor::with_recipients(self.0.iter().map(|recipient| &**recipient as _))
            .map_err(io::Error::other)?;
        let mut encrypted = encryptor.wrap_output(to)?;
        write(&mut encrypted)?;
        encrypted.finish().map(drop)
    }
}

#[expect(
    deprecated,
    reason = "X25519 keys are what `age-keygen` makes unless it is asked for a post-quantum one"
)]
fn recipient(key: &str) -> Option<Box<dyn age::Recipient + Send + Sync>> {
    let classic = key.parse::<age::x25519::Recipient>().ok().map(|key| Box::new(key) as _);
    classic.or_else(|| key.parse::<age::pq::Recipient>().ok().map(|key| Box::new(key) as _))
}

/// The keys of an age identity file.
pub struct Identities(Vec<Box<dyn age::Identity + Send + Sync>>);

impl Identities {
    /// Reads the text of an identity file.
    pub fn parse(file: &str) -> Result<Self, &'static str> {
        let identities: Vec<_> = age::IdentityFile::from_buffer(file.as_bytes())
            .ok()
            .and_then(|file| file.into_identities().ok())
            .unwrap_or_default();
        if identities.is_empty() {
            Err("it holds no age identity (AGE-SECRET-KEY-1...)")
        } else {
            Ok(Self(identities))
        }
    }

    /// Decrypts `from` as it is read. Fails if it was encrypted to none of these keys.
    pub fn decrypt<R: Read>(&self, from: R) -> io::Result<impl Read + use<R>> {
        age::Decryptor::new(from)
            .and_then(|encrypted| encrypted.decrypt(self.0.iter().map(|identity| &**identity as _)))
            .map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_data_key_stands_beside_a_recipient_of_either_kind() {
        let key = |byte| DataKey::new(&[byte; 32]).unwrap();
        for other in [key(2).classic.to_public().to_string(), key(2).post_quantum.to_public().to_string()] {
            let mut encrypted = Vec::new();
            let recipients = Recipients::with_data_key(&key(1), &[other]).unwrap();
            recipients.encrypt(&mut encrypted, |to| to.write_all(b"plain")).unwrap();
            let opens = |byte| Identities::from_iter([key(byte)]).decrypt(&encrypted[..]).is_ok();
            assert_eq!([1, 2, 3].map(opens), [true, true, false]);
        }
    }
}
