//! Uploading to Jern's control plane.

use std::fs::File;

use futures_util::TryStreamExt;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use hyper::{Request, StatusCode};
use jern_evidence::{Folder, Outcome, Parcel, Receipt};
use jern_proxy::{Body, BoxError, Connector, full};
use serde_json::json;
use tokio_util::io::ReaderStream;

use super::parcels::{Miss, Uploaded, persist, send_parcels};
use crate::fault::Fault;
use crate::spec::{Credential, ServiceUrl, read_optional};

pub(super) struct Plane<'a> {
    pub(super) url: &'a ServiceUrl,
    pub(super) token: Option<&'a Credential>,
    pub(super) connector: &'a Connector,
    pub(super) run_id: &'a str,
}

impl Plane<'_> {
    pub(super) async fn upload(&self, folder: &Folder, receipt: &Receipt) -> Result<Uploaded, Fault> {
        let send = async |parcel, file: File| {
            let (route, kind) = match parcel {
                Parcel::Trace => ("trace", "application/x-ndjson"),
                Parcel::Receipt => ("receipt", "application/json"),
                Parcel::Changes => ("changes", "application/zstd"),
                Parcel::Browser => ("browser", "application/zstd"),
                // The control plane has no route for it.
                Parcel::Envelope => return Ok(()),
            };
            let length = file.metadata().map_err(Miss::lasting)?.len();
            let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10)
                .map_ok(Frame::data)
                .map_err(BoxError::from);
            self.post(route, kind, length, StreamBody::new(chunks).boxed_unsync()).await
        };
        let missed = send_parcels(folder, None, send).await;
        // The completion vouches for these two, so it waits for a later upload that may bring them.
        if missed.awaits(Parcel::Trace) || missed.awaits(Parcel::Receipt) {
            return missed.judge();
        }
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
            self.post("complete", "application/json", completion.len() as u64, full(completion.clone())).await
        };
        let completed = persist(0, complete).await;
        let uploaded = missed.judge()?;
        completed.map_err(|fault| fault.about("complete"))?;
        Ok(uploaded)
    }

    async fn post(&self, route: &str, kind: &str, length: u64, body: Body) -> Result<(), Miss> {
        let mut request = Request::post(format!("{}/v1/runs/{}/{route}", self.url.as_str(), self.run_id));
        if let Some(token) = read_optional(self.token, "evidence.token").await.map_err(Miss::passing)? {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let request = request
            .header(CONTENT_TYPE, kind)
            .header(CONTENT_LENGTH, length)
            .body(body)
            .map_err(Miss::lasting)?;
        let status = self.connector.send(request).await.map_err(Miss::passing)?.status();
        let why = format!("the control plane answered {status}");
        match status {
            _ if status.is_success() => Ok(()),
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => Err(Miss::Passing(why)),
            StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED => {
                Err(Miss::NoPlace(why))
            }
            _ if status.is_server_error() => Err(Miss::Passing(why)),
            _ => Err(Miss::Lasting(why)),
        }
    }
}
