//! Cargo's registry: the operator's mirror, or else Cargo's own default.

use serde_json::Value;

use super::{Access, without_login};
use crate::environment::text::pattern;
use crate::operator::{ask, ask_for_complaint};

const SHOW_SETTINGS: &str = "env RUSTC_BOOTSTRAP=1 cargo -Zunstable-options config get --format json";
/// No setting holds the default. Given a proxy of an unknown kind, Cargo dials nothing, and names the
/// address that it wanted.
const FAIL_TO_ASK: &str = "cargo info --registry crates-io --config http.proxy='none://none' --config net.retry=0 \
                           --config net.offline=false no-such-crate";

pub(super) async fn access() -> Option<Access> {
    let words = |command: &'static str| command.split_whitespace().collect::<Vec<_>>();
    let settings: Value = serde_json::from_str(ask(&words(SHOW_SETTINGS)).await?.lines().next()?).ok()?;
    let Some(mirror) = settings["source"]["crates-io"]["replace-with"].as_str() else {
        let complaint = ask_for_complaint(&words(FAIL_TO_ASK)).await?;
        // The downloads are beside the index. Both go by name, as pip's and npm's do: a wildcard would
        // admit more, and would not serve where a network's own cache answers for the registry.
        let found = pattern(r"https://([\w-]+\.([\w-]+\.[\w.-]+))/config\.json").captures(&complaint)?;
        let addresses = vec![found[1].to_owned(), format!("static.{}", &found[2])];
        return Some(Access { addresses, ..Access::default() });
    };
    let index = settings["source"][mirror]["registry"]
        .as_str()
        .or(settings["registries"][mirror]["index"].as_str())?;
    let index = without_login(index);
    let file = format!(
        "[source.crates-io]\nreplace-with = \"mirror\"\n[source.mirror]\nregistry = {}\n",
        Value::from(index.as_str())
    );
    Some(Access {
        addresses: vec![index.trim_start_matches("sparse+").to_owned()],
        files: vec![(".cargo/config.toml", file)],
        ..Access::default()
    })
}
