//! Where model calls go, and with which key.

use std::collections::BTreeMap;

use jern_evidence::Price;
use jern_gateway::Dialect;

use crate::fault::{Fault, require};
use crate::operator::variable;
use crate::presets::{BEARER_TOKEN, Provider};
use crate::spec::{Credential, ServiceUrl, Spec};

/// Each cloud whose own API the gateway does not speak: its name, the variable that turns Claude Code to it, and how
/// the names of its models begin.
const CLOUDS: [(&str, &str, &[&str]); 3] = [
    ("Amazon Bedrock", "CLAUDE_CODE_USE_BEDROCK", &["amazon-bedrock/", "bedrock/", "arn:aws:bedrock:"]),
    ("Google Vertex AI", "CLAUDE_CODE_USE_VERTEX", &["google-vertex", "vertex_ai/"]),
    ("Microsoft Foundry", "CLAUDE_CODE_USE_FOUNDRY", &["azure/"]),
];

pub(crate) struct GatewayPlan {
    pub(crate) url: ServiceUrl,
    pub(crate) key: Option<Credential>,
    pub(crate) dialect: Dialect,
    /// These win over the built-in list.
    pub(crate) prices: BTreeMap<String, Price>,
}

impl GatewayPlan {
    /// `provider` is that of the preset, if the agent is one.
    pub(super) fn new(spec: &Spec, provider: Option<Provider>) -> Result<Option<Self>, Fault> {
        if provider.is_some() {
            refuse_cloud_variables(|name| spec.agent.env.get(name).cloned(), "agent.env")?;
        }
        let is_dry_run = spec.publish.is_none() && spec.evidence.url.is_none();
        match (&spec.gateway.url, provider) {
            (Some(url), _) => {
                Ok(Some(Self::to(ServiceUrl::parse("gateway.url", url)?, spec.gateway.key.clone(), spec)))
            }
            (None, Some(provider)) if is_dry_run => Self::as_the_operator_has_it(spec, provider).map(Some),
            (None, None) if spec.gateway.key.is_none() => Ok(None),
            (None, _) => Err(Fault::bad("gateway.url: it is missing")),
        }
    }

    /// Goes where the operator's variables send the same agent outside the runner, since their key is meant for there.
    fn as_the_operator_has_it(spec: &Spec, provider: Provider) -> Result<Self, Fault> {
        if provider == Provider::Anthropic {
            refuse_cloud_variables(variable, "the environment")?;
        }
        let own_url = provider.url_variables().iter().find_map(|name| Some((*name, variable(name)?)));
        // Another gateway may well serve a cloud's models under these names.
        if let (None, Some(model)) = (&own_url, &spec.agent.model) {
            refuse_cloud_model(model)?;
        }
        let key_name = provider.key_variable(own_url.is_some());
        let usual_key = Credential { env: Some(key_name.to_owned()), ..Credential::default() };
        let (name, url) = own_url.unwrap_or(("gateway.url", provider.url().to_owned()));
        let key = spec.gateway.key.clone().unwrap_or(usual_key);
        let mut plan = Self::to(ServiceUrl::parse(name, &url)?, Some(key), spec);
        plan.dialect.is_url_versioned = provider == Provider::OpenAi;
        Ok(plan)
    }

    fn to(url: ServiceUrl, key: Option<Credential>, spec: &Spec) -> Self {
        let is_token = key.as_ref().is_some_and(|key| key.env.as_deref() == Some(BEARER_TOKEN));
        let mut dialect = Dialect::default();
        dialect.wants_bearer = spec.gateway.bearer.unwrap_or(is_token);
        Self { url, key, dialect, prices: spec.gateway.prices.clone() }
    }
}

fn refuse_cloud_variables(value_of: impl Fn(&str) -> Option<String>, place: &str) -> Result<(), Fault> {
    for (cloud, name, _) in CLOUDS {
        let value = value_of(name).unwrap_or_default().trim().to_lowercase();
        let is_off = ["", "0", "false", "no", "off"].contains(&value.as_str());
        require(is_off, not_served(&format!("{name} is set in {place}"), cloud))?;
    }
    Ok(())
}

fn refuse_cloud_model(model: &str) -> Result<(), Fault> {
    // Bedrock's own names are like `us.anthropic.claude-…`.
    let model = if model.contains("anthropic.claude") { "bedrock/" } else { model };
    for (cloud, _, starts) in CLOUDS {
        let is_there = starts.iter().any(|start| model.starts_with(start));
        require(!is_there, not_served("agent.model names a cloud's model", cloud))?;
    }
    Ok(())
}

fn not_served(what: &str, cloud: &str) -> String {
    format!(
        "{what}, and the runner cannot meter calls to {cloud}; \
         use the provider's own API, or give gateway.url the address of a gateway that speaks it"
    )
}
