//! One call to a key management service.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use http_body_util::{BodyExt, Limited};
use hyper::{Request, StatusCode};
use jern_proxy::{Connector, full};
use serde_json::Value;

use crate::fault::Fault;

/// Three tries in all.
const PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(2);
const TRY_TIME: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 1 << 20;

/// Sends `request`, and returns the JSON of its answer. `service` is the name for errors.
pub(super) async fn call(
    service: &str,
    request: Request<String>,
    connector: &Connector,
) -> Result<Value, Fault> {
    let exchange = || async {
        let (head, body) =
            connector.send(request.clone().map(full)).await.map_err(Fault::broken)?.into_parts();
        let bytes = Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(Fault::broken)?.to_bytes();
        Ok::<_, Fault>((head.status, serde_json::from_slice::<Value>(&bytes).unwrap_or_default()))
    };
    // The outer error is one that may pass.
    let once = || async {
        let answered = tokio::time::timeout(TRY_TIME, exchange()).await.map_err(Fault::broken).flatten();
        let (status, answer) = answered.map_err(|why| why.about(format!("{service} is out of reach")))?;
        if status.is_success() {
            return Ok(Ok(answer));
        }
        let refusal = Fault::broken(format!("{service} answered {status}: {:.500}", words_of(&answer)));
        let is_throttled =
            status == StatusCode::TOO_MANY_REQUESTS || answer["__type"] == "ThrottlingException";
        if status.is_server_error() || is_throttled { Err(refusal) } else { Ok(Err(refusal)) }
    };
    once.retry(PAUSES).await?
}

/// What AWS or Vault says of an error, on one line.
fn words_of(answer: &Value) -> String {
    let message = answer.get("message").unwrap_or(&answer["Message"]);
    let parts =
        [&answer["__type"], message].into_iter().chain(answer["errors"].as_array().into_iter().flatten());
    parts.filter_map(Value::as_str).flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}
