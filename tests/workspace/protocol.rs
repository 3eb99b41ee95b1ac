//! Annotations and cancellation.

use super::python;
use crate::harness::*;

#[test]
fn every_tool_says_what_it_can_do() {
    let program = r#"print(post({"id": 1, "method": "tools/list"}).decode())"#;
    let answer: Value = serde_json::from_str(&python(&World::new(), program).ok().log()).unwrap();
    let tools = answer["result"]["tools"].as_array().unwrap();
    let hints = |tool: &Value| {
        ["readOnlyHint", "destructiveHint", "openWorldHint"].map(|hint| tool["annotations"][hint].as_bool())
    };
    assert!(tools.iter().flat_map(hints).all(|hint| hint.is_some()), "{answer}");
    let expected = [
        ("grep", [true, false, false]),
        ("fetch_page", [true, false, true]),
        ("delete_file", [false, true, false]),
        ("shell", [false, true, true]),
    ];
    for (name, expected) in expected {
        let tool = tools.iter().find(|tool| tool["name"] == name).unwrap();
        assert_eq!(hints(tool), expected.map(Some), "{name}");
    }
}

#[test]
fn a_cancellation_over_http_ends_that_call_alone() {
    let program = r#"
import concurrent.futures, subprocess, time

def runs(seconds: int) -> bool:
    return subprocess.run(["pgrep", "-fx", f"sleep {seconds}"], capture_output=True).returncode == 0

def sleep(seconds: int) -> bytes:
    arguments = {"command": f"sleep {seconds}", "timeout_s": seconds}
    return post({"id": seconds, "method": "tools/call", "params": {"name": "shell", "arguments": arguments}})

pool = concurrent.futures.ThreadPoolExecutor(2)
cancelled, other = pool.submit(sleep, 301), pool.submit(sleep, 302)
while not (runs(301) and runs(302)):
    time.sleep(0.02)
post({"method": "notifications/cancelled", "params": {"requestId": 301}})
while runs(301):
    time.sleep(0.02)
print(b"was cancelled" in cancelled.result(), runs(302), flush=True)
os._exit(0)"#;
    let run = python(&World::new(), program).ok();
    assert_eq!(run.log(), "True True\n");
    run.replied(&["ERROR was stopped", "ERROR was stopped"]);
}
