//! Maven Central, or the mirror of it in the operator's `settings.xml`. Gradle uses the same.

use super::{Access, operators_settings, without_login, xml_text};

const CENTRAL: [&str; 2] = ["repo.maven.apache.org", "repo1.maven.org"];

/// Sends what a Gradle build asks of Central to the mirror, whose address is in a variable.
const GRADLE_INIT: &str = "def mirror = { repositories -> repositories.withType(MavenArtifactRepository).all { repository ->
  if (repository.name.startsWith('MavenRepo')) {
    repository.url = System.getenv('MVNW_REPOURL')
    if (repository.hasProperty('allowInsecureProtocol')) repository.allowInsecureProtocol = true
  }
} }
settingsEvaluated { if (it.hasProperty('dependencyResolutionManagement')) mirror(it.dependencyResolutionManagement.repositories) }
allprojects { mirror(buildscript.repositories); mirror(repositories) }
";

pub(super) fn access() -> Access {
    let mut access = Access { addresses: CENTRAL.map(str::to_owned).into(), ..Access::default() };
    if let Some((url, mirror_of)) = mirror() {
        let (url_text, mirror_of) = (xml_text(&url), xml_text(&mirror_of));
        let mirror =
            format!("<mirror><id>mirror</id><url>{url_text}</url><mirrorOf>{mirror_of}</mirrorOf></mirror>");
        access
            .files
            .push((".m2/settings.xml", format!("<settings><mirrors>{mirror}</mirrors></settings>\n")));
        access.files.push((".gradle/init.d/mirror.gradle", GRADLE_INIT.to_owned()));
        // Maven's wrapper reads this too.
        access.set("MVNW_REPOURL", url.trim_end_matches('/'));
        access.addresses.push(url);
    }
    access
}

/// The address of the first mirror that stands for Central, and all that it stands for.
fn mirror() -> Option<(String, String)> {
    let settings = operators_settings(".m2/settings.xml")?;
    let settings = roxmltree::Document::parse(&settings).ok()?;
    settings.descendants().filter(|node| node.has_tag_name("mirror")).find_map(|mirror| {
        let field = |name: &str| Some(mirror.children().find(|node| node.has_tag_name(name))?.text()?.trim());
        let mirror_of = field("mirrorOf")?;
        let has_central =
            mirror_of.split(',').any(|name| ["*", "external:*", "central"].contains(&name.trim()));
        Some((without_login(field("url").filter(|_| has_central)?), mirror_of.to_owned()))
    })
}
