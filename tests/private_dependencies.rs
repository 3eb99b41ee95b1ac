//! Dependencies behind a login, from a real Verdaccio, a real pypiserver and real `git http-backend`.

use std::process::{Command, Stdio};

use crate::harness::*;

/// Prints every file of a sandbox that setup or the agent could have written, and every process's variables.
const DUMP: &str = "{ env; cat /proc/[0-9]*/environ; find /workspace ~ /tmp /sandbox/etc -type f -exec zcat -f {} +; } 2>/dev/null";

/// Runs the default setup with `credential`, on a miss and on a hit, and then `script`, which prints `expected`.
/// Without the credential, setup fails. `secret` is nowhere but at the origin.
fn installs(world: &World, spec: Value, credential: Value, secret: &str, script: &str, expected: &str) {
    let spec = merged(spec, json!({"environment": {"setup": null, "setup_hosts": ["docs.test"]}}));
    assert_has(world.sh_with(spec.clone(), "true").exits(1).reason(), &["setup"]);

    let credential =
        merged(json!({"host": "docs.test", "value": {"file": "token"}, "phases": ["setup"]}), credential);
    let spec = merged(spec, json!({"network": {"credentials": [credential]}}));
    // The search is for the reversed text, so that the secret is not in the script either.
    let reversed: String = secret.chars().rev().collect();
    let search = format!("({DUMP} || true) | grep -acFf <(rev <<<'{reversed}') || true");
    let script = format!("{script}; ({DUMP} || true) | grep -acF {expected} >/dev/null");
    let [miss, hit] = [(); 2].map(|()| world.sh_with(spec.clone(), &format!("{script}; {search}")).ok());
    assert_eq!([miss.fact("/setup/cache"), hit.fact("/setup/cache")], ["miss", "hit"]);
    assert_eq!([miss.log(), hit.log()], [(); 2].map(|()| format!("{expected}\n0\n")));
    assert_eq!(miss.fact("/network/opened"), &json!(["docs.test"]));
    assert_eq!(hit.fact("/setup/contacts"), &json!({}));

    let unpack = format!(
        "find home/.cache/jern-runner -type f -size +0 -exec {} -dcf {{}} +",
        installed("conda/bin/zstd")
    );
    world.outside(&format!("{unpack} >entries; grep -qaF {expected} entries"));
    assert_eq!(world.outside(&format!("grep -rlaF -e '{secret}' entries out* scratch repo || true")), "");
    assert!(world.api_log().lines().any(|line| !line.ends_with(" -")));
}

#[test]
fn a_scoped_npm_package_is_installed_behind_a_login() {
    let world = World::with_toolchains();
    let spec = world.write("behind.json", r#"{"docs.test": 4873}"#).api();
    let access = json!({"**": {"access": "$authenticated", "publish": "$authenticated"}});
    let config = json!({"storage": "storage", "auth": {"htpasswd": {"file": "users"}}, "packages": access, "uplinks": {}, "web": {"enable": false}});
    world.write("verdaccio/config.yaml", config.to_string());
    let mut verdaccio = Command::new(installed("node_modules/.bin/verdaccio"));
    world.serve(4873, verdaccio.args(["--config", "verdaccio/config.yaml", "--listen", "127.0.0.1:4873"]));

    world.write("package/package.json", r#"{"name": "@corp/wave", "version": "1.0.0"}"#);
    world.write("package/index.js", "console.log('waving')");
    let token = world.outside(
        r#"curl -sf --noproxy '*' -X PUT -H 'Content-Type: application/json' -d '{"name": "bot", "password": "canary-password"}' \
               http://127.0.0.1:4873/-/user/org.couchdb.user:bot | node -p 'JSON.parse(require("fs").readFileSync(0)).token' | tee token
           cd package; npm publish --silent --registry http://127.0.0.1:4873 "--//127.0.0.1:4873/:_authToken=$(cat ../token)" >&2"#,
    );
    world
        .write("home/.npmrc", "registry=https://other.test/\n")
        .write("repo/.npmrc", "@corp:registry=https://docs.test/\n");
    world.write("repo/package.json", r#"{"name": "app", "dependencies": {"@corp/wave": "1.0.0"}}"#);
    let script = "node -e 'require(\"@corp/wave\")'";
    installs(&world, spec, json!({"allow": ["GET /@corp/*"]}), token.trim(), script, "waving");
}

#[test]
fn a_python_package_is_installed_behind_a_login() {
    let world = World::new();
    let spec = world.write("behind.json", r#"{"docs.test": 8080}"#).api();
    world.publish_packages();
    let hash = "import passlib.apache as a; f = a.HtpasswdFile('users', new=True); f.set_password('bot', 'canary-password'); f.save()";
    world
        .write("token", "bot:canary-password")
        .outside(&format!("{} -c \"{hash}\"", installed("python/bin/python")));
    let arguments = "run -i 127.0.0.1 -p 8080 -P users -a download,list --disable-fallback www/simple";
    let mut index = Command::new(installed("python/bin/pypi-server"));
    world.serve(8080, index.args(arguments.split(' ')).stderr(Stdio::null()));

    world.write("repo/requirements.txt", "--index-url https://docs.test/simple/\ngreet\n");
    installs(&world, spec, json!({"scheme": "Basic"}), "canary-password", "greet", "greetings");
}

#[test]
fn a_git_dependency_is_installed_behind_a_login() {
    let world = World::with_toolchains();
    let spec = world.write("behind.json", r#"{"docs.test": 9300}"#).api();
    world.write("package/package.json", r#"{"name": "wave", "version": "1.0.0"}"#);
    world.write("package/index.js", "console.log('waving')");
    world.outside("cd package; git init -q; git add .; git commit -qm wave; git clone -q --bare . ../host/team/wave.git");
    world.git_host(9300);

    world.write("home/.npmrc", "registry=https://other.test/\n");
    world.write(
        "repo/package.json",
        r#"{"name": "app", "dependencies": {"wave": "git+https://docs.test/team/wave.git"}}"#,
    );
    let credential = json!({"scheme": "Basic", "allow": ["GET /team/*", "POST /team/*/git-upload-pack"]});
    installs(&world, spec, credential, "host-canary", "node -e 'require(\"wave\")'", "waving");
}

#[test]
fn setup_itself_cannot_find_its_credential() {
    let world = World::new();
    let spec = world.write("token", "canary-token-1").api();
    let setup = format!(
        "curl -s https://docs.test/echo >echo.txt; ({DUMP} || true) | grep -ac 'canary-toke[n]' >found || true"
    );
    let credential = json!({"host": "docs.test", "value": {"env": "TOKEN"}, "phases": ["setup"]});
    let more = json!({"environment": {"setup": setup, "setup_hosts": ["docs.test"]}, "network": {"credentials": [credential]}});
    let run = world.set("TOKEN", "canary-token-1").sh_with(merged(spec, more), "cat echo.txt found").ok();
    assert_eq!(run.log(), "<Bearer **************>\n0\n");
    assert_has(&world.api_log(), &["canary-token-1"]);
}
