//! Where a preset's calls go when the spec names no gateway, and with which key.

use crate::harness::*;

/// A world with the real agents, and the scripted model at 127.0.0.1:9100.
fn with_agents() -> World {
    let world = World::with_toolchains();
    world.set("PATH", &format!("{}:{}", installed("node_modules/.bin"), std::env::var("PATH").unwrap()));
    world.commit().model(json!(["Done."]));
    world
}

fn run(world: &World, preset: &str, model: &str) -> Run {
    world.run(json!({"task": "hi", "agent": {"preset": preset, "model": model}}))
}

#[test]
fn the_anthropic_key_goes_to_the_operators_base_url() {
    let world = with_agents();
    world.set("ANTHROPIC_API_KEY", "canary-key").set("ANTHROPIC_BASE_URL", "http://127.0.0.1:9100/anthropic");
    run(&world, "opencode", "anthropic/m").ok();
    let call = &world.model_log()[0];
    assert_eq!([&call["path"], &call["headers"]["X-Api-Key"]], ["/anthropic/v1/messages", "canary-key"]);
}

#[test]
fn the_openai_key_goes_to_the_operators_base_url() {
    let world = with_agents();
    world.set("OPENAI_API_KEY", "canary-key").set("OPENAI_BASE_URL", "http://127.0.0.1:9100/team/openai");
    run(&world, "codex", "gpt-5-codex").ok();
    let call = &world.model_log()[0];
    assert_eq!(
        [&call["path"], &call["headers"]["Authorization"]],
        ["/team/openai/responses", "Bearer canary-key"]
    );
}

#[test]
fn the_operators_token_is_sent_as_a_bearer_in_place_of_the_key() {
    let world = with_agents();
    world.set("ANTHROPIC_BASE_URL", "http://127.0.0.1:9100");
    world.set("ANTHROPIC_AUTH_TOKEN", "canary-token").set("ANTHROPIC_API_KEY", "canary-key");
    let run = run(&world, "claude", "claude-opus-4-6[1m]").ok();
    let call = &world.model_log()[0];
    assert_eq!(
        [&call["headers"]["Authorization"], &call["body"]["model"]],
        ["Bearer canary-token", "claude-opus-4-6"]
    );
    assert_lacks(&call.to_string(), &["canary-key", "sk-jern"]);
    assert_lacks(&run.file("trace.jsonl"), &["canary-token"]);
}

#[test]
fn a_base_url_that_would_expose_the_key_is_refused_by_its_name() {
    let world = World::new();
    world.set("ANTHROPIC_API_KEY", "canary-key").set("ANTHROPIC_BASE_URL", "http://gateway.test");
    run(&world, "claude", "m").refused_with(&["ANTHROPIC_BASE_URL", "https"]);
}

#[test]
fn settings_for_a_clouds_api_are_refused_before_the_agent_starts() {
    for (name, cloud) in [("CLAUDE_CODE_USE_BEDROCK", "Bedrock"), ("CLAUDE_CODE_USE_VERTEX", "Vertex")] {
        let world = World::new();
        let agent = json!({"preset": "claude", "env": {name: "1"}});
        world
            .run(json!({"task": "hi", "agent": agent, "gateway": {"url": "http://127.0.0.1:9100"}}))
            .refused_with(&[name, "agent.env", cloud]);
        run(world.set(name, "1"), "claude", "m").refused_with(&[name, cloud, "gateway.url"]);
    }
    for model in ["amazon-bedrock/m", "us.anthropic.claude-opus-4-6-v1"] {
        run(&World::new(), "opencode", model).refused_with(&["agent.model", "Bedrock"]);
    }
}

#[test]
fn a_clouds_setting_that_is_off_stops_nothing() {
    let world = with_agents();
    world.set("ANTHROPIC_API_KEY", "canary-key").set("ANTHROPIC_BASE_URL", "http://127.0.0.1:9100");
    let run = run(world.set("CLAUDE_CODE_USE_BEDROCK", "0"), "claude", "m").ok();
    assert_eq!(run.fact("/model/calls"), 1);
}
