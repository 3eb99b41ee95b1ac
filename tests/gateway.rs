//! The model gateway, with curl as the agent.

use crate::harness::*;

/// `ask ROUTE MORE_JSON [CURL ARGUMENTS]` prints the reply and its status.
const ASK: &str = r#"ask() { curl -sN -w ' %{http_code}\n' -H "x-api-key: $ANTHROPIC_API_KEY" "$OPENAI_BASE_URL/$1" -d "{\"model\": \"${MODEL-m}\"$2}" "${@:3}"; }
    streamed=', "stream": true'"#;

pub(crate) fn asking(world: &World, spec: Value, script: &str) -> Run {
    world.sh_with(merged(world.model(json!(["text"])), spec), &format!("{ASK}; {script}"))
}

#[test]
fn every_api_is_metered_streamed_or_not_however_the_bytes_come() {
    let world = World::new();
    let script = "for route in messages responses chat/completions; do for body in '' \"$streamed\"; do for act in pieces gzip; do
        ask $route \"$body\" -H \"X-Act: $act\" --compressed; done; done; done";
    let run = asking(
        &world,
        json!({"gateway": {"prices": {"m": {"input": 10, "output": 100, "cache_read": 1}}}}),
        script,
    )
    .ok();
    assert_eq!(run.log().matches(" 200\n").count(), 12);
    assert_eq!(
        run.receipt["tokens"],
        json!({"input": 4 * 600 + 8 * 520, "output": 12 * 33, "counted": 4 * 183 + 8 * 103, "cap": 2_000_000})
    );
    assert_eq!(
        (&run.receipt["model"]["calls"], &run.receipt["model"]["incomplete"], &run.receipt["spend_usd"]),
        (&json!(12), &json!(0), &json!(0.0512))
    );

    let first = &world.model_log()[0];
    assert_eq!(
        (&first["path"], &first["headers"]["X-Api-Key"]),
        (&json!("/prefix/v1/messages"), &json!("real-canary-key"))
    );
    assert_lacks(
        &(run.file("trace.jsonl") + &first.to_string().replace("real-canary-key", "")),
        &["real-canary-key", "sk-jern"],
    );
}

#[test]
fn only_a_permitted_call_reaches_the_provider() {
    let world = World::new();
    world.baseline(json!({}));
    let script = r#"(ANTHROPIC_API_KEY=other; ask messages ''); ask files ''; ask responses '' -H 'Upgrade: websocket'; MODEL=big ask messages ''
        ask messages ', "model": "big"'; ask messages ', "tools": [{"type": "web_search_20250305"}]'; ask responses ', "tools": [{"type": "mcp"}]'
        ask messages ', "messages": [{"content": [{"source": {"type": "url", "url": "https://other.test/"}}]}]'
        ask messages ', "tools": [{"name": "mine"}]'; ask messages '' -H 'X-Act: echo-key'"#;
    let run = asking(&world, json!({"agent": {"model": "m"}}), script).ok();
    let statuses: Vec<_> = run.log().lines().map(|line| line[line.len() - 3..].to_owned()).collect();
    assert_eq!(statuses.join(" "), "401 404 426 400 400 400 400 400 200 401");
    assert_has(&run.log(), &["pinned to m", "around the proxy", "[secret:gateway.key]"]);
    assert_eq!((world.model_log().len(), run.fact("/spend_usd")), (2, &Value::Null));
    assert_has(&run.stdout, &["Estimated spend  unknown"]);
}

#[test]
fn under_open_a_provider_tool_passes_at_list_prices() {
    let open = asking(
        &World::new(),
        json!({}),
        r#"MODEL=claude-sonnet-4-5-20250929 ask messages ', "tools": [{"type": "web_search_20250305"}]'"#,
    )
    .ok();
    assert_has(&open.stdout, &["$0.0010 at list prices of 20"]);
}

#[test]
fn no_call_follows_the_one_that_crosses_the_cap_even_in_parallel() {
    let world = World::new();
    let script = "echo w > w.txt; for n in 1 2 3 4 5 6; do ask messages \"$streamed\" -H 'X-Act: pieces' -o /dev/null & done; wait; ask responses ''; sleep 300";
    let run = asking(&world, json!({"limits": {"tokens": 300}}), script).exits(1);
    assert_eq!(
        (world.model_log().len(), run.log().matches(" 402\n").count(), run.log().ends_with(" 400\n")),
        (2, 4, true)
    );
    assert_eq!(
        (run.reason(), run.paths("changed")),
        ("the token cap was reached: 366 counted, and limits.tokens is 300", vec!["w.txt"])
    );
    assert_eq!(
        (run.events("hard-token-budget-denied").len(), &run.events("run-finished")[0]["status"]),
        (1, &json!("budget-denied"))
    );
}

#[test]
fn calls_far_from_the_cap_run_in_parallel() {
    // Far from the cap, the model answers only once it has both calls at once.
    let far = asking(
        &World::new(),
        json!({}),
        "ask messages '' -H 'X-Act: pair' & ask messages '' -H 'X-Act: pair'; wait",
    )
    .ok();
    assert_eq!(far.receipt["tokens"]["counted"], 366);
}

#[test]
fn a_finished_reply_without_usage_fails_closed() {
    let world = World::new();
    let run =
        asking(&world, json!({}), "ask chat/completions \"$streamed\" -H 'X-Act: no-usage'; ask messages ''")
            .exits(1);
    assert_has(&(run.reason().to_owned() + &run.stdout), &["gave no usage", "unknown for 1 call"]);
    assert_eq!(world.model_log().len(), 1);
}

#[test]
fn a_client_that_hangs_up_makes_one_call_incomplete_or_exact() {
    for (act, seen, incomplete, output) in
        [("stall", "message_start", 1, 1), ("linger", "\"message_stop", 0, 33)]
    {
        let script = format!(
            "ask messages \"$streamed\" -H 'X-Act: {act}' -o /tmp/reply & until grep -qs '{seen}' /tmp/reply; do sleep 0.01; done; pkill curl"
        );
        let receipt = asking(&World::new(), json!({}), &script).ok().receipt;
        assert_eq!(
            [&receipt["model"]["calls"], &receipt["model"]["incomplete"], &receipt["tokens"]["output"]],
            [1, incomplete, output]
        );
    }
}

#[test]
fn a_conversations_prefix_is_stored_once_without_loss() {
    let world = World::new();
    let script = r#"said='"opening"'; for n in 1 2 3 4 5; do said="$said, \"turn $n\""; ask messages ", \"system\": \"standing\", \"messages\": [$said]"; done"#;
    let run = asking(&world, json!({}), script).ok();
    let calls = run.events("llm-call");
    assert!(
        ["opening", "standing", "turn 2"]
            .iter()
            .all(|text| json!(calls).to_string().matches(text).count() == 1)
    );

    let mut rebuilt: Vec<Value> = Vec::new();
    for call in calls {
        let mut request = call["request"].clone();
        if let Some(earlier) = call["prefix"]["call"].as_u64().map(|id| &rebuilt[id as usize - 1]) {
            call["prefix"]["same"]
                .as_array()
                .unwrap()
                .iter()
                .filter_map(Value::as_str)
                .for_each(|key| request[key] = earlier[key].clone());
            let before = &earlier["messages"].as_array().unwrap()
                [..call["prefix"]["items"].as_u64().unwrap() as usize];
            request["messages"] = [before, request["messages"].as_array().unwrap()].concat().into();
        }
        rebuilt.push(request);
    }
    assert_eq!(rebuilt, world.model_log().iter().map(|request| request["body"].clone()).collect::<Vec<_>>());
}

#[test]
fn streamed_output_without_usage_counts_towards_the_cap() {
    let world = World::new();
    let spec = merged(world.model(json!(["word ".repeat(2000)])), json!({"limits": {"tokens": 1000}}));
    let run = world
        .sh_with(
            spec,
            &format!("{ASK}; ask messages \"$streamed\" -H 'X-Act: break' -o /dev/null; ask messages ''"),
        )
        .exits(1);
    assert_has(run.reason(), &["token cap"]);
    assert_eq!((world.model_log().len(), &run.receipt["model"]["incomplete"]), (1, &json!(1)));
}

#[test]
fn a_connection_to_the_provider_is_used_again_until_the_provider_closes_it() {
    let world = World::new();
    let script = &format!(
        "for act in keep keep keep-then-close; do ask messages '' -H \"X-Act: $act\"; done
        until [ -e {} ]; do sleep 0.02; done; ask messages ''",
        world.at("bin/closed")
    );
    assert_eq!(asking(&world, json!({}), script).ok().log().matches(" 200\n").count(), 4);
    let ports: Vec<_> = world.model_log().iter().map(|call| call["port"].clone()).collect();
    assert_eq!(ports.iter().map(|port| *port == ports[0]).collect::<Vec<_>>(), [true, true, true, false]);
}

#[test]
fn an_unanswered_call_is_free_only_if_it_never_arrived() {
    let world = World::new();
    let cost = |run: Run| {
        (
            run.log().contains(" 502\n"),
            run.receipt["model"]["incomplete"].clone(),
            run.fact("/spend_usd").clone(),
        )
    };
    assert_eq!(
        cost(asking(&world, json!({}), "ask messages '' -H 'X-Act: hang-up'").ok()),
        (true, json!(1), json!(null))
    );
    let nobody = json!({"gateway": {"url": "http://127.0.0.1:9101", "key": {"file": "key"}}});
    assert_eq!(
        cost(world.sh_with(nobody, &format!("{ASK}; ask messages ''")).ok()),
        (true, json!(0), json!(0.0))
    );
}
