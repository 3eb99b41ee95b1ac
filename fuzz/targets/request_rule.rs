//! An entry of `network_rules`, and a request's path. What a rule lets through, a URL parser finds within it.
#![no_main]

#[path = "../input.rs"]
mod input;

use jern_policy::{Request, RequestPattern};
use url::Url;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let (rule, path) = input::two(&text);
    let request = Request::new("GET", path);
    if let Ok(rule) = RequestPattern::try_from(rule.to_owned()) {
        let again = RequestPattern::try_from(rule.to_string()).unwrap();
        assert_eq!(again.matches(&request), rule.matches(&request));
    }

    let path = format!("/v1{path}");
    if RequestPattern::try_from("GET /v1/*".to_owned()).unwrap().matches(&Request::new("GET", &path)) {
        let url = Url::parse("https://docs.test").unwrap().join(&path).unwrap();
        assert!(url.as_str().starts_with("https://docs.test/v1/"), "{url}");
    }
});
