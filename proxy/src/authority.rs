//! The certificate authority of one attempt. Its keys are in this process's memory, and nowhere else.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

use crate::origin::Protocol;
use crate::{BoxError, lock};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Longer than any attempt, and shorter than what browsers accept.
const VALID_DAYS: u32 = 90;
const MAX_KEPT: usize = 256;

/// Signs a certificate for each host whose TLS is opened.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// The key of every host's certificate.
    server_key: KeyPair,
    issued: AtomicU64,
    kept: Mutex<HashMap<(String, Protocol), Arc<ServerConfig>>>,
}

impl Authority {
    /// Makes a new one, with new keys.
    pub fn new() -> Result<Self, BoxError> {
        let mut params = named("jern-runner, for one attempt", Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        // Python 3.13 refuses an authority without this.
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(Self {
            issuer: CertifiedIssuer::self_signed(params, KeyPair::generate()?)?,
            server_key: KeyPair::generate()?,
            issued: 0.into(),
            kept: Mutex::default(),
        })
    }

    /// Its own certificate in DER, for clients to trust.
    pub fn certificate(&self) -> &[u8] {
        self.issuer.der()
    }

    /// The public key of every certificate that it signs, as a `SubjectPublicKeyInfo` in DER.
    pub fn server_public_key(&self) -> Vec<u8> {
        self.server_key.subject_public_key_info()
    }

    /// How to answer a client as `host`.
    pub(crate) fn server(&self, host: &str, protocol: Protocol) -> Result<Arc<ServerConfig>, BoxError> {
        let key = (host.to_owned(), protocol);
        if let Some(config) = lock(&self.kept).get(&key) {
            return Ok(config.clone());
        }
        let mut params = named("jern-runner's proxy", vec![host.to_owned()])?;
        params.serial_number = Some((self.issued.fetch_add(1, Ordering::Relaxed) + 1).into());
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python 3.13 refuses a certificate without this.
        params.use_authority_key_identifier_extension = true;
        let chain = vec![params.signed_by(&self.server_key, &self.issuer)?.into()];

        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(self.server_key.serialize_der()).into())?;
        config.alpn_protocols = protocol.offers();
        let config = Arc::new(config);
        let mut kept = lock(&self.kept);
        if kept.len() == MAX_KEPT {
            kept.clear();
        }
        kept.insert(key, config.clone());
        Ok(config)
    }
}

fn named(common_name: &str, hosts: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    let now = SystemTime::now();
    params.not_before = (now - DAY).into();
    params.not_after = (now + DAY * VALID_DAYS).into();
    Ok(params)
}
