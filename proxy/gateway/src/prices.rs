//! What a call costs, at the operator's prices or at those of `prices.json`, which `scripts/refresh-prices` writes.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::pin::without_context_size;
use crate::usage::{Bill, Pass};

/// What Anthropic adds for keeping inference within the United States.
const US_ONLY_FACTOR: f64 = 1.1;
/// The makers' names, as a router puts them before a model's.
const MAKERS: [&str; 2] = ["anthropic/", "openai/"];

/// Dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Rates {
    /// For input that is not cached.
    pub input: f64,
    /// For what the model writes.
    pub output: f64,
    /// Without it, the rate of input.
    pub cache_read: Option<f64>,
    /// Without it, the rate of input.
    pub cache_write: Option<f64>,
    /// Without it, what such a write costs is unknown.
    long_cache_write: Option<f64>,
}

impl Rates {
    /// Rates that are the same however long the input is, and however long it is cached.
    pub fn flat(input: f64, output: f64, cache_read: Option<f64>, cache_write: Option<f64>) -> Self {
        Self { input, output, cache_read, cache_write, long_cache_write: Some(cache_write.unwrap_or(input)) }
    }
}

/// What one call cost.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Cost {
    /// What the call paid for each kind of token, on average. Absent if a price is unknown.
    pub rates: Option<Rates>,
    /// Where they came from.
    pub source: Option<String>,
    /// What is billed apart from the tokens of text.
    pub extras: Vec<Extra>,
}

/// Something that a provider bills by the use, such as a web search.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Extra {
    /// As in `web_search`.
    pub name: &'static str,
    /// How many.
    pub uses: u64,
    /// Dollars for all of them. Absent if the price is unknown.
    pub usd: Option<f64>,
}

/// The prices of an attempt.
#[derive(Debug)]
pub struct Prices {
    list: List,
    operators: BTreeMap<String, Rates>,
}

#[derive(Debug, Deserialize)]
struct List {
    date: String,
    models: Vec<Model>,
}

#[derive(Debug, Deserialize)]
struct Model {
    names: Vec<String>,
    #[serde(default)]
    prefixes: Vec<String>,
    /// From the shortest input.
    tiers: Vec<Tier>,
    /// The tiers of each faster or slower service.
    #[serde(default)]
    services: BTreeMap<String, Vec<Tier>>,
    /// Dollars for a thousand uses.
    #[serde(default)]
    extras: BTreeMap<String, f64>,
}

#[derive(Debug, Deserialize)]
struct Tier {
    /// All tokens of a pass have these rates if its input is longer than this.
    above: Option<u64>,
    #[serde(flatten)]
    rates: Rates,
}

impl Prices {
    /// The built-in list, and the operator's own prices, which come first.
    pub fn new(operators: BTreeMap<String, Rates>) -> serde_json::Result<Self> {
        Ok(Self { list: serde_json::from_str(include_str!("prices.json"))?, operators })
    }

    /// The cost of a call to `model`.
    pub fn cost(&self, model: &str, bill: &Bill) -> Cost {
        let extra = |(&name, &uses): (&&'static str, &u64)| {
            let price = self.listed(model).and_then(|listed| listed.extras.get(name));
            Extra { name, uses, usd: price.map(|for_thousand| for_thousand * uses as f64 / 1000.0) }
        };
        let unused = [Pass::default()];
        let passes = if bill.passes.is_empty() { &unused[..] } else { &bill.passes };
        let priced: Option<Vec<_>> =
            passes.iter().map(|pass| Some((pass, self.rates(model, pass, bill)?))).collect();
        let rates = priced.and_then(|passes| average(&passes));
        let source = match self.operators_own(model) {
            Some(_) => "the operator's prices".to_owned(),
            None => format!("list prices of {}", self.list.date),
        };
        Cost { rates, source: rates.map(|_| source), extras: bill.extras.iter().map(extra).collect() }
    }

    fn rates(&self, asked: &str, pass: &Pass, bill: &Bill) -> Option<Rates> {
        let model = pass.model.as_deref().unwrap_or(asked);
        // A pass may name the asked model as its maker does, and not as the operator's gateway does.
        let own = self.operators_own(model);
        let own = own.or_else(|| self.operators_own(asked).filter(|_| self.is_same(model, asked)));
        if own.is_some() {
            return own;
        }
        let listed = self.listed(model)?;
        let tiers =
            bill.service.as_ref().and_then(|service| listed.services.get(service)).unwrap_or(&listed.tiers);
        let tier =
            tiers.iter().rfind(|tier| tier.above.is_none_or(|above| pass.usage.all_input() > above))?;
        Some(if bill.is_us_only { scaled(tier.rates, US_ONLY_FACTOR) } else { tier.rates })
    }

    fn operators_own(&self, model: &str) -> Option<Rates> {
        let exact = self.operators.get(model);
        let others = || {
            let is_model =
                |name: &str| is_snapshot_of(without_context_size(model), without_context_size(name));
            self.operators.iter().find(|(name, _)| is_model(name)).map(|(_, rates)| rates)
        };
        exact.or_else(others).copied()
    }

    fn is_same(&self, one: &str, other: &str) -> bool {
        self.listed(one).zip(self.listed(other)).is_some_and(|(one, other)| std::ptr::eq(one, other))
    }

    fn listed(&self, model: &str) -> Option<&Model> {
        let model = without_context_size(model);
        let model = MAKERS.iter().find_map(|maker| model.strip_prefix(maker)).unwrap_or(model);
        let has_prefix = |prefix: &String| {
            // `claude-opus-4-1` is no beginning of `claude-opus-4-10`, and what follows a colon changes the price.
            model
                .strip_prefix(prefix)
                .is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit() || c == ':'))
        };
        let find = |is_it: &dyn Fn(&Model) -> bool| self.list.models.iter().find(|listed| is_it(listed));
        find(&|listed| listed.names.iter().any(|name| name == model))
            .or_else(|| find(&|listed| listed.names.iter().any(|name| is_snapshot_of(model, name))))
            .or_else(|| find(&|listed| listed.prefixes.iter().any(has_prefix)))
    }
}

/// Whether `model` is `name`, with or without a date.
fn is_snapshot_of(model: &str, name: &str) -> bool {
    let is_date = |date: &str| {
        date.len() >= 8
            && date.starts_with("20")
            && date.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())
    };
    model
        .strip_prefix(name)
        .is_some_and(|rest| rest.is_empty() || rest.strip_prefix(['-', '@']).is_some_and(is_date))
}

fn scaled(rates: Rates, factor: f64) -> Rates {
    let scale = |rate: f64| rate * factor;
    Rates {
        input: scale(rates.input),
        output: scale(rates.output),
        cache_read: rates.cache_read.map(scale),
        cache_write: rates.cache_write.map(scale),
        long_cache_write: rates.long_cache_write.map(scale),
    }
}

/// The rates at which the tokens of all passes together cost what they do apart.
fn average(passes: &[(&Pass, Rates)]) -> Option<Rates> {
    let [mut input, mut output, mut read, mut write] = [const { Vec::new() }; 4];
    for (Pass { usage, long_cache_write, .. }, rates) in passes {
        input.push((usage.fresh_input, rates.input));
        output.push((usage.output, rates.output));
        read.push((usage.cache_read, rates.cache_read.unwrap_or(rates.input)));
        write.push((
            usage.cache_write.saturating_sub(*long_cache_write),
            rates.cache_write.unwrap_or(rates.input),
        ));
        if *long_cache_write > 0 {
            write.push((*long_cache_write, rates.long_cache_write?));
        }
    }
    Some(Rates::flat(mean(&input)?, mean(&output)?, mean(&read), mean(&write)))
}

/// The mean of rates, each weighted by its tokens.
fn mean(rates: &[(u64, f64)]) -> Option<f64> {
    let (_, first) = *rates.first()?;
    let tokens: f64 = rates.iter().map(|(tokens, _)| *tokens as f64).sum();
    let beyond_first: f64 = rates.iter().map(|(tokens, rate)| *tokens as f64 * (rate - first)).sum();
    Some(first + beyond_first / tokens.max(1.0))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::meter::Meter;
    use crate::route::Route;

    /// A list of its own, so that a refresh of the real one changes no test of the rules.
    fn prices() -> Prices {
        let tier = |above: Option<u64>, input: f64| json!({"above": above, "input": input, "output": 10.0 * input, "cache_write": 2.0 * input, "long_cache_write": 3.0 * input});
        let models = json!([
            {"names": ["a-1"], "prefixes": ["a-1"], "tiers": [tier(None, 1.0), tier(Some(1000), 2.0)],
             "services": {"fast": [tier(None, 5.0)]}, "extras": {"web_search": 10}},
            {"names": ["b"], "tiers": [{"input": 100, "output": 1000}]},
        ]);
        let list = serde_json::from_value(json!({"date": "today", "models": models})).unwrap();
        Prices { list, operators: [("own".to_owned(), Rates::flat(7.0, 7.0, None, None))].into() }
    }

    /// In millionths of a dollar, reckoned as the receipt reckons it.
    fn cost(model: &str, usage: Value) -> Option<f64> {
        let mut meter = Meter::new(Route::Messages);
        let mut whole = json!({"input_tokens": 1000, "output_tokens": 0});
        whole.as_object_mut().unwrap().extend(usage.as_object().unwrap().clone());
        meter.read(json!({"usage": whole}).to_string().as_bytes());
        let bill = meter.bill();
        let usage = bill.usage().unwrap();
        let Cost { rates, extras, .. } = prices().cost(model, &bill);
        let rates = rates?;
        let tokens = usage.fresh_input as f64 * rates.input
            + usage.cache_read as f64 * rates.cache_read?
            + usage.cache_write as f64 * rates.cache_write?
            + usage.output as f64 * rates.output;
        Some((tokens + 1e6 * extras.iter().map(|extra| extra.usd).sum::<Option<f64>>()?).round())
    }

    #[test]
    fn a_model_is_known_by_its_snapshots_and_by_no_other_models_name() {
        for model in ["a-1", "a-1-20260101", "a-1@20260101", "a-1-latest", "anthropic/a-1", "a-1[1m]"] {
            assert_eq!(cost(model, json!({})), Some(1000.0), "{model}");
        }
        for model in ["a-10", "a-1:online", "b-pro", "c"] {
            assert_eq!(cost(model, json!({})), None, "{model}");
        }
        assert_eq!(cost("own-2026-01-01", json!({})), Some(7000.0));
    }

    #[test]
    fn past_a_tier_all_tokens_have_its_rates() {
        assert_eq!(cost("a-1", json!({"cache_read_input_tokens": 1, "output_tokens": 1})), Some(2022.0));
    }

    #[test]
    fn a_write_for_an_hour_has_its_own_rate() {
        let usage = json!({"input_tokens": 0, "cache_creation_input_tokens": 30, "cache_creation": {"ephemeral_1h_input_tokens": 10}});
        assert_eq!(cost("a-1", usage.clone()), Some(70.0));
        assert_eq!(cost("b", usage), None);
    }

    #[test]
    fn a_faster_service_has_its_own_rates() {
        assert_eq!(cost("a-1", json!({"speed": "fast"})), Some(5000.0));
    }

    #[test]
    fn inference_within_the_united_states_costs_a_tenth_more() {
        assert_eq!(cost("a-1", json!({"inference_geo": "us"})), Some(1100.0));
    }

    #[test]
    fn each_pass_has_the_rates_of_its_own_model() {
        let advised = |model: &str| json!({"iterations": [{"type": "advisor_message", "model": model, "input_tokens": 3, "output_tokens": 1}]});
        assert_eq!(cost("a-1", advised("b")), Some(2300.0));
        assert_eq!(cost("a-1", advised("c")), None);
    }

    #[test]
    fn a_search_without_a_price_makes_the_cost_unknown() {
        let usage = json!({"server_tool_use": {"web_search_requests": 2}});
        assert_eq!(cost("a-1", usage.clone()), Some(21_000.0));
        assert_eq!(cost("b", usage), None);
    }

    #[test]
    fn every_name_in_the_built_in_list_leads_to_its_own_model() {
        let prices = Prices::new(BTreeMap::new()).unwrap();
        for model in &prices.list.models {
            for name in &model.names {
                assert!(std::ptr::eq(prices.listed(name).unwrap(), model), "{name}");
                assert!(prices.cost(name, &Bill::default()).rates.is_some(), "{name}");
            }
        }
    }
}
