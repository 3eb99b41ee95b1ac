//! What the gateway accepts, holds to the pin, and counts, with curl as the agent.

use crate::gateway::asking;
use crate::harness::*;

/// The status of each reply that `ask` printed.
fn statuses(run: &Run) -> Vec<String> {
    run.log().lines().map(|line| line[line.len() - 3..].to_owned()).collect()
}

#[test]
fn a_version_at_the_end_of_the_url_is_not_sent_twice() {
    let world = World::new();
    asking(
        &world,
        json!({"gateway": {"url": "http://127.0.0.1:9100/api/openai/v1"}}),
        "ask chat/completions ''",
    )
    .ok();
    assert_eq!(world.model_log()[0]["path"], "/api/openai/v1/chat/completions");
}

#[test]
fn a_compaction_is_counted_with_the_message() {
    let pass = |kind: &str, input: u64, output: u64| json!({"type": kind, "input_tokens": input, "output_tokens": output});
    let passes = [pass("compaction", 160_000, 2000), pass("message", 500, 50)];
    let usage = json!({"input_tokens": 500, "output_tokens": 50, "iterations": passes});
    for body in ["", "$streamed"] {
        let run =
            asking(&World::new(), json!({}), &format!("ask messages \"{body}\" -H 'X-Usage: {usage}'")).ok();
        assert_eq!(
            run.fact("/tokens"),
            &json!({"input": 160_500, "output": 2050, "counted": 162_550, "cap": 2_000_000})
        );
    }
}

#[test]
fn a_pinned_request_is_sent_without_its_fallbacks() {
    let world = World::new();
    let script = r#"ask messages ', "fallbacks": [{"model": "m"}, {"model": "big"}]'; ask messages ', "fallbacks": "default"'"#;
    asking(&world, json!({"agent": {"model": "m"}}), script).ok();
    let bodies: Vec<_> = world.model_log().iter().map(|call| call["body"].clone()).collect();
    assert_eq!(bodies, [json!({"model": "m"}), json!({"model": "m"})]);
}

#[test]
fn a_compressed_request_is_judged_like_any_other() {
    let world = World::new();
    let script = r#"packed() { $1 | curl -s -w ' %{http_code}\n' -H "x-api-key: $ANTHROPIC_API_KEY" -H "Content-Encoding: $1" --data-binary @- $OPENAI_BASE_URL/$2; }
        echo '{"model": "m"}' | packed gzip messages; echo '{"model": "m"}' | packed zstd chat/completions
        echo '{"model": "big"}' | packed gzip messages; head -c 40M /dev/zero | packed zstd messages"#;
    let run = asking(&world, json!({"agent": {"model": "m"}}), script).ok();
    assert_eq!(statuses(&run), ["200", "200", "400", "413"]);
    assert_eq!(run.fact("/tokens/counted"), 183 + 103);
}

#[test]
fn a_pin_with_a_context_size_takes_the_model_without_it() {
    let script = "MODEL=claude-opus-4-6 ask messages ''; MODEL=claude-opus-4 ask messages ''";
    let run = asking(&World::new(), json!({"agent": {"model": "claude-opus-4-6[1m]"}}), script).ok();
    assert_eq!(statuses(&run), ["200", "400"]);
}

#[test]
fn only_a_model_that_searches_the_web_is_refused_for_its_name() {
    let world = World::new();
    world.baseline(json!({}));
    let script = "for MODEL in nousresearch/hermes-4-70b gpt-4o-search-preview openai/gpt-5:online; do ask chat/completions ''; done";
    assert_eq!(statuses(&asking(&world, json!({}), script).ok()), ["200", "400", "400"]);
}

#[test]
fn a_gateway_that_wants_a_bearer_gets_no_other_header() {
    let world = World::new();
    asking(&world, json!({"gateway": {"bearer": true}}), "ask messages ''").ok();
    let headers = &world.model_log()[0]["headers"];
    assert_eq!(
        (&headers["Authorization"], headers.get("X-Api-Key")),
        (&json!("Bearer real-canary-key"), None)
    );
}

/// An attempt with one call of 1,000 tokens in and 1,000 out.
fn one_call(model: &str, more_usage: Value) -> Run {
    let usage = merged(json!({"input_tokens": 1000, "output_tokens": 1000}), more_usage);
    asking(&World::new(), json!({}), &format!("MODEL={model} ask messages '' -H 'X-Usage: {usage}'")).ok()
}

#[test]
fn current_models_have_their_list_prices() {
    for (model, usd) in [("claude-opus-5-5", 0.024), ("claude-sonnet-5", 0.012), ("gpt-5.4-mini", 0.00525)] {
        assert_eq!(one_call(model, json!({})).fact("/spend_usd"), usd, "{model}");
    }
}

#[test]
fn a_web_search_is_on_the_receipt_at_its_price() {
    let run = one_call("claude-sonnet-5", json!({"server_tool_use": {"web_search_requests": 2}}));
    assert_eq!(
        (run.fact("/model/extras"), run.fact("/spend_usd")),
        (&json!({"web_search": 2}), &json!(0.032))
    );
}
