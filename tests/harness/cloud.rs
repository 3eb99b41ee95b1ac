//! Vault, and moto in the place of AWS, on loopback.

use std::process::{Command, Stdio};

use serde_json::Value;

use super::{World, installed, wait_until};

impl World {
    /// Keeps a client that lacks credentials from looking for the machine's own.
    pub(crate) fn without_instance_role(&self) -> &Self {
        self.set("AWS_EC2_METADATA_DISABLED", "true").set("AWS_METADATA_ENDPOINT", "http://127.0.0.1:9")
    }

    /// Starts Vault with the transit key `evidence`, and gives the operator its address. Its root token is `root-canary`.
    pub(crate) fn vault(&self) {
        let mut vault = self.command(&installed("conda/bin/vault"));
        vault.args(["server", "-dev", "-dev-no-store-token", "-dev-root-token-id=root-canary"]);
        self.serve(8200, vault.stderr(Stdio::null()));
        let mount = r#"curl -s -o /dev/null -w '%{http_code}' -H 'X-Vault-Token: root-canary' -d '{"type": "transit"}' 127.0.0.1:8200/v1/sys/mounts/transit"#;
        wait_until("Vault is unsealed", || self.outside(mount) == "204");
        self.tell_vault("transit/keys/evidence", serde_json::json!({}));
        self.set("VAULT_ADDR", "http://127.0.0.1:8200");
    }

    /// Posts to Vault as root, and returns its answer.
    pub(crate) fn tell_vault(&self, route: &str, body: Value) -> Value {
        self.write("request.json", body.to_string());
        let curl =
            format!("curl -sSf -H 'X-Vault-Token: root-canary' -d @request.json 127.0.0.1:8200/v1/{route}");
        serde_json::from_str(&self.outside(&curl)).unwrap_or_default()
    }

    /// Starts moto, and gives the operator its address and keys.
    pub(crate) fn moto(&self) {
        self.without_instance_role()
            .set("AWS_ENDPOINT_URL", "http://127.0.0.1:9500")
            .set("AWS_ACCESS_KEY_ID", "test-key")
            .set("AWS_SECRET_ACCESS_KEY", "test-secret")
            .set("AWS_REGION", "eu-west-1");
        let mut moto: Command = self.command(&installed("python/bin/moto_server"));
        self.serve(9500, moto.args(["-H", "127.0.0.1", "-p", "9500"]).stderr(Stdio::null()));
    }

    /// Calls moto's KMS, and returns its answer.
    pub(crate) fn tell_kms(&self, action: &str, body: Value) -> Value {
        let curl = format!(
            "curl -sSf --aws-sigv4 aws:amz:eu-west-1:kms -u test-key:test-secret -H 'X-Amz-Target: TrentService.{action}' \
             -H 'Content-Type: application/x-amz-json-1.1' -d @request.json 127.0.0.1:9500/"
        );
        serde_json::from_str(&self.write("request.json", body.to_string()).outside(&curl)).unwrap_or_default()
    }
}
