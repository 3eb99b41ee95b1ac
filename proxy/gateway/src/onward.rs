//! The address and the headers of the request that goes to the provider.

use hyper::StatusCode;
use hyper::header::{self, HeaderMap, HeaderValue};

use crate::Dialect;
use crate::route::Refusal;

pub(crate) const API_KEY: &str = "x-api-key";
const NOT_PASSED_ON: [&str; 12] = [
    "host",
    "authorization",
    API_KEY,
    "cookie",
    "connection",
    "keep-alive",
    "proxy-authorization",
    "content-length",
    "transfer-encoding",
    "expect",
    "te",
    "accept-encoding",
];

/// Where `path`, which begins with `/v1`, lies beneath `base`.
pub(crate) fn url(base: &str, path: &str, dialect: Dialect) -> String {
    let base = base.trim_end_matches('/');
    let prefix = base.splitn(4, '/').nth(3).unwrap_or_default();
    let has_version = dialect.is_url_versioned || prefix.rsplit('/').next().is_some_and(is_version);
    format!("{base}{}", path.strip_prefix("/v1").filter(|_| has_version).unwrap_or(path))
}

/// As in `v1`, `v4` and `v1beta2`.
fn is_version(segment: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let number = segment.strip_prefix('v').filter(|rest| rest.starts_with(is_digit));
    number.is_some_and(|number| ["", "alpha", "beta"].contains(&number.trim_matches(is_digit)))
}

/// The client's headers, with the real key in place of the stand-in.
pub(crate) fn headers(
    mut headers: HeaderMap,
    key: Option<&str>,
    dialect: Dialect,
) -> Result<HeaderMap, Refusal> {
    let has_api_key = !dialect.wants_bearer && headers.contains_key(API_KEY);
    let has_bearer = dialect.wants_bearer || headers.contains_key(header::AUTHORIZATION);
    for name in NOT_PASSED_ON {
        headers.remove(name);
    }
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let Some(key) = key else { return Ok(headers) };
    let value = |text: String| {
        HeaderValue::try_from(text)
            .map_err(|_| Refusal::new(StatusCode::BAD_GATEWAY, "gateway.key cannot be sent as a header"))
    };
    if has_api_key {
        headers.insert(API_KEY, value(key.to_owned())?);
    }
    if has_bearer {
        headers.insert(header::AUTHORIZATION, value(format!("Bearer {key}"))?);
    }
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_at_the_end_of_the_base_is_not_said_twice() {
        let cases = [
            ("https://a.test", "https://a.test/v1/messages"),
            ("https://v1", "https://v1/v1/messages"),
            ("https://a.test/api/v1/", "https://a.test/api/v1/messages"),
            ("https://a.test/paas/v4", "https://a.test/paas/v4/messages"),
            ("https://a.test/v1beta1", "https://a.test/v1beta1/messages"),
            ("https://a.test/v1/team/anthropic", "https://a.test/v1/team/anthropic/v1/messages"),
            ("https://a.test/v2team", "https://a.test/v2team/v1/messages"),
        ];
        for (base, expected) in cases {
            assert_eq!(url(base, "/v1/messages", Dialect::default()), expected);
        }
    }
}
