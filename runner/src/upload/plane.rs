//! Uploading to Jern's control plane.

use std::fs::File;

use futures_util::TryStreamExt;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use hyper::{Request, StatusCode};
use jern_evidence::{Folder, Outcome, Parcel, Receipt, Redactor};
use jern_proxy::{Body, BoxError, Connector, full};
use serde_json::json;
use tokio_util::io::ReaderStream;

use super::{Miss, Uploaded, persist, send_parcels};
use crate::spec::{Credential, read_optional};

pub(super) struct Plane<'a> {
    pub(super) url: &'a str,
    pub(super) token: Option<&'a Credential>,
    pub(super) connector: &'a Connector,
    pub(super) redactor: &'a Redactor,
}

impl Plane<'_> {
    pub(super) async fn upload(&self, folder: &Folder, receipt: &Receipt) -> Result<Uploaded, String> {
        let send = async |parcel, file: File| {
            let (route, kind) = match parcel {
                Parcel::Trace => ("trace", "application/x-ndjson"),
                Parcel::Receipt => ("receipt", "application/json"),
                Parcel::Changes => ("changes", "application/zstd"),
                Parcel::Browser => ("browser", "application/zstd"),
                // The control plane has no route for it.
                Parcel::Envelope => return Ok(()),
            };
            let length = file.metadata().map_err(|cause| Miss::Lasting(cause.to_string()))?.len();
            let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10)
                .map_ok(Frame::data)
                .map_err(BoxError::from);
            self.post(&receipt.run_id, route, kind, length, StreamBody::new(chunks).boxed_unsync()).await
        };
        let uploaded = send_parcels(folder, None, send).await?;
        let outcome = match receipt.outcome {
            Outcome::Unchanged => Outcome::Success,
            Outcome::TimedOut => Outcome::Failure,
            other => other,
        };
        let completion = json!({
            "outcome": outcome,
            "input_tokens": receipt.tokens.input,
            "output_tokens": receipt.tokens.output,
            "usage_reported": receipt.model.calls > 0 && receipt.model.unmetered == 0,
            "receipt_digest": receipt.digest(),
        })
        .to_string();
        let complete = async || {
            self.post(
                &receipt.run_id,
                "complete",
                "application/json",
                completion.len() as u64,
                full(completion.clone()),
            )
            .await
        };
        persist(0, complete).await.map(|()| uploaded).map_err(|why| format!("complete: {why}"))
    }

    async fn post(&self, run_id: &str, route: &str, kind: &str, length: u64, body: Body) -> Result<(), Miss> {
        let mut request =
            Request::post(format!("{}/v1/runs/{run_id}/{route}", self.url.trim_end_matches('/')));
        if let Some(token) =
            read_optional(self.token, "evidence.token", self.redactor).await.map_err(Miss::Passing)?
        {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let request = request
            .header(CONTENT_TYPE, kind)
            .header(CONTENT_LENGTH, length)
            .body(body)
            .map_err(|fault| Miss::Lasting(fault.to_string()))?;
        let status =
            self.connector.send(request).await.map_err(|why| Miss::Passing(why.to_string()))?.status();
        let why = format!("the control plane answered {status}");
        match status {
            _ if status.is_success() => Ok(()),
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => Err(Miss::Passing(why)),
            _ if status.is_server_error() => Err(Miss::Passing(why)),
            _ => Err(Miss::Lasting(why)),
        }
    }
}
