//! One policy file: a wrapper with `policy`, `environment` and `test_command`, or a bare policy.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::json::{self, closest};
use crate::rules::{ENVIRONMENT_KEYS, Environment, POLICY_KEYS, Rules};
use crate::tool::{BROWSER_TOOLS, ToolPattern, policy_name, suggest_tool};
use crate::{Digest, HostPattern, Service};

const OPEN: &str = include_str!("open.json");

/// The keys that stand beside the policy. Old baselines have `services` here.
const WRAPPER_KEYS: [&str; 5] = ["policy", "environment", "test_command", "services", "$schema"];

/// What a file is to an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The spec's baseline, or the repository's `.jern/baseline.json`.
    Baseline,
    /// Open, or a profile file of the operator's.
    Profile,
    /// The repository's `jern.json`, whose grants need trust.
    JernJson,
}

/// One policy file, parsed and checked.
#[derive(Clone, Debug)]
pub struct Document {
    /// What it is to the attempt.
    pub kind: Kind,
    /// Where the file came from, as the receipt shows it.
    pub path: String,
    /// Jern's digest of the `policy` object alone.
    pub digest: Digest,
    /// The hash of the file's bytes, which also covers its hosts, services and test command.
    pub file_sha256: Digest,
    /// The file as text.
    pub text: String,
    pub(crate) rules: Rules,
    pub(crate) environment: Environment,
    pub(crate) test_command: Option<String>,
    pub(crate) warnings: Vec<String>,
    written: Map<String, Value>,
}

impl Document {
    /// The name of the embedded profile.
    pub const OPEN: &str = "open";

    /// Reads a file's bytes. `path` names it in messages and in the receipt.
    pub fn parse(kind: Kind, path: &str, bytes: &[u8]) -> Result<Self, json::Error> {
        let value = json::read_value(path, bytes)?;
        Self::from_value(kind, path, value, bytes).map_err(|fault| json::Error::new(path, fault))
    }

    /// The Open profile: any command, any edit, any public host, and every tool but the browser's.
    pub fn open() -> Result<Self, json::Error> {
        Self::parse(Kind::Profile, Self::OPEN, OPEN.as_bytes())
    }

    fn from_value(kind: Kind, path: &str, value: Value, bytes: &[u8]) -> Result<Self, String> {
        let top: Map<String, Value> = json::from_value(&value).map_err(|fault| fault.to_string())?;
        let (written, rules) = policy_of(kind, &top)?;
        // Ignoring these would leave their hosts open to every request.
        if let Some(key) = stray_network_rules(&top) {
            return Err(format!("unknown key {key:?}; did you mean \"network_rules\" in \"environment\"?"));
        }
        let mut environment: Environment = field(&top, "environment")?.unwrap_or_default();
        for service in field::<Vec<Service>>(&top, "services")?.unwrap_or_default() {
            if !environment.services.contains(&service) {
                environment.services.push(service);
            }
        }
        if kind != Kind::Profile && environment.network_allow.iter().any(HostPattern::is_any) {
            return Err(
                "environment.network_allow: \"*\" is for profiles only; name each host here".to_owned()
            );
        }
        Ok(Self {
            kind,
            path: path.to_owned(),
            digest: Digest::of_policy(&written),
            file_sha256: Digest::of(bytes),
            text: encoding_rs::UTF_8.decode(bytes).0.into_owned(),
            test_command: field(&top, "test_command")?.filter(|command: &String| !command.trim().is_empty()),
            warnings: likely_mistakes(&top, &rules)
                .into_iter()
                .map(|fault| format!("{path}: {fault}"))
                .collect(),
            rules,
            environment,
            written,
        })
    }

    /// Grants the ten browser tools, exactly as if they were written at the end of `allow`.
    pub(crate) fn add_browser(&mut self) {
        for tool in BROWSER_TOOLS.map(policy_name) {
            if !self.rules.allow.iter().any(|entry| entry.to_string() == tool) {
                self.rules.allow.push(ToolPattern::Name(tool));
            }
        }
        self.written.insert("allow".to_owned(), self.rules.allow.iter().map(ToString::to_string).collect());
        self.digest = Digest::of_policy(&self.written);
    }

    /// Whether any of its grants of tools or commands apply.
    pub fn grants_tools(&self) -> bool {
        !self.rules.allow.is_empty() || !self.rules.shell_allow.is_empty()
    }

    /// This source as a baseline in Jern's own dialect, for a runtime that enforces it too.
    pub fn as_baseline(&self) -> String {
        // The runtime reads a `jern.json` by itself, and judges its grants by trust.
        let policy = if self.kind == Kind::JernJson { Map::new() } else { self.written.clone() };
        serde_json::json!({"policy": policy, "test_command": self.test_command}).to_string()
    }

    /// What the receipt calls this kind of source.
    pub fn source(&self) -> &'static str {
        match self.kind {
            Kind::Baseline => "baseline",
            Kind::Profile if self.path == Self::OPEN => Self::OPEN,
            Kind::Profile => "profile",
            Kind::JernJson => "jern.json",
        }
    }

    /// How messages name this source.
    pub fn label(&self) -> String {
        if self.source() == Self::OPEN { "the Open profile" } else { &self.path }.to_owned()
    }
}

fn field<T: DeserializeOwned>(top: &Map<String, Value>, key: &str) -> Result<Option<T>, String> {
    json::from_value(top.get(key).unwrap_or(&Value::Null)).map_err(|fault| fault.within(key).to_string())
}

/// A key that is meant for `environment.network_rules`, and is misspelt or misplaced.
fn stray_network_rules(top: &Map<String, Value>) -> Option<&String> {
    let is_meant = |key: &&String| closest(key, ENVIRONMENT_KEYS) == Some("network_rules");
    let within = top.get("environment").and_then(Value::as_object).into_iter().flat_map(Map::keys);
    top.keys().chain(within.filter(|key| *key != "network_rules")).find(is_meant)
}

/// Finds the policy object, and reads it.
fn policy_of(kind: Kind, top: &Map<String, Value>) -> Result<(Map<String, Value>, Rules), String> {
    let is_wrapped = top.contains_key("policy");
    let written =
        if is_wrapped { field(top, "policy")?.unwrap_or_default() } else { bare_policy(kind, top)? };
    let prefix = if is_wrapped { "policy: " } else { "" };
    if let Some(key) = ENVIRONMENT_KEYS.iter().find(|key| written.contains_key(**key)) {
        return Err(format!(
            "{prefix}unknown key {key:?}; it belongs in the top-level \"environment\" object"
        ));
    }
    let rules = json::from_value(&Value::Object(written.clone()))
        .map_err(|fault| if is_wrapped { fault.within("policy") } else { fault }.to_string())?;
    Ok((written, rules))
}

/// The policy of a file that has no `policy` key.
fn bare_policy(kind: Kind, top: &Map<String, Value>) -> Result<Map<String, Value>, String> {
    let mut rest = top.clone();
    rest.retain(|key, _| !WRAPPER_KEYS.contains(&key.as_str()));
    // Ignoring a misspelt `policy` would drop every restriction in it without a word.
    if let Some(key) = rest.keys().find(|key| closest(key, ["policy"]).is_some()) {
        return Err(format!("unknown key {key:?}; did you mean \"policy\"?"));
    }
    let is_policy_key = |key: &String| POLICY_KEYS.contains(&key.as_str());
    if kind == Kind::JernJson {
        // It holds many settings of the runtime's own, which are none of our business.
        rest.retain(|key, _| is_policy_key(key) || closest(key, POLICY_KEYS).is_some());
    } else if !rest.keys().any(|key| closest(key, POLICY_KEYS).is_some()) {
        rest.clear();
    }
    Ok(rest)
}

/// What the format tolerates but the author can hardly have meant.
fn likely_mistakes(top: &Map<String, Value>, rules: &Rules) -> Vec<String> {
    let mut mistakes = Vec::new();
    let mut misspelt = |object: &Map<String, Value>, known: &[&str]| {
        for key in object.keys().filter(|key| !known.contains(&key.as_str())) {
            if let Some(meant) = closest(key, known.iter().copied()) {
                mistakes.push(format!("the key {key:?} is ignored; did you mean {meant:?}?"));
            }
        }
    };
    misspelt(top, &WRAPPER_KEYS);
    if let Some(environment) = top.get("environment").and_then(Value::as_object) {
        misspelt(environment, &ENVIRONMENT_KEYS);
    }
    if top.contains_key("policy") {
        let misplaced = POLICY_KEYS.iter().filter(|key| top.contains_key(**key));
        mistakes.extend(
            misplaced.map(|key| format!("the top-level {key:?} is ignored; move it into \"policy\"")),
        );
    }
    if top.contains_key("network_allow") {
        mistakes.push("the top-level \"network_allow\" is ignored; move it into \"environment\"".to_owned());
    }
    for entry in rules.allow.iter().chain(&rules.deny) {
        if let ToolPattern::Name(name) = entry
            && let Some(meant) = suggest_tool(name)
        {
            mistakes.push(format!("no tool is called {name:?}; did you mean {meant:?}?"));
        }
    }
    let starred = rules.shell_allow.iter().filter(|entry| entry.to_string().ends_with('*'));
    mistakes.extend(starred.map(|entry| format!("`*` is no wildcard in the shell_allow entry \"{entry}\"")));
    mistakes
}
