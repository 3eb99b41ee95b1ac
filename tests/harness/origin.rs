//! The outside world of a test: an origin under the test's own CA, and a model, both on loopback.

use std::process::Command;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::run::read;
use super::{World, test_program};

const HOSTS: [&str; 4] = ["docs.test", "other.test", "cdn.test", "a.cdn.test"];

impl World {
    /// Serves the folder `www`, and the routes of `origin.py`. Returns the spec that leads the hosts there.
    pub(crate) fn origin(&self) -> Value {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test authority");
        authority.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let (mut server, key) =
            (CertificateParams::new(HOSTS.map(str::to_owned)).unwrap(), KeyPair::generate().unwrap());
        server.use_authority_key_identifier_extension = true;
        self.write("server.pem", server.signed_by(&key, &authority).unwrap().pem() + &key.serialize_pem());
        self.write("ca.pem", authority.pem()).write("www/hello", "hello\n").write("origin.log", "");
        for name in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"] {
            self.set(name, &self.at("ca.pem"));
        }
        self.serve(9000, Command::new("/usr/bin/python3").arg(test_program("origin.py")));

        let ports = |host| {
            [
                (format!("{host}:80"), json!("127.0.0.1:9000")),
                (format!("{host}:443"), json!("127.0.0.1:9443")),
            ]
        };
        let raw = [("raw.test:7000".to_owned(), json!("127.0.0.1:9007"))];
        json!({"network": {"resolve": HOSTS.into_iter().flat_map(ports).chain(raw).collect::<Value>()}})
    }

    /// A line for each request that reached the origin: its `Host`, method and path.
    pub(crate) fn origin_log(&self) -> String {
        read(&self.path("origin.log"))
    }

    /// As [`Self::origin`], with `api.js` behind HTTPS. Returns the spec that leads the hosts there.
    pub(crate) fn api(&self) -> Value {
        let mut spec = self.origin();
        self.write("api.log", "");
        let mut node = Command::new("node");
        self.serve(9444, node.arg(test_program("api.js")).env("NODE_PATH", super::installed("node_modules")));
        for host in HOSTS {
            spec["network"]["resolve"][format!("{host}:443")] = json!("127.0.0.1:9444");
        }
        spec
    }

    /// A line for each request that reached `api.js`: its host, method, path and `Authorization`, or `-`.
    pub(crate) fn api_log(&self) -> String {
        read(&self.path("api.log"))
    }

    /// Puts the wheel `greet` in an index at `/simple/`, and the package `wave` in a registry at `/npm/`.
    pub(crate) fn publish_packages(&self) {
        let info = "wheel/greet-1.0.dist-info";
        self.write("wheel/greet.py", "def main():\n    print('greetings')\n")
            .write(&format!("{info}/METADATA"), "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n")
            .write(&format!("{info}/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            .write(&format!("{info}/entry_points.txt"), "[console_scripts]\ngreet = greet:main\n")
            .write(&format!("{info}/RECORD"), "");
        let package = json!({"name": "wave", "version": "1.0.0", "bin": {"wave": "wave.js"}, "scripts": {"postinstall": "touch installed"}, "dist": {"tarball": "https://docs.test/npm/wave.tgz"}});
        self.write("package/package.json", package.to_string())
            .write("package/wave.js", "#!/usr/bin/env node\nconsole.log('waving');\n");
        self.write(
            "www/npm/wave",
            json!({"name": "wave", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": package}})
                .to_string(),
        );
        self.outside(
            "tar czf www/npm/wave.tgz package; mkdir -p www/simple/greet; cd wheel
             /usr/bin/python3 -m zipfile -c ../www/simple/greet/greet-1.0-py3-none-any.whl *",
        );
    }

    /// Starts the scripted model of `model.py`. Returns the spec that leads the gateway there.
    pub(crate) fn model(&self, turns: Value) -> Value {
        self.write("turns.json", turns.to_string())
            .write("key", "real-canary-key\n")
            .write("model.jsonl", "");
        self.serve(9100, Command::new("/usr/bin/python3").arg(test_program("model.py")));
        json!({"gateway": {"url": "http://127.0.0.1:9100/prefix/", "key": {"file": "key"}}})
    }

    /// Starts SeaweedFS with one bucket, gives the operator its keys, and returns the bucket's URL.
    pub(crate) fn s3(&self) -> &'static str {
        let identity = json!({"name": "t", "credentials": [{"accessKey": "test-key", "secretKey": "test-secret"}], "actions": ["Admin", "Read", "Write", "List"]});
        self.write("s3/keys.json", json!({"identities": [identity]}).to_string());
        // Its parts talk through sockets with fixed names in `/tmp`, so two servers there would reach each other's.
        let in_own_tmp = r#"exec 3<"$0"; mount --bind s3 /tmp; cd /tmp
            exec /proc/self/fd/3 server -dir=. -ip=127.0.0.1 -s3 -s3.config=keys.json \
              -master.volumeSizeLimitMB=64 -volume.max=50 -master.telemetry=false"#;
        let mut weed = Command::new("unshare");
        weed.args(["--mount", "sh", "-ec", in_own_tmp, &super::installed("conda/bin/weed")]);
        self.serve(8333, weed.stderr(std::process::Stdio::null()));
        let put = |path| {
            format!(
                "curl -s -o /dev/null -w '%{{http_code}}' -X PUT --aws-sigv4 aws:amz:us-east-1:s3 -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -u test-key:test-secret http://127.0.0.1:8333/{path}"
            )
        };
        // A try that fails while the server starts may have made the bucket all the same.
        super::wait_until("the bucket is made", || ["200", "409"].contains(&&*self.outside(&put("bucket"))));
        super::wait_until("the bucket takes data", || {
            self.outside(&(put("bucket/probe") + " -d probe")) == "200"
        });
        self.without_instance_role()
            .set("AWS_ENDPOINT_URL", "http://127.0.0.1:8333")
            .set("AWS_ACCESS_KEY_ID", "test-key")
            .set("AWS_SECRET_ACCESS_KEY", "test-secret");
        "s3://bucket"
    }

    /// Serves `repo`, committed, from the stand-in of `github.py`. Returns the spec that publishes there.
    pub(crate) fn github(&self) -> Value {
        self.commit()
            .write("token", "push-canary-1")
            .write("faults.json", "{}")
            .write("answers.json", "{}")
            .write("github.jsonl", "")
            .outside("git clone -q --bare repo remote.git");
        let description = super::installed("node_modules/@octokit/openapi/generated/api.github.com.json");
        self.serve(
            9200,
            Command::new(super::installed("python/bin/python"))
                .arg(test_program("github.py"))
                .arg(description),
        );
        let github = json!({"api": "http://127.0.0.1:9200/api/v3", "repository": "o/r", "checks_token": {"command": ["echo", "checks-canary"]}, "details_url": "https://docs.test/run"});
        json!({"repo": {"source": "http://127.0.0.1:9200/remote.git", "token": {"file": "token"}}, "publish": {"branch": "work", "github": github}})
    }

    /// The bodies of the API requests that had this method and whose path ends so. All must have been valid.
    pub(crate) fn github_log(&self, method: &str, path: &str) -> Vec<Value> {
        let log = read(&self.path("github.jsonl"));
        let requests: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(requests.iter().all(|request| request["fault"].is_null()), "{log}");
        let is_wanted = |request: &&Value| {
            request["method"] == method && request["path"].as_str().unwrap().ends_with(path)
        };
        requests.iter().filter(is_wanted).map(|request| request["body"].clone()).collect()
    }

    /// Each request that reached the model: its `path`, `headers` and `body`.
    pub(crate) fn model_log(&self) -> Vec<Value> {
        let log = read(&self.path("model.jsonl"));
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
