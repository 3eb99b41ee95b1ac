//! A git host with Git LFS, on loopback.

use std::process::Command;

use serde_json::{Value, json};

use super::{Run, World, test_program};

impl World {
    /// Serves the bare repositories in the folder `host`, with `git_host.py`.
    pub(crate) fn git_host(&self, port: u16) {
        self.write("token", "host-canary").write(&format!("host-{port}.log"), "");
        self.serve(
            port,
            Command::new("/usr/bin/python3").arg(test_program("git_host.py")).arg(port.to_string()),
        );
    }

    /// A line for each request that reached a host: its path, and `login` or `anonymous`.
    pub(crate) fn git_host_log(&self, port: u16) -> String {
        std::fs::read_to_string(self.path(&format!("host-{port}.log"))).unwrap()
    }

    /// The spec whose source is `host/team/app.git`, on a host that this starts on port 9300.
    pub(crate) fn hosted(&self) -> Value {
        self.git_host(9300);
        json!({"repo": {"source": "http://127.0.0.1:9300/team/app.git", "token": {"file": "token"}}})
    }
}

impl Run {
    /// The receipt's notes on the repository, one a line.
    pub(crate) fn notes(&self) -> String {
        let files = self.receipt["files"].as_object().unwrap();
        let notes = files.get("notes").into_iter().flat_map(|notes| notes.as_array().unwrap());
        notes.map(|note| format!("{}\n", note.as_str().unwrap())).collect()
    }
}
