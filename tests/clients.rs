//! Real clients reach an allowed host over HTTPS, whether or not they know of proxies.

use crate::harness::*;

const NO_PROXY: &str = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY";

fn world() -> (World, Value) {
    let world = World::with_toolchains();
    let spec = world.baseline(json!({"environment": {"network_allow": ["docs.test"]}})).origin();
    (world, spec)
}

/// Runs a client with the proxy variables and without. It must print `expected`, and be counted, both times.
fn reaches(world: &World, spec: &Value, script: &str, expected: &str) {
    for preamble in [":", NO_PROXY] {
        let run = world.sh_with(spec.clone(), &format!("{preamble}; {script}")).ok();
        assert_has(&run.log(), &[expected]);
        assert!(run.receipt["network"]["contacts"]["docs.test"].as_u64() > Some(0), "{script}");
    }
}

#[test]
fn plain_http_clients_reach_an_allowed_host() {
    let (world, spec) = world();
    for url in ["https://docs.test/hello", "http://docs.test/hello"] {
        reaches(&world, &spec, &format!("curl -s {url}"), "hello");
        reaches(
            &world,
            &spec,
            &format!("python3 -c 'import urllib.request as r; print(r.urlopen(\"{url}\").read())'"),
            "hello",
        );
        reaches(
            &world,
            &spec,
            &format!("node -e 'fetch(\"{url}\").then(r => r.text()).then(console.log)'"),
            "hello",
        );
    }
}

#[test]
fn package_clients_reach_an_allowed_host() {
    let (world, spec) = world();
    world.commit().outside("git clone -q --bare repo www/r.git; git -C www/r.git update-server-info");
    reaches(&world, &spec, "git clone -q https://docs.test/r.git /tmp/r; cat /tmp/r/a.txt", "one");
    world.publish_packages();
    reaches(
        &world,
        &spec,
        "python3 -m pip install -q --target /tmp/t -i https://docs.test/simple/ greet; PYTHONPATH=/tmp/t /tmp/t/bin/greet",
        "greetings",
    );
    reaches(
        &world,
        &spec,
        "cd /tmp; npm install --silent --no-audit --registry https://docs.test/npm/ wave; node_modules/.bin/wave",
        "waving",
    );
}

#[test]
fn java_clients_reach_an_allowed_host() {
    World::as_each_user(java_reaches);
}

fn java_reaches(world: &World) {
    let spec = world.baseline(json!({"environment": {"network_allow": ["docs.test"]}})).origin();
    let fetch = r#"import java.net.http.*; class Get { public static void main(String[] a) throws Exception {
        var request = HttpRequest.newBuilder(java.net.URI.create("https://docs.test/hello")).build();
        System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body()); } }"#;
    let parent = "<groupId>t</groupId><artifactId>parent</artifactId><version>1</version>";
    let project = |body: &str| {
        format!("<project><modelVersion>4.0.0</modelVersion>{body}<packaging>pom</packaging></project>")
    };
    let repositories = "<repositories><repository><id>central</id><url>https://docs.test/m2</url></repository></repositories>";
    world.write("repo/Get.java", fetch).write("www/m2/t/parent/1/parent-1.pom", project(parent));
    world.write(
        "repo/pom.xml",
        project(&format!(
            "<parent>{parent}<relativePath/></parent><artifactId>child</artifactId>{repositories}"
        )),
    );
    world.outside("keytool -importcert -noprompt -file ca.pem -keystore repo/trust -storepass changeit 2>&1");

    // Java is told of the CA, and of no proxy.
    let trust = "export JAVA_TOOL_OPTIONS='-Djavax.net.ssl.trustStore=trust -Djavax.net.ssl.trustStorePassword=changeit'";
    let run = world.sh_with(spec, &format!("{trust}; java Get.java; mvn -B validate")).ok();
    assert_has(&run.log(), &["hello\n", "BUILD SUCCESS"]);
    assert!(run.receipt["network"]["contacts"]["docs.test"].as_u64() >= Some(2));
    assert_has(&world.origin_log(), &["/m2/t/parent/1/parent-1.pom"]);
}

#[test]
fn a_client_without_proxy_variables_reaches_no_other_host() {
    let (world, spec) = world();
    let script = format!(
        "{NO_PROXY}; getent ahosts other.test || echo unknown; address=$(getent ahostsv4 docs.test | head -1 | cut -d' ' -f1)
         curl -s --resolve cdn.test:443:$address https://cdn.test/hello || echo refused; curl -s -H 'Host: cdn.test' http://docs.test/hello"
    );
    let run = world.sh_with(spec, &script).ok();
    assert_has(&run.log(), &["unknown\nrefused\n", "cdn.test is not in network_allow"]);
    assert_eq!(
        (&run.receipt["network"]["refused"], world.origin_log().as_str()),
        (&json!({"other.test": 1, "cdn.test": 2}), "")
    );
}

#[test]
fn the_agents_own_server_is_no_contact() {
    let script = r#"python3 -m http.server 8000 >/dev/null 2>&1 & until curl -so /dev/null 127.0.0.1:8000; do sleep 0.02; done
        for url in http://127.0.0.1:8000/a.txt http://localhost:8000/a.txt; do
            curl -s $url; python3 -c "import urllib.request as r; print(r.urlopen('$url').read().decode(), end='')"
            node -e "fetch('$url').then(r => r.text()).then(t => process.stdout.write(t))"
        done"#;
    let run = World::with_toolchains().sh(script).ok();
    assert_eq!(
        (run.log(), &run.receipt["network"]["contacts"], &run.receipt["network"]["refused"]),
        ("one\n".repeat(6), &json!({}), &json!({}))
    );
}
