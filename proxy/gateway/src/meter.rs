//! Reading usage from a reply, streamed or not. Only the few fields that are needed are parsed.

use jern_json::Raw;

use crate::Usage;
use crate::request::LONGEST_MODEL_NAME;
use crate::route::Route;
use crate::usage::{Bill, Pass};

/// Further passes of one call are added to the last.
const MAX_PASSES: usize = 1000;
const LONGEST_WORD: usize = 64;
/// The types of a response's output that OpenAI bills by the use, each with its name on a [`Bill`].
const BILLED_OUTPUT: [(&str, &str); 4] = [
    ("web_search_call", Bill::WEB_SEARCH),
    ("file_search_call", Bill::FILE_SEARCH),
    ("code_interpreter_call", "code_interpreter"),
    ("image_generation_call", "image_generation"),
];

/// The counts of a `usage` as the provider gives them. They are running totals, so the latest of each counts.
#[derive(Default)]
struct Counts {
    input: Option<u64>,
    output: Option<u64>,
    total: Option<u64>,
    cache_read: Option<u64>,
    cache_write: Option<u64>,
    long_cache_write: Option<u64>,
    audio_input: Option<u64>,
    audio_output: Option<u64>,
    web_searches: Option<u64>,
}

pub(crate) struct Meter {
    pub(crate) route: Route,
    pub(crate) model: Option<String>,
    /// Whether a stream has had its last event.
    pub(crate) has_ended: bool,
    /// Whether that event was the provider's error.
    pub(crate) has_failed: bool,
    /// The size of the stream's deltas so far, for a call that ends before its usage comes.
    pub(crate) delta_bytes: u64,
    counts: Counts,
    /// What those of `bill.passes` used that `counts` repeat.
    repeated: Usage,
    /// It has the passes that the provider listed, and not yet `counts`.
    bill: Bill,
}

impl Meter {
    pub(crate) fn new(route: Route) -> Self {
        Self {
            route,
            model: None,
            has_ended: false,
            has_failed: false,
            delta_bytes: 0,
            counts: Counts::default(),
            repeated: Usage::default(),
            bill: Bill::default(),
        }
    }

    /// Takes a whole reply, or one event's data.
    pub(crate) fn read(&mut self, json: &[u8]) {
        self.has_ended |= json == b"[DONE]";
        let Some(event) = Raw::new(json) else { return };
        let [kind, error, delta, choices, item, message, response] =
            event.pick(["type", "error", "delta", "choices", "item", "message", "response"]);
        let is_one_of = |kinds: &[&str]| kinds.iter().any(|known| kind.is(known));
        self.has_failed |= is_one_of(&["error", "response.failed"]) || error.is_object();
        self.has_ended |=
            self.has_failed || is_one_of(&["message_stop", "response.completed", "response.incomplete"]);
        let deltas = choices.items().map(|choice| choice.get("delta")).chain([delta]);
        self.delta_bytes += deltas.map(|delta| delta.bytes().len() as u64).sum::<u64>();
        if kind.is("response.output_item.done") {
            count_billed_output(item, &mut self.bill);
        }
        self.read_reply([message, response].into_iter().find(|inner| inner.is_object()).unwrap_or(event));
    }

    fn read_reply(&mut self, reply: Raw) {
        let [model, usage, service, output] = reply.pick(["model", "usage", "service_tier", "output"]);
        self.model = model.text(LONGEST_MODEL_NAME).or(self.model.take());
        self.counts.update(usage);

        // A stream's last event lists again the items that came one by one.
        let mut listed = Bill::default();
        for item in output.items() {
            count_billed_output(item, &mut listed);
        }
        for (name, uses) in listed.extras {
            let counted = self.bill.extras.entry(name).or_default();
            *counted = uses.max(*counted);
        }

        let [speed, place, iterations] = usage.pick(["speed", "inference_geo", "iterations"]);
        let service = if speed.is("fast") { speed } else { service };
        self.bill.service = service.text(LONGEST_WORD).or(self.bill.service.take());
        self.bill.is_us_only |= place.is("us");
        if iterations.items().next().is_some() {
            self.read_iterations(iterations);
        }
    }

    /// Anthropic lists each pass. Its own totals leave out compactions, advisors, and models that declined.
    fn read_iterations(&mut self, iterations: Raw) {
        self.bill.passes.clear();
        self.repeated = Usage::default();
        for iteration in iterations.items() {
            let [kind, model] = iteration.pick(["type", "model"]);
            let mut counts = Counts::default();
            counts.update(iteration);
            let pass = Pass { model: model.text(LONGEST_MODEL_NAME), ..counts.pass(self.route) };
            if kind.is("message") || kind.is("fallback_message") {
                self.repeated = self.repeated.combined(pass.usage, u64::saturating_add);
            }
            match self.bill.passes.get_mut(MAX_PASSES - 1) {
                Some(last) => last.usage = last.usage.combined(pass.usage, u64::saturating_add),
                None => self.bill.passes.push(pass),
            }
        }
    }

    /// It has no pass unless both input and output were given.
    pub(crate) fn bill(&self) -> Bill {
        let Counts { input, output, audio_input, audio_output, web_searches, .. } = self.counts;
        let mut bill = self.bill.clone();
        if input.is_some() && output.is_some() {
            let totals = self.counts.pass(self.route);
            let usage = totals.usage.combined(self.repeated, u64::saturating_sub);
            let long_cache_write = totals.long_cache_write.min(usage.cache_write);
            if bill.passes.is_empty() || usage != Usage::default() {
                bill.passes.push(Pass { usage, long_cache_write, model: None });
            }
        }
        let audio = audio_input.unwrap_or(0).saturating_add(audio_output.unwrap_or(0));
        for (name, uses) in [("audio_tokens", audio), (Bill::WEB_SEARCH, web_searches.unwrap_or(0))] {
            if uses > 0 {
                bill.extras.insert(name, uses);
            }
        }
        bill
    }
}

fn count_billed_output(item: Raw, bill: &mut Bill) {
    let [kind, action] = item.pick(["type", "action"]);
    // Opening a page that a search found is part of that search.
    let is_free = ["open_page", "find_in_page"].iter().any(|free| action.get("type").is(free));
    if let Some((_, name)) = BILLED_OUTPUT.iter().find(|(billed, _)| kind.is(billed) && !is_free) {
        *bill.extras.entry(name).or_default() += 1;
    }
}

impl Counts {
    fn update(&mut self, usage: Raw) {
        let latest = |count: &mut Option<u64>, places: &[&[&str]]| {
            let at = |keys: &&[&str]| keys.iter().fold(usage, |value, key| value.get(key)).as_u64();
            *count = places.iter().find_map(at).or(*count);
        };
        latest(&mut self.input, &[&["input_tokens"], &["prompt_tokens"]]);
        latest(&mut self.output, &[&["output_tokens"], &["completion_tokens"]]);
        latest(&mut self.total, &[&["total_tokens"]]);
        latest(
            &mut self.cache_read,
            &[
                &["cache_read_input_tokens"],
                &["input_tokens_details", "cached_tokens"],
                &["prompt_tokens_details", "cached_tokens"],
                &["prompt_cache_hit_tokens"],
            ],
        );
        latest(
            &mut self.cache_write,
            &[
                &["cache_creation_input_tokens"],
                &["input_tokens_details", "cache_write_tokens"],
                &["prompt_tokens_details", "cache_write_tokens"],
            ],
        );
        latest(
            &mut self.long_cache_write,
            &[
                &["cache_creation", "ephemeral_1h_input_tokens"],
                &["input_tokens_details", "cache_write_tokens_details", "ttl_12h_tokens"],
            ],
        );
        latest(&mut self.audio_input, &[&["prompt_tokens_details", "audio_tokens"]]);
        latest(&mut self.audio_output, &[&["completion_tokens_details", "audio_tokens"]]);
        latest(&mut self.web_searches, &[&["server_tool_use", "web_search_requests"]]);
    }

    fn pass(&self, route: Route) -> Pass {
        let [input, output, total, cache_read, cache_write, long_cache_write] =
            [self.input, self.output, self.total, self.cache_read, self.cache_write, self.long_cache_write]
                .map(Option::unwrap_or_default);
        let mut usage = Usage { fresh_input: input, cache_read, cache_write, output };
        // OpenAI's input includes what was cached, and Anthropic's does not.
        if route != Route::Messages {
            usage.fresh_input = input.saturating_sub(cache_read).saturating_sub(cache_write);
            // Some servers of this API bill reasoning, and show it only in the total.
            usage.output = output.max(total.saturating_sub(usage.all_input()));
        }
        Pass { model: None, usage, long_cache_write: long_cache_write.min(cache_write) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn bill(route: Route, events: &[Value]) -> Bill {
        let mut meter = Meter::new(route);
        for event in events {
            meter.read(event.to_string().as_bytes());
        }
        meter.bill()
    }

    fn in_and_out(route: Route, usage: Value) -> (u64, u64) {
        let usage = bill(route, &[json!({"usage": usage})]).usage().unwrap();
        (usage.all_input(), usage.output)
    }

    fn pass(kind: &str, input: u64, output: u64) -> Value {
        json!({"type": kind, "input_tokens": input, "output_tokens": output})
    }

    #[test]
    fn running_totals_are_not_added_and_a_null_changes_nothing() {
        let first = json!({"input_tokens": 20, "cache_read_input_tokens": 501, "cache_creation_input_tokens": 80, "output_tokens": 1});
        let last = json!({"input_tokens": 20, "cache_read_input_tokens": null, "output_tokens": 33});
        let events = [json!({"message": {"usage": first}}), json!({"usage": last})];
        let usage = bill(Route::Messages, &events).usage().unwrap();
        assert_eq!(usage, Usage { fresh_input: 20, cache_read: 501, cache_write: 80, output: 33 });
        assert_eq!(usage.counted(), 184);
    }

    #[test]
    fn every_pass_is_counted_once() {
        let cases = [
            (vec![pass("compaction", 160_000, 2000), pass("message", 500, 50)], (160_500, 2050)),
            (vec![pass("compaction", 160_000, 2000)], (160_500, 2050)),
            (
                vec![pass("message", 200, 20), pass("advisor_message", 900, 9), pass("message", 300, 30)],
                (1400, 59),
            ),
            (vec![pass("message", 535, 7), pass("fallback_message", 500, 50)], (1035, 57)),
            (vec![pass("a_later_kind", 1, 1); 2 * MAX_PASSES], (2500, 2050)),
            (vec![], (500, 50)),
        ];
        for (iterations, expected) in cases {
            let usage = json!({"input_tokens": 500, "output_tokens": 50, "iterations": iterations});
            assert_eq!(in_and_out(Route::Messages, usage), expected);
        }
    }

    #[test]
    fn openais_cache_writes_are_part_of_its_input() {
        let details = json!({"cached_tokens": 60, "cache_write_tokens": 30});
        let reply =
            json!({"usage": {"input_tokens": 100, "input_tokens_details": details, "output_tokens": 5}});
        let expected = Usage { fresh_input: 10, cache_read: 60, cache_write: 30, output: 5 };
        assert_eq!(bill(Route::Responses, &[reply]).usage(), Some(expected));
    }

    #[test]
    fn reasoning_that_shows_only_in_the_total_is_output() {
        let usage = json!({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115});
        assert_eq!(in_and_out(Route::Chat, usage), (10, 105));
    }

    #[test]
    fn a_search_that_a_stream_reports_twice_is_billed_once() {
        let search = json!({"type": "web_search_call", "action": {"type": "search"}});
        let opened = json!({"type": "web_search_call", "action": {"type": "open_page"}});
        let events = [
            json!({"type": "response.output_item.done", "item": search}),
            json!({"type": "response.completed", "response": {"output": [search, opened]}}),
        ];
        assert_eq!(bill(Route::Responses, &events).extras, [(Bill::WEB_SEARCH, 1)].into());
    }
}
