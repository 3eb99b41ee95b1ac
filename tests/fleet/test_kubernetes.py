"""The shipped Job, before a real API server and Job controller. There is no kubelet, so its pod never starts."""

import json
import re
import secrets

from world import DEPLOY, World

MANIFEST = (DEPLOY / "attempt.kubernetes.yaml").read_text()
CREATE = "kubectl create --validate=strict --filename -"


class Cluster(World):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        token = secrets.token_hex()
        cls.sh(f"""openssl genrsa -out accounts.pem; echo {token},test,test,system:masters > tokens.csv
                   kubectl config set-cluster test --server https://127.0.0.1:6443 --certificate-authority tls/apiserver.crt
                   kubectl config set-credentials test --token {token}
                   kubectl config set-context test --cluster test --user test; kubectl config use-context test""")
        client, peer = "http://127.0.0.1:2379", "http://127.0.0.1:2380"
        cls.serve(
            f"etcd --data-dir etcd --listen-client-urls {client} --advertise-client-urls {client}"
            f" --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster default={peer}",
            ready=f"curl -fsS {client}/health",
        )
        cls.serve(
            f"kube-apiserver --etcd-servers {client} --bind-address 127.0.0.1 --advertise-address 127.0.0.1"
            " --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24 --cert-dir tls"
            " --token-auth-file tokens.csv --authorization-mode RBAC --allow-privileged"
            " --service-account-issuer test --service-account-key-file accounts.pem"
            " --service-account-signing-key-file accounts.pem",
            ready="kubectl get --raw /readyz",
        )
        cls.serve(
            "kube-controller-manager --kubeconfig .kube/config --controllers job,serviceaccount"
            " --leader-elect=false --secure-port 0",
            ready="kubectl get serviceaccount default",
        )

    def namespace(self, name, level):
        self.sh(f"""kubectl create namespace {name}
                    kubectl label namespace {name} pod-security.kubernetes.io/enforce={level}""")

    def listed(self, kind, namespace):
        return json.loads(self.sh(f"kubectl get {kind} --namespace {namespace} --output json"))["items"]

    def test_the_job_is_accepted_and_its_pod_finds_the_spec_and_has_time_to_publish(self):
        self.namespace("jern", "privileged")
        self.sh("""mkdir attempt; echo {} > attempt/spec.json; echo made-up > attempt/push-token; echo AWS_REGION=a > store.env
                   kubectl create secret generic jern-attempt --namespace jern --from-file attempt/
                   kubectl create secret generic jern-store --namespace jern --from-env-file store.env""")
        self.sh(f"{CREATE} --namespace jern", MANIFEST)
        (pod,) = self.wait_until("the Job has a pod", lambda: self.listed("pods", "jern"))

        (runner,) = pod["spec"]["containers"]
        stored = {secret["metadata"]["name"]: secret["data"] for secret in self.listed("secrets", "jern")}
        volumes = {volume["name"]: volume.get("secret") for volume in pod["spec"]["volumes"]}
        files = [
            f"{mount['mountPath']}/{name}"
            for mount in runner["volumeMounts"]
            if (volume := volumes[mount["name"]])
            for name in stored[volume["secretName"]]
        ]
        self.assertIn(runner["args"][runner["args"].index("--spec") + 1], files)
        self.assertIn(runner["envFrom"][0]["secretRef"]["name"], stored)
        self.assertIn({"name": "JERN_LOG_FORMAT", "value": "json"}, runner["env"])

        default = re.search(r"\| `grace_s` \| (\d+) ", (DEPLOY.parent / "docs/limits.md").read_text())
        self.assertGreaterEqual(pod["spec"]["terminationGracePeriodSeconds"], int(default[1]) + 30)

    def test_a_namespace_that_forbids_privilege_refuses_the_pod(self):
        self.namespace("guarded", "baseline")
        self.sh(f"{CREATE} --namespace guarded", MANIFEST)
        self.wait_until("the pod is refused", lambda: "privileged=true" in str(self.listed("events", "guarded")))
        self.assertEqual(self.listed("pods", "guarded"), [])

    def test_a_broken_manifest_is_refused(self):
        create = f"{CREATE} --dry-run=server"
        self.sh(create, MANIFEST)
        for right, wrong, complaint in [
            ("terminationGracePeriodSeconds", "terminationGraceSeconds", "strict decoding error: unknown field"),
            ("restartPolicy: Never", "restartPolicy: Always", "spec.template.spec.restartPolicy"),
        ]:
            result = self.attempt(create, MANIFEST.replace(right, wrong))
            self.assertEqual(result.returncode, 1)
            self.assertIn(complaint, result.stderr)
