//! Saying why a page did not load.

/// Chromium's name for a failed load, with what to do about it.
pub(crate) fn explain_failure(url: &str, failure: &str, status: u64) -> String {
    let hint = match failure.trim_start_matches("net::") {
        "ERR_CONNECTION_REFUSED" => "; nothing listens there, so start the server first".to_owned(),
        "ERR_TUNNEL_CONNECTION_FAILED" => {
            "; the sandbox's proxy refused this host, or could not reach it. Only hosts in network_allow pass, by name".to_owned()
        }
        "ERR_UNSAFE_REDIRECT" | "ERR_UNKNOWN_URL_SCHEME" => "; only http and https are allowed".to_owned(),
        name if name.starts_with("ERR_CERT_") => {
            "; only a server on the sandbox's own loopback may have a certificate that cannot be verified".to_owned()
        }
        "ERR_UNSAFE_PORT" => "; Chromium refuses this port, so serve on another".to_owned(),
        "ERR_HTTP_RESPONSE_CODE_FAILURE" => format!("; the server answered {status}, with no page"),
        _ => String::new(),
    };
    format!("{url} did not load: {failure}{hint}")
}
