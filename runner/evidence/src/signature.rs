//! An in-toto statement over the receipt and the published commit, in a DSSE envelope signed with Ed25519.

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::verify::altered;
use crate::{Error, Folder, Receipt, sha256};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
/// What comes before the 32 bytes of an Ed25519 key in a SubjectPublicKeyInfo.
const PUBLIC_PREFIX: [u8; 12] = [0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00];

/// The Ed25519 key that signs receipts.
pub struct SigningKey(Ed25519KeyPair);

/// The Ed25519 key that checks a receipt's signature.
pub struct PublicKey(Vec<u8>);

impl SigningKey {
    /// Reads a PKCS #8 private key.
    pub fn from_pem(pem: &str) -> Result<Self, &'static str> {
        let key = der(pem).and_then(|der| Ed25519KeyPair::from_pkcs8_maybe_unchecked(&der).ok());
        key.map(Self)
            .ok_or("it is not an Ed25519 private key in PEM, as `openssl genpkey -algorithm ed25519` writes")
    }

    /// The text of the envelope.
    pub fn sign(&self, receipt: &Receipt) -> String {
        let payload = statement(receipt).to_string();
        let signature = STANDARD.encode(self.0.sign(&signed_bytes(payload.as_bytes())));
        let key_id = sha256([&PUBLIC_PREFIX, self.0.public_key().as_ref()].concat());
        let envelope = json!({"payloadType": PAYLOAD_TYPE, "payload": STANDARD.encode(payload), "signatures": [{"keyid": key_id, "sig": signature}]});
        format!("{envelope:#}\n")
    }
}

impl PublicKey {
    /// Reads a SubjectPublicKeyInfo.
    pub fn from_pem(pem: &str) -> Result<Self, &'static str> {
        let key = der(pem).and_then(|der| der.strip_prefix(&PUBLIC_PREFIX).map(<[u8]>::to_vec));
        key.map(Self).ok_or("it is not an Ed25519 public key in PEM, as `openssl pkey -pubout` writes")
    }

    /// Checks that the folder's envelope is this key's, and is about `receipt`.
    pub fn verify(&self, folder: &Folder, receipt: &Receipt) -> Result<(), Error> {
        let envelope: Value =
            serde_json::from_slice(&folder.read(Folder::ENVELOPE, 1 << 20)?).unwrap_or_default();
        let decoded =
            |value: &Value| value.as_str().and_then(|text| STANDARD.decode(text).ok()).unwrap_or_default();
        let key = UnparsedPublicKey::new(&ED25519, &self.0);
        let payload = decoded(&envelope["payload"]);
        let is_ours =
            |signature: &Value| key.verify(&signed_bytes(&payload), &decoded(&signature["sig"])).is_ok();
        if envelope["payloadType"] != PAYLOAD_TYPE
            || !envelope["signatures"].as_array().is_some_and(|all| all.iter().any(is_ours))
        {
            return Err(altered(Folder::ENVELOPE, "it was changed, or signed with another key"));
        }
        let is_about_it = serde_json::from_slice::<Value>(&payload)
            .is_ok_and(|signed| signed["subject"] == statement(receipt)["subject"]);
        if is_about_it { Ok(()) } else { Err(altered(Folder::ENVELOPE, "it signs another receipt")) }
    }
}

fn statement(receipt: &Receipt) -> Value {
    let commit = receipt
        .published
        .iter()
        .map(|published| json!({"name": published.branch, "digest": {"gitCommit": published.commit}}));
    let subjects: Value =
        std::iter::once(json!({"name": Folder::RECEIPT, "digest": {"sha256": receipt.digest()}}))
            .chain(commit)
            .collect();
    json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": subjects,
        "predicateType": "urn:jern-runner:receipt:v1",
        "predicate": {"run_id": receipt.run_id, "outcome": receipt.outcome, "policy_digest": receipt.policy.digest},
    })
}

/// DSSE's pre-authentication encoding.
fn signed_bytes(payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len()).as_bytes(), payload].concat()
}

fn der(pem: &str) -> Option<Vec<u8>> {
    STANDARD
        .decode(pem.lines().map(str::trim).filter(|line| !line.starts_with("-----")).collect::<String>())
        .ok()
}
