//! The attempt's certificate authority, and making the programs in its sandboxes trust it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jern_proxy::Authority;
use jern_sandbox::View;
use pem::{EncodeConfig, LineEnding, Pem};

use crate::fault::Fault;
use crate::support::read_at_most;
use crate::variables::{CA_SETTINGS, Variables};

/// Within a sandbox. The paths are the same in every attempt, since setup may write them into what is cached.
const BUNDLE: &str = "/sandbox/etc/ca-bundle.pem";
const JAVA_STORE: &str = "/sandbox/etc/ca-bundle.jks";
/// Where distributions keep their roots. Each is replaced, for programs that are started with no variables.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const SYSTEM_JAVA_STORES: [&str; 2] = ["/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"];
/// Beside those that an operator may have set.
const MORE_SETTINGS: [&str; 2] = ["DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"];
const MAX_BUNDLE_BYTES: u64 = 8 << 20;
const CERTIFICATE: &str = "CERTIFICATE";

pub(crate) struct Trust {
    pub(super) authority: Arc<Authority>,
}

impl Trust {
    /// Makes an authority, and adds it to the roots that `view` and `variables` give. Their files go in `folder`.
    pub(crate) fn establish(
        folder: &Path,
        view: &mut View,
        variables: &mut Variables,
    ) -> Result<Self, Fault> {
        let authority =
            Authority::new().map_err(|cause| Fault::broken(cause).about("no authority could be made"))?;
        let mut roots = machines_roots(variables);
        roots.push(Pem::new(CERTIFICATE, authority.certificate()));
        let bundle = pem::encode_many_config(&roots, EncodeConfig::new().set_line_ending(LineEnding::LF));

        let files = [
            (BUNDLE, bundle.into_bytes(), &SYSTEM_BUNDLES[..]),
            (JAVA_STORE, java_store(&roots), &SYSTEM_JAVA_STORES),
        ];
        for (inside, content, replaced) in files {
            let file = folder.join(Path::new(inside).file_name().unwrap_or_default());
            fs::write(&file, content)?;
            fs::set_permissions(&file, Permissions::from_mode(0o644))?;
            view.provide(inside, &file);
            for path in replaced.iter().filter_map(|path| Path::new(path).canonicalize().ok()) {
                view.provide(path, &file);
            }
        }
        for name in CA_SETTINGS.iter().chain(&MORE_SETTINGS).filter(|name| **name != "SSL_CERT_DIR") {
            variables.insert((*name).to_owned(), BUNDLE.to_owned());
        }
        variables.insert("JAVA_TOOL_OPTIONS".to_owned(), format!("-Djavax.net.ssl.trustStore={JAVA_STORE}"));
        Ok(Self { authority: authority.into() })
    }

    /// Chromium reads no bundle, and is told the one key that the authority signs.
    pub(crate) fn chromium_flag(&self) -> String {
        let key = digest(&SHA256, &self.authority.server_public_key());
        format!("--ignore-certificate-errors-spki-list={}", STANDARD.encode(key))
    }
}

/// The system's roots, and those that the operator's variables name.
fn machines_roots(variables: &Variables) -> Vec<Pem> {
    let named = CA_SETTINGS.iter().filter_map(|name| variables.get(*name)).map(String::as_str);
    let mut files: Vec<PathBuf> = SYSTEM_BUNDLES
        .into_iter()
        .chain(named)
        .filter_map(|file| Path::new(file).canonicalize().ok())
        .collect();
    files.sort();
    files.dedup();
    let mut roots = Vec::new();
    for bytes in files.iter().filter_map(|file| read_at_most(file, MAX_BUNDLE_BYTES).ok()) {
        for root in pem::parse_many(bytes).unwrap_or_default() {
            if root.tag() == CERTIFICATE && !roots.contains(&root) {
                roots.push(root);
            }
        }
    }
    roots
}

/// A trust store in Java's JKS format, under the usual password.
fn java_store(roots: &[Pem]) -> Vec<u8> {
    const MAGIC: u32 = 0xfeed_feed;
    const VERSION: u32 = 2;
    const TRUSTED_CERTIFICATE: u32 = 2;
    const UNDATED: u64 = 0;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();

    let mut store = [MAGIC, VERSION, roots.len() as u32].map(u32::to_be_bytes).concat();
    for (number, root) in roots.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&format!("root-{number}")));
        store.extend(UNDATED.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((root.contents().len() as u32).to_be_bytes());
        store.extend(root.contents());
    }
    // The format's checksum is over the password in UTF-16, a fixed phrase, and the entries.
    let password: Vec<u8> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let checksum = digest(&SHA1_FOR_LEGACY_USE_ONLY, &[&password[..], b"Mighty Aphrodite", &store].concat());
    store.extend(checksum.as_ref());
    store
}
