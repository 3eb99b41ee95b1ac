//! Pop-ups, and frames of other origins, in real Chromium.

use crate::browser::{click, evaluate, in_both_builds, logged, open, serve, site, type_in};
use crate::browser_input::{SHOWS_FILES, act, upload};
use crate::harness::*;

const OPENER: &str = r#"<input id=draft><button id=in onclick="window.open('http://other.test/popup.html', 'w', 'width=400')">Sign in</button>
    <a id=tab href=popup.html target=_blank>tab</a><button id=quick onclick="window.open('quick.html')">quick</button>
    <p id=said></p><script>onmessage = e => fetch('/slow?0.2').then(() => said.textContent = e.data)</script>"#;
const POPUP: &str = r#"<button id=allow onclick='opener.postMessage("signed in","*"); window.close()'>Allow</button>
    <button id=send onclick="opener.location = 'http://docs.test/home.html'; window.close()">Send</button>"#;

#[test]
fn a_pop_up_answers_its_opener() {
    let (world, spec) = site(&[("first", OPENER), ("popup", POPUP)]);
    let calls = json!([open("first"), type_in("#draft", "kept"), click("#in"), click("#allow")]);
    for spec in in_both_builds(&spec) {
        let run = world.calls(spec, calls.clone()).ok();
        let replies = run.replied(&["Title: first", "kept", "Title: popup", "Title: first"]);
        assert_has(&replies[3], &["signed in", "value \"kept\"", "its opener is the one page again"]);
        for event in ["window-opened", "window-closed"] {
            assert_eq!(logged(&run, event)[0]["url"], "http://other.test/popup.html");
        }
    }
}

#[test]
fn a_pop_up_may_send_its_opener_elsewhere() {
    let (world, spec) = site(&[("first", OPENER), ("popup", POPUP), ("home", "")]);
    let run = world.calls(spec, json!([open("first"), click("#in"), click("#send")])).ok();
    run.replied(&["Title: first", "Title: popup", "Title: home"]);
    assert_eq!(run.receipt["browser"]["pages"], 3);
}

#[test]
fn a_pop_up_that_closes_as_it_loads_leaves_its_answer() {
    let quick = "<script>opener.postMessage('at once', '*'); window.close()</script>";
    let (world, spec) = site(&[("first", OPENER), ("quick", quick)]);
    world.calls(spec, json!([open("first"), click("#quick")])).ok().replied(&["Title: first", "at once"]);
}

#[test]
fn closing_a_new_window_brings_its_opener_back() {
    let (world, spec) = site(&[("first", OPENER), ("popup", POPUP)]);
    let close = json!(["browser_close", {}]);
    let calls = json!([
        open("first"),
        type_in("#draft", "kept"),
        click("#tab"),
        close,
        click("#tab"),
        open("popup"),
        close
    ]);
    let expected =
        ["Title", "kept", "Title: popup", "value \"kept\"", "Title: popup", "Title: popup", "Closed"];
    world.calls(spec, calls).ok().replied(&expected);
}

#[test]
fn only_a_few_windows_stay_open() {
    let (world, spec) = site(&[("first", ""), ("next", "")]);
    let calls = json!([
        open("first"),
        evaluate("window.all = []"),
        evaluate("for (let n = 0; n < 8; n++) all.push(open('next.html'))"),
        evaluate(
            "(async () => { while (opener.all.filter(w => !w.closed).length > 4) await fetch('/hello'); return 'few' })()"
        ),
    ]);
    world.calls(spec, calls).ok().replied(&["Title", "", "", "few"]);
}

#[test]
fn a_frame_on_another_port_is_listed_with_selectors_that_work() {
    let world = World::new();
    world.write("repo/index.html", "<p>before</p><iframe id=shop src=http://127.0.0.1:8302/pay.html></iframe><p>after</p><button>Leave</button>");
    world
        .write("repo/pay.html", r#"<p>Total 12</p><button onclick="this.textContent = 'Paid'">Pay</button>"#);
    let calls = json!([serve("8301 8302"), ["browser_open", {"url": "http://127.0.0.1:8301/"}], click("#shop >>> button")]);
    for spec in in_both_builds(&json!({"policy": {"browser": true}})) {
        let run = world.calls(spec, calls.clone()).ok();
        run.replied(&[
            "status 0",
            "Elements:\n  button \"Pay\" => #shop >>> button\n  button \"Leave\" => button\nText:\nbefore\nTotal 12\nPay\nafter",
            "button \"Paid\"",
        ]);
        assert_eq!(logged(&run, "frame")[0]["url"], "http://127.0.0.1:8302/pay.html");
    }
}

#[test]
fn every_action_reaches_a_far_frame_within_a_frame() {
    let top = "<div style='height: 2000px'></div><iframe id=outer src=http://other.test/outer.html style='border: 9px solid; scale: 0.8' width=600 height=400></iframe>";
    let outer =
        "<p>outer text</p><iframe id=inner src=http://cdn.test/inner.html width=500 height=300></iframe>";
    let inner = format!(
        "<style>#tip {{ visibility: hidden; transition: visibility 0s .3s }} #help:hover + #tip {{ visibility: visible }}</style>
        <input type=file id=file><p id=help>help</p><p id=tip>a tip</p><div style='height: 900px'></div>
        <form action=done.html><input name=card></form>{SHOWS_FILES}"
    );
    let (world, spec) =
        site(&[("top", top), ("outer", outer), ("inner", &inner), ("done", "<p id=thanks>Thanks")]);
    let calls = json!([
        open("top"),
        act("hover", "#help"),
        upload("#outer >>> #inner >>> #file", &["a.txt"]),
        ["browser_read", {"selector": "#outer >>> #inner"}],
        type_in("[name=card]", "42"),
        ["browser_type", {"text": "43"}],
        ["browser_type", {"submit": true}],
        ["browser_wait", {"selector": "#thanks"}],
        click("#outer >>> #absent"),
    ]);
    for spec in in_both_builds(&spec) {
        let replies = world.calls(spec, calls.clone()).ok().replied(&[
            "=> #outer >>> #inner >>> input[name=\"card\"]",
            "a tip",
            "got a.txt",
            "Title: top",
            "value \"42\"",
            "value \"4243\"",
            "Thanks",
            "Thanks",
            "ERROR no element matches #outer >>> #absent",
        ]);
        assert_has(&replies[3], &["help"]);
        assert_lacks(&replies[3], &["outer text"]);
        assert_lacks(&replies.concat(), &["unanswered"]);
    }
}

#[test]
fn sandboxed_frames_are_read() {
    let page = r#"<iframe id=a sandbox srcdoc="<a href=http://docs.test/next.html>no scripts</a>"></iframe>
        <iframe id=b sandbox=allow-scripts srcdoc="<button onclick='this.textContent = `pressed`'>scripts</button>"></iframe>
        <iframe src="data:text/html,inline"></iframe><div style="height: 9000px"></div><iframe loading=lazy src=next.html></iframe>"#;
    let (world, spec) = site(&[("page", page), ("next", "followed")]);
    let run = world.calls(spec, json!([open("page"), click("#b >>> button"), click("#a >>> a")])).ok();
    let replies = run.replied(&["no scripts\nscripts\ninline", "pressed", "followed"]);
    assert_lacks(&replies.concat(), &["Note:"]);
}

#[test]
fn a_covered_frame_takes_no_click() {
    let page = "<iframe src=http://other.test/inner.html></iframe><div id=veil style='position: fixed; inset: 0'>wait</div>";
    let (world, spec) = site(&[("page", page), ("inner", "<button id=b>b</button>")]);
    let calls = json!([open("page"), click("#b"), evaluate("veil.remove()"), click("#b")]);
    world.calls(spec, calls).ok().replied(&["Title", "ERROR covered by div \"wait\" => #veil", "", "Title"]);
}

#[test]
fn a_frame_is_held_to_the_allowed_hosts() {
    let page = "<iframe src=https://other.test/inner.html></iframe><iframe src=http://other.test/inner.html></iframe>";
    let (world, spec) = site(&[("page", page), ("inner", "canary")]);
    world.baseline(json!({"policy": {"allow": ["mcp__jern__browser_*"]}, "environment": {"network_allow": ["docs.test"]}}));
    let run = world.calls(merged(spec, json!({"policy": {"browser": false}})), json!([open("page")])).ok();
    let replies = run.replied(&["a frame did not load, or cannot be read: https://other.test/inner.html"]);
    assert_lacks(&(replies.concat() + &world.origin_log()), &["canary", "other.test GET"]);
}
