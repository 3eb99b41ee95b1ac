//! The spec's `gateway`, its prices, and how an agent is pointed at it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jern_evidence::{Event, LlmResponse, ModelReply, Prefix, Price, Usage};
use jern_gateway::{Config, Gateway};
use jern_policy::Policy;
use serde::Deserialize;
use tokio::net::TcpListener;

use crate::confine::Confiner;
use crate::fault::Fault;
use crate::plan::GatewayPlan;
use crate::record::Recorder;
use crate::spec::read_optional;
use crate::support::random_hex;
use crate::variables::{self, Variables};

pub(crate) const KEY_NAME: &str = "gateway.key";

#[derive(Deserialize)]
struct PriceList {
    date: String,
    models: BTreeMap<String, Price>,
}

/// A gateway that is serving, as the agent is to find it.
pub(crate) struct Served {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) variables: Variables,
}

pub(crate) fn serve(
    settings: &GatewayPlan,
    confiner: &Confiner,
    policy: &Policy,
    listener: TcpListener,
) -> Result<Served, Fault> {
    let plan = &confiner.plan;
    let url = format!("http://{}", listener.local_addr()?);
    let stand_in = format!("sk-jern-{}", random_hex()?);
    let credential = settings.key.clone();
    let key = move || {
        let credential = credential.clone();
        Box::pin(async move { read_optional(credential.as_ref(), KEY_NAME).await.map_err(String::from) }) as _
    };
    let config = Config {
        url: settings.url.as_str().to_owned(),
        key: Box::new(key),
        stand_in: stand_in.clone(),
        model: plan.agent.model.clone(),
        cap: plan.limits.tokens,
        // Where any host may be reached, there is no proxy to get round.
        allows_provider_tools: policy.hosts().iter().any(|entry| entry.to_string() == "*"),
        connector: plan.connector.clone(),
    };
    let prices = Prices {
        list: serde_json::from_str(include_str!("prices.json")).map_err(Fault::broken)?,
        overrides: settings.prices.clone(),
    };
    let cap = config.cap;
    let recorder = confiner.recorder.clone();
    let gateway = Gateway::new(config, move |event| record(&recorder, &prices, cap, event));
    gateway.serve(listener);
    let variables = variables::of([
        ("ANTHROPIC_BASE_URL", url.as_str()),
        ("OPENAI_BASE_URL", &format!("{url}/v1")),
        ("ANTHROPIC_API_KEY", &stand_in),
        ("OPENAI_API_KEY", &stand_in),
    ]);
    Ok(Served { gateway, variables })
}

struct Prices {
    list: PriceList,
    overrides: BTreeMap<String, Price>,
}

impl Prices {
    /// A model's price, and where it came from. A dated snapshot costs what its model does.
    fn of(&self, model: &str) -> Option<(Price, String)> {
        let is_date = |rest: &str| {
            rest.len() >= 9
                && rest.starts_with("-20")
                && rest.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())
        };
        let find = |prices: &BTreeMap<String, Price>| {
            prices
                .get(model)
                .or_else(|| {
                    prices
                        .iter()
                        .find(|(name, _)| model.strip_prefix(*name).is_some_and(is_date))
                        .map(|(_, price)| price)
                })
                .copied()
        };
        let listed = || Some((find(&self.list.models)?, format!("list prices of {}", self.list.date)));
        find(&self.overrides).map(|price| (price, "the operator's prices".to_owned())).or_else(listed)
    }
}

fn record(recorder: &Recorder, prices: &Prices, cap: u64, event: jern_gateway::Event) -> bool {
    use jern_gateway::Event as Model;
    recorder.record(match event {
        Model::Called { id, path, request, prefix } => {
            let prefix =
                prefix.map(|prefix| Prefix { call: prefix.call, items: prefix.items, same: prefix.same });
            Event::LlmCall { id, route: path, request, prefix }
        }
        Model::Replied(reply) => {
            recorder.console.step(&format!(
                "model call {}: {} of at most {cap} tokens counted",
                reply.id, reply.counted_so_far
            ));
            let usage = reply.usage.map(|usage| Usage {
                input_tokens: usage.fresh_input,
                cache_read_input_tokens: usage.cache_read,
                cache_creation_input_tokens: usage.cache_write,
                output_tokens: usage.output,
                counted: usage.counted(),
            });
            let (price, priced_by) = reply.model.as_deref().and_then(|model| prices.of(model)).unzip();
            let response = ModelReply { usage, body: reply.body };
            Event::LlmResponse(
                LlmResponse {
                    id: reply.id,
                    model: reply.model,
                    status: reply.status,
                    complete: reply.is_complete,
                    response,
                    price,
                    priced_by,
                }
                .into(),
            )
        }
        Model::Refused { why } => {
            recorder.console.refusal(&why);
            Event::LlmRefused { why }
        }
        Model::CapReached { limit, tokens } => Event::HardTokenBudgetDenied { limit, tokens },
    })
}
