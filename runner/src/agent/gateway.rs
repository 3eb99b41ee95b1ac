//! The spec's `gateway`, its prices, and how an agent is pointed at it.

use std::sync::Arc;

use jern_evidence::{Detail, Event, LlmResponse, ModelReply, Prefix, Price, Usage};
use jern_gateway::{Bill, Config, Gateway, Prices, Rates, Reply};
use jern_policy::Policy;
use tokio::net::TcpListener;

use crate::confine::Confiner;
use crate::fault::Fault;
use crate::plan::GatewayPlan;
use crate::record::Recorder;
use crate::record::console::{self, Gauge};
use crate::spec::read_optional;
use crate::support::{lock, random_hex};
use crate::variables::{self, Variables};

pub(crate) const KEY_NAME: &str = "gateway.key";

/// The attempt's one gateway, which counts for all its rounds.
pub(crate) struct Metered {
    pub(crate) gateway: Arc<Gateway>,
    /// What the agent has in place of the key.
    stand_in: String,
}

pub(crate) fn start(settings: &GatewayPlan, confiner: &Confiner, policy: &Policy) -> Result<Metered, Fault> {
    let plan = &confiner.plan;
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
    let own_prices = settings.prices.iter().map(|(model, price)| {
        (model.clone(), Rates::flat(price.input, price.output, price.cache_read, price.cache_write))
    });
    let prices = Prices::new(own_prices.collect()).map_err(Fault::broken)?;
    let cap = config.cap;
    let recorder = confiner.recorder.clone();
    let gateway = Gateway::with_bills(config, settings.dialect, move |event, bill| {
        record(&recorder, &prices, cap, event, bill)
    });
    lock(&confiner.recorder.console.status).spend_usd = Some(0.0);
    Ok(Metered { gateway, stand_in })
}

impl Metered {
    /// Serves one sandbox. Returns the variables that point an agent at it.
    pub(crate) fn serve(&self, listener: TcpListener) -> std::io::Result<Variables> {
        let url = format!("http://{}", listener.local_addr()?);
        self.gateway.serve(listener);
        Ok(variables::of([
            ("ANTHROPIC_BASE_URL", url.as_str()),
            ("OPENAI_BASE_URL", &format!("{url}/v1")),
            ("ANTHROPIC_API_KEY", &self.stand_in),
            ("OPENAI_API_KEY", &self.stand_in),
        ]))
    }
}

fn record(recorder: &Recorder, prices: &Prices, cap: u64, event: jern_gateway::Event, bill: &Bill) -> bool {
    use jern_gateway::Event as Model;
    recorder.record(match event {
        Model::Called { id, path, request, prefix } => {
            let prefix =
                prefix.map(|prefix| Prefix { call: prefix.call, items: prefix.items, same: prefix.same });
            Event::LlmCall { id, route: path, request, prefix }
        }
        Model::Replied(reply) => {
            let counted = reply.counted_so_far;
            lock(&recorder.console.status).tokens = Some(Gauge { used: counted, limit: Some(cap) });
            if !console::is_watched() {
                recorder
                    .console
                    .step(&format!("model call {}: {counted} of at most {cap} tokens counted", reply.id));
            }
            return record_reply(recorder, prices, reply, bill);
        }
        Model::Refused { why } => {
            recorder.console.refusal(&why);
            Event::LlmRefused { why }
        }
        Model::CapReached { limit, tokens } => Event::HardTokenBudgetDenied { limit, tokens },
    })
}

fn record_reply(recorder: &Recorder, prices: &Prices, reply: Reply, bill: &Bill) -> bool {
    let cost = prices.cost(reply.model.as_deref().unwrap_or_default(), bill);
    for extra in &cost.extras {
        let name = extra.name.to_owned();
        recorder.trace.record_detail(&Detail::ModelExtra {
            id: reply.id,
            name,
            uses: extra.uses,
            usd: extra.usd,
        });
    }
    let usage = reply.usage.map(|usage| Usage {
        input_tokens: usage.fresh_input,
        cache_read_input_tokens: usage.cache_read,
        cache_creation_input_tokens: usage.cache_write,
        output_tokens: usage.output,
        counted: usage.counted(),
    });
    let price = cost.rates.map(|Rates { input, output, cache_read, cache_write, .. }| Price {
        input,
        output,
        cache_read,
        cache_write,
    });
    if let Some(usage) = usage {
        let extras: f64 = cost.extras.iter().filter_map(|extra| extra.usd).sum();
        let spend = &mut lock(&recorder.console.status).spend_usd;
        *spend = spend.zip(price).map(|(so_far, price)| so_far + price.of(&usage) + extras);
    }
    let response = LlmResponse {
        id: reply.id,
        model: reply.model,
        status: reply.status,
        complete: reply.is_complete,
        response: ModelReply { usage, body: reply.body },
        price,
        priced_by: cost.source,
    };
    recorder.record(Event::LlmResponse(response.into()))
}
