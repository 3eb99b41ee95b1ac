//! NuGet's feeds: those in the operator's `NuGet.Config`, or else its default.

use super::{Access, operators_settings, without_login, xml_text};

const SETTINGS: &str = ".nuget/NuGet/NuGet.Config";
const DEFAULT_HOST: &str = "api.nuget.org";

pub(super) fn access() -> Access {
    let mut access = Access { addresses: vec![DEFAULT_HOST.to_owned()], ..Access::default() };
    let feeds = feeds().unwrap_or_default();
    if feeds.is_empty() {
        return access;
    }
    let mut sources = String::new();
    for (name, url) in feeds {
        sources += &format!(
            r#"<add key="{}" value="{}" allowInsecureConnections="true"/>"#,
            xml_text(&name),
            xml_text(&url)
        );
        access.addresses.push(url);
    }
    access.files.push((
        SETTINGS,
        format!("<configuration><packageSources>{sources}</packageSources></configuration>\n"),
    ));
    // Without this mark NuGet changes the mode of that file, and then the result cannot be cached.
    access.files.push((".local/share/NuGet/Migrations/1", String::new()));
    access
}

/// The name and the address of each feed that is no folder.
fn feeds() -> Option<Vec<(String, String)>> {
    let settings = operators_settings(SETTINGS)?;
    let settings = roxmltree::Document::parse(&settings).ok()?;
    let sources = settings.descendants().find(|node| node.has_tag_name("packageSources"))?;
    let feeds = sources.children().filter_map(|add| Some((add.attribute("key")?, add.attribute("value")?)));
    Some(
        feeds
            .filter(|(_, url)| url.starts_with("http"))
            .map(|(name, url)| (name.to_owned(), without_login(url)))
            .collect(),
    )
}
