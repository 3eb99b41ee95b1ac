//! The model calls, their tokens, and what they cost.

use super::*;
use crate::{LlmResponse, Price, Usage};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ModelFacts {
    pub name: Option<String>,
    pub calls: u64,
    /// Calls whose reply was cut off.
    pub incomplete: u64,
    /// Calls that were answered without usage. Their tokens are unknown, not zero.
    pub unmetered: u64,
    /// Where the prices of the estimate came from.
    pub priced_by: Option<String>,
    /// The uses of what providers bill apart from text, such as `web_search`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub extras: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Tokens {
    /// With cache reads and writes in full.
    pub input: u64,
    pub output: u64,
    /// What counts towards the cap: cache reads at a tenth, and the rest in full.
    pub counted: u64,
    pub cap: u64,
}

#[derive(Default)]
pub(super) struct ModelSection {
    answered_calls: u64,
}

impl Section for ModelSection {
    fn add(&mut self, receipt: &mut Receipt, event: &Event) {
        match event {
            Event::RunStarted(started) => {
                receipt.model.name = started.model.clone();
                receipt.tokens.cap = started.cloud.token_cap;
                receipt.spend_usd = Some(0.0);
            }
            Event::LlmCall { .. } => receipt.model.calls += 1,
            Event::LlmResponse(response) => {
                self.answered_calls += 1;
                add_response(receipt, response);
            }
            _ => {}
        }
    }

    fn add_detail(&mut self, receipt: &mut Receipt, detail: &Detail) {
        let Detail::ModelExtra { name, uses, usd, .. } = detail else { return };
        if receipt.model.extras.len() < MAX_KEPT {
            add(receipt.model.extras.entry(name.clone()).or_default(), *uses);
        }
        receipt.spend_usd = receipt.spend_usd.zip(*usd).map(|(so_far, usd)| so_far + usd);
    }

    fn finish(&self, receipt: &mut Receipt) {
        let unanswered = receipt.model.calls.saturating_sub(self.answered_calls);
        receipt.model.incomplete += unanswered;
        receipt.model.unmetered += unanswered;
        receipt.spend_usd = receipt.spend_usd.filter(|_| unanswered == 0).map(to_millionths);
    }

    fn rows(&self, receipt: &Receipt) -> Vec<Row> {
        vec![
            ("Model", model_row(receipt)),
            ("Tokens", tokens_row(receipt)),
            ("Estimated spend", spend_row(receipt)),
        ]
    }
}

fn model_row(receipt: &Receipt) -> String {
    let model = &receipt.model;
    if model.calls == 0 && receipt.agent == "script" {
        return "no model: a script made the tool calls".to_owned();
    }
    if model.calls == 0 && model.name.is_none() {
        return "no model call went through the runner".to_owned();
    }
    clauses([
        Some(format!(
            "{}, {}",
            item(model.name.as_deref().unwrap_or("unnamed")),
            plural(model.calls, "call")
        )),
        (model.incomplete > 0).then(|| format!("{} incomplete", model.incomplete)),
        labelled(
            "also billed",
            model.extras.iter().map(|(name, uses)| format!("{} ×{}", item(name), grouped(*uses))),
        ),
    ])
}

fn tokens_row(receipt: &Receipt) -> String {
    let tokens = &receipt.tokens;
    if receipt.model.calls == 0 {
        return "none".to_owned();
    }
    clauses([
        Some(format!("{} in, {} out", grouped(tokens.input), grouped(tokens.output))),
        Some(format!("{} of at most {} counted", grouped(tokens.counted), grouped(tokens.cap))),
        (receipt.model.unmetered > 0)
            .then(|| format!("unknown for {}", plural(receipt.model.unmetered, "call"))),
    ])
}

fn spend_row(receipt: &Receipt) -> String {
    match receipt.spend_usd {
        None => "unknown".to_owned(),
        Some(_) if receipt.model.calls == 0 => "none".to_owned(),
        Some(spend) => {
            format!("{} at {}", dollars(spend), receipt.model.priced_by.as_deref().unwrap_or("list prices"))
        }
    }
}

fn add_response(receipt: &mut Receipt, response: &LlmResponse) {
    let Receipt { model, tokens, spend_usd, .. } = receipt;
    model.name = model.name.take().or(response.model.clone());
    model.priced_by = response.priced_by.clone().or(model.priced_by.take());
    model.incomplete += u64::from(!response.complete);
    let Some(usage) = response.response.usage else {
        // A provider's refusal costs nothing. The cost of any other call without usage is unknown.
        if response.status < 300 {
            model.unmetered += 1;
            *spend_usd = None;
        }
        return;
    };
    add(&mut tokens.input, usage.input_tokens);
    add(&mut tokens.input, usage.cache_read_input_tokens);
    add(&mut tokens.input, usage.cache_creation_input_tokens);
    add(&mut tokens.output, usage.output_tokens);
    add(&mut tokens.counted, usage.counted);
    *spend_usd = spend_usd.zip(response.price).map(|(so_far, price)| so_far + price.of(&usage));
}

impl Price {
    /// What a call with this usage costs, in dollars.
    pub fn of(&self, usage: &Usage) -> f64 {
        let parts = [
            (usage.input_tokens, self.input),
            (usage.cache_read_input_tokens, self.cache_read.unwrap_or(self.input)),
            (usage.cache_creation_input_tokens, self.cache_write.unwrap_or(self.input)),
            (usage.output_tokens, self.output),
        ];
        parts.iter().map(|(tokens, per_million)| *tokens as f64 * per_million / 1e6).sum()
    }
}
