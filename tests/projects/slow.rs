//! The managers whose tools are large or slow. `make test-managers` runs these, and `make test` does not.

use super::node::{self, THROW};
use super::python::{self, RAISE};
use crate::harness::*;

/// A world whose operator also has one of the folders that `make test-managers` installs on `PATH`.
fn with_tool(folder: &str) -> World {
    let world = World::with_registries();
    world.set("PATH", &format!("{}:/usr/bin:/bin:{}", world.at("bin"), installed(folder)));
    world
}

#[test]
fn pdm_installs_the_locked_versions() {
    let lock =
        format!("PDM_CHECK_UPDATE=false PDM_PYPI_URL={REGISTRY}/pypi/ pdm lock --quiet; rm -f .pdm-python");
    let world = python::locked("[dependency-groups]\ntest = ['pytest']\n", &lock);
    assert_eq!(world.recommendation()["projects"][0]["manager"], "pdm");
    world.verifies_only_harmless_edits("src/tiny/__init__.py", RAISE);
}

#[test]
fn yarn_berry_installs_the_locked_version() {
    let lock = format!(
        "tar xzf {} -C ..; export YARN_NPM_REGISTRY_SERVER={REGISTRY}/npm YARN_UNSAFE_HTTP_WHITELIST=127.0.0.1
         YARN_ENABLE_IMMUTABLE_INSTALLS=false node ../package/bin/yarn.js install; rm -rf .pnp.* .yarn",
        installed("packages/yarnpkg-cli-dist-4.9.2.tgz")
    );
    let world = node::locked(
        json!({"packageManager": "yarn@4.9.2", "scripts": {"postinstall": "node index.js"}}),
        &lock,
    );
    world.verifies_only_harmless_edits("index.js", THROW);
}

#[test]
fn bun_installs_the_locked_version() {
    let lock = format!(
        "tar xzf {}/oven-bun-*.tgz -C ..; ../package/bin/bun install --silent; sed -i 's|\"{REGISTRY}[^\"]*\"|\"\"|' bun.lock",
        installed("packages")
    );
    node::locked(json!({}), &lock).verifies_only_harmless_edits("index.js", THROW);
}

#[test]
fn go_tests_with_the_proxys_modules() {
    let world = with_tool("slow/bin");
    let module = "example.test/wave@v1.0.0";
    world
        .write(&format!("{module}/go.mod"), "module example.test/wave\n")
        .write(&format!("{module}/wave.go"), "package wave\nfunc Wave() {}\n");
    world.files(&[
        ("go.mod", "module tiny\ngo 1.21\nrequire example.test/wave v1.0.0\n"),
        ("tiny.go", "package tiny\n"),
        ("tiny_test.go", "package tiny\nimport (\"testing\"; \"example.test/wave\")\nfunc TestIt(*testing.T) { wave.Wave() }\n"),
    ]);
    world.outside(&format!(
        "to=registry/go/example.test/wave/@v; mkdir -p $to; cp {module}/go.mod $to/v1.0.0.mod; echo '{{\"Version\": \"v1.0.0\"}}' > $to/v1.0.0.info
         /usr/bin/python3 -c 'import sys, zipfile; z = zipfile.ZipFile(sys.argv[1], \"w\"); [z.write(f) for f in sys.argv[2:]]; z.close()' $to/v1.0.0.zip {module}/*
         cd repo; GOFLAGS=-modcacherw GOSUMDB=off GOPROXY={REGISTRY}/go {} mod tidy",
        installed("slow/bin/go")
    ));
    world.set("GOPROXY", "http://registry.test/go").set("GOSUMDB", "off");
    world.verifies_only_harmless_edits("tiny.go", "func init() { panic(1) }");
}

/// A class with its JUnit test, on a machine whose mirror of Maven Central is Debian's repository.
fn java_project(world: &World) {
    let mirror =
        "<mirror><id>m</id><url>http://user:canary@registry.test/maven</url><mirrorOf>*</mirrorOf></mirror>";
    world.write("home/.m2/settings.xml", format!("<settings><mirrors>{mirror}</mirrors></settings>"));
    world.outside("ln -s /usr/share/maven-repo registry/maven");
    world.files(&[
        ("src/main/java/Tiny.java", "class Tiny { static int one() { return 1; } }\n"),
        ("src/test/java/TinyTest.java", "public class TinyTest { @org.junit.Test public void it() { org.junit.Assert.assertEquals(1, Tiny.one()); } }\n"),
    ]);
}

fn fails_when_java_gives_a_wrong_answer(world: &World) {
    world.verifies_only_harmless_edits("src/main/java/Tiny.java", "not Java");
    let wrong = world.attempt("sed -i 's/return 1/return 2/' src/main/java/Tiny.java").exits(1);
    assert_has(&wrong.file("trace.jsonl"), &["AssertionError"]);
    assert_lacks(&wrong.file("trace.jsonl"), &["canary"]);
}

#[test]
fn maven_tests_offline_with_the_mirrors_artifacts() {
    let world = World::with_registries();
    java_project(&world);
    let plugin = |name: &str| {
        let version = world.outside(&format!(
            "ls /usr/share/maven-repo/org/apache/maven/plugins/{name} | grep '^[0-9.]*$' | tail -1"
        ));
        format!("<plugin><artifactId>{name}</artifactId><version>{}</version></plugin>", version.trim())
    };
    let plugins =
        ["maven-resources-plugin", "maven-compiler-plugin", "maven-surefire-plugin"].map(plugin).concat();
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>t</groupId><artifactId>tiny</artifactId><version>1</version>
         <properties><maven.compiler.source>17</maven.compiler.source><maven.compiler.target>17</maven.compiler.target></properties>
         <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version><scope>test</scope></dependency></dependencies>
         <build><plugins>{plugins}</plugins></build></project>"
    );
    fails_when_java_gives_a_wrong_answer(world.files(&[("pom.xml", &pom)]));
}

#[test]
fn gradle_tests_offline_with_the_mirrors_artifacts() {
    let world = with_tool("slow/bin");
    java_project(&world);
    let build = "plugins { id 'java' }\nrepositories { mavenCentral() }\ndependencies { testImplementation 'junit:junit:4.x' }\n";
    fails_when_java_gives_a_wrong_answer(world.files(&[("build.gradle", build)]));
}

/// No test framework is to be had without NuGet's own feed, so the project's test target runs its program.
#[test]
fn dotnet_tests_with_the_feeds_packages() {
    let world = with_tool("slow/lib/dotnet");
    let project = |more: &str| {
        let settings = "<TargetFramework>net10.0</TargetFramework><UseAppHost>false</UseAppHost><NuGetAudit>false</NuGetAudit>";
        format!("<Project Sdk='Microsoft.NET.Sdk'><PropertyGroup>{settings}</PropertyGroup>{more}</Project>")
    };
    let feed = "http://registry.test/nuget";
    world
        .write("wave/wave.csproj", project(""))
        .write("wave/Wave.cs", "public class Wave { public const int One = 1; }");
    world.write("registry/nuget/index.json", json!({"version": "3.0.0", "resources": [{"@id": format!("{feed}/"), "@type": "PackageBaseAddress/3.0.0"}]}).to_string());
    world.write("registry/nuget/wave/index.json", r#"{"versions": ["1.0.0"]}"#);
    let source =
        format!("<clear/><add key='feed' value='{feed}/index.json' allowInsecureConnections='true'/>");
    world.write(
        "home/.nuget/NuGet/NuGet.Config",
        format!("<configuration><packageSources>{source}</packageSources></configuration>"),
    );
    world.outside(&format!(
        "DOTNET_CLI_TELEMETRY_OPTOUT=1 {} pack wave --disable-build-servers --output registry/nuget/wave/1.0.0",
        installed("slow/lib/dotnet/dotnet")
    ));
    let tiny = project(
        "<PropertyGroup><OutputType>Exe</OutputType><IsTestProject>true</IsTestProject></PropertyGroup>
         <ItemGroup><PackageReference Include='wave' Version='1.0.0'/></ItemGroup>",
    );
    let target = "<Project><Target Name='RunIt' BeforeTargets='VSTest' DependsOnTargets='Build'><Exec Command='dotnet $(TargetPath)'/></Target></Project>";
    world.files(&[
        ("tiny.csproj", &tiny.replace("<IsTestProject>true", "<IsTestProject>false")),
        ("Directory.Build.targets", target),
        ("Tiny.cs", "System.Console.WriteLine(Wave.One);\n"),
    ]);
    world.verifies_only_harmless_edits("Tiny.cs", "return 1;");
}

#[test]
fn a_shim_of_the_real_mise_runs_the_version_that_the_operator_chose() {
    let world = World::new();
    let shims = world.at("home/.local/share/mise/shims");
    world.program("home/.local/share/mise/installs/jq/1.7.1/jq", "echo chosen");
    world.write("home/.config/mise/config.toml", "[tools]\njq = '1.7.1'\n");
    world.outside(&format!("ln -s {} bin/; bin/mise reshim; test -L {shims}/jq", installed("slow/bin/mise")));
    world.set("PATH", &format!("{shims}:{}:/usr/bin:/bin", world.at("bin")));
    assert_eq!(world.sh("jq").ok().log(), "chosen\n");
}

#[test]
fn go_trusts_the_authority_of_opened_tls() {
    let world = World::new();
    world.set("PATH", &format!("/usr/bin:/bin:{}", installed("slow/bin")));
    let rules = json!({"network_allow": ["docs.test"], "network_rules": {"docs.test": ["GET /hello"]}});
    let program = r#"package main
        import ("net/http"; "os"; "io")
        func main() { reply, err := http.Get("https://docs.test/hello"); if err != nil { panic(err) }; io.Copy(os.Stdout, reply.Body) }"#;
    world.baseline(json!({"environment": rules})).write("repo/get.go", program);
    let run = world.sh_with(world.origin(), "CGO_ENABLED=0 go run get.go").ok();
    assert_eq!((run.log().as_str(), run.fact("/network/opened")), ("hello\n", &json!(["docs.test"])));
}
