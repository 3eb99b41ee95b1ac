//! `fetch_page`. The proxy judges its address, and each that it redirects to.

use url::Url;

use super::*;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Address {
    url: String,
}

pub(super) fn tools() -> Vec<Tool> {
    let tool = Tool::new("fetch_page", "GET a page on an allowed host, as readable text.", run);
    vec![Tool { subject: "url", foresee, ..tool.that(Effect::ReadsOutside) }]
}

async fn run(context: Arc<Context>, Address { url }: Address) -> Answer {
    context.machine.fetch_page(&url).await
}

fn foresee(context: &Context, input: &Value) -> Result<(), Denial> {
    web_address(input)?.map_or(Ok(()), |url| check_host(context, &url))
}

/// The `url` of an input, if it has one.
pub(super) fn web_address(input: &Value) -> Result<Option<Url>, Denial> {
    match input["url"].as_str().map(Url::parse) {
        None => Ok(None),
        Some(Ok(url)) if matches!(url.scheme(), "http" | "https") => Ok(Some(url)),
        Some(_) => Err(Denial::by_runner("only http and https addresses are allowed")),
    }
}

pub(super) fn check_host(context: &Context, url: &Url) -> Result<(), Denial> {
    let name = url.host_str().unwrap_or_default();
    let host = name.parse().map_err(|why| Denial::by_runner(format!("{name} is refused: {why}")))?;
    context.policy.host(&host, url.port_or_known_default().unwrap_or(443)).map(drop)
}
