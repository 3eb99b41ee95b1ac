//! The browser tools on real pages, in real Chromium.

use crate::harness::*;

pub(crate) const SITE: &str = "http://docs.test";

/// A world whose origin serves these pages, and a spec that grants the browser.
pub(crate) fn site(pages: &[(&str, &str)]) -> (World, Value) {
    let world = World::new();
    for (name, body) in pages {
        world.write(
            &format!("www/{name}.html"),
            format!("<!doctype html><meta charset=utf-8><title>{name}</title>{body}"),
        );
    }
    let spec = merged(world.origin(), json!({"policy": {"browser": true}}));
    (world, spec)
}

pub(crate) fn open(name: &str) -> Value {
    json!(["browser_open", {"url": format!("{SITE}/{name}.html")}])
}

pub(crate) fn click(selector: &str) -> Value {
    json!(["browser_click", {"selector": selector}])
}

pub(crate) fn evaluate(expression: &str) -> Value {
    json!(["browser_evaluate", {"expression": expression}])
}

pub(crate) fn press(key: &str) -> Value {
    json!(["browser_press", {"key": key}])
}

/// The lines of the browser log that have this event.
pub(crate) fn logged(run: &Run, event: &str) -> Vec<Value> {
    let log = run.file("browser/log.jsonl");
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["event"] == event).collect()
}

/// A call that serves the work tree inside the sandbox, on each of these ports.
pub(crate) fn serve(ports: &str) -> Value {
    let command = format!(
        "for port in {ports}; do python3 -m http.server $port --bind 127.0.0.1 2>/dev/null & \
         until curl -so /dev/null 127.0.0.1:$port; do sleep 0.02; done; done"
    );
    json!(["shell", {"command": command}])
}

/// The spec, for the headless shell and for full Chromium.
pub(crate) fn in_both_builds(spec: &Value) -> [Value; 2] {
    let full = std::env::var("JERN_TEST_FULL_CHROMIUM").unwrap_or("chromium".to_owned());
    [spec.clone(), merged(spec.clone(), json!({"browser": {"path": full}}))]
}

pub(crate) fn type_in(selector: &str, text: &str) -> Value {
    json!(["browser_type", {"selector": selector, "text": text}])
}

#[test]
fn a_form_takes_every_kind_of_input() {
    let form = r#"<form action=done.html><label>Name <input id=name value=old></label><input name=id type=password value=canary>
        <select name=size><option value=s>Small<option value=l>Large</select><input type=date name=day><input type=checkbox name=ok>
        <button>Send</button></form><div contenteditable id=note>before</div><p hidden>unseen</p><p>Some <b>bold</b>  text</p>
        <script>addEventListener('click', e => document.title = 'trusted ' + e.isTrusted); Element.prototype.getAttribute = () => 'forged'</script>"#;
    let (world, spec) = site(&[("form", form), ("done", "")]);
    let calls = json!([
        ["browser_read", {}],
        open("form"),
        type_in("#name", "né😀"),
        press("Backspace"),
        type_in("#name", "a.b c"),
        type_in("select", "Large"),
        type_in("select", "s"),
        type_in("select", "Huge"),
        type_in("[name=day]", "2030-01-31"),
        type_in("#note", "after"),
        click("[name=ok]"),
        click("#absent"),
        click("a:has-text('x')"),
        press("Hyper"),
        ["browser_type", {"selector": "#name", "text": "x", "submit": true}],
        ["browser_close", {}],
        ["browser_read", {}],
        open("done"),
    ]);
    let run = world.calls(spec, calls).ok();
    let replies = run.replied(&[
        "ERROR browser_open first",
        "Title: form\nAddress: http://docs.test/form.html\nElements:\n  textbox \"Name\" value \"old\" => #name\n  textbox \"id\" password => input[name=\"id\"]\n",
        "value \"né😀\" => #name",
        "value \"né\" => #name",
        "value \"a.b c\" => #name",
        "value \"Large\"",
        "value \"Small\"",
        "ERROR it has Small | Large",
        "value \"2030-01-31\"",
        "value \"after\" => #note",
        "checked => input[name=\"ok\"]",
        "ERROR no element matches",
        "ERROR not a CSS selector",
        "ERROR Enter, Tab, Escape",
        "size=s&day=2030-01-31&ok=on",
        "Closed",
        "ERROR browser_open first",
        "Title: done",
    ]);
    assert_has(&(replies[1].clone() + &replies[10]), &["Some bold text", "Title: trusted true"]);
    assert_lacks(&replies[1], &["canary", "unseen", "forged"]);
    assert_eq!(run.receipt["browser"]["pages"], 3);
}

#[test]
fn each_listed_selector_clicks_exactly_its_element() {
    let page = r#"<div id=plain></div><div id=host></div><iframe srcdoc="<button>frame</button>"></iframe>
        <script>
        const add = (parent, label, attributes = {}) => { const b = parent.appendChild(document.createElement('button')); b.textContent = label;
            Object.entries(attributes).forEach(([k, v]) => b.setAttribute(k, v)); };
        ['1', 'a b ', 'x => y', 'a >>> b', 'é"\\', 'line\nbreak', 'twin', 'twin'].forEach((id, n) => add(plain, 'id' + n, {id}));
        add(plain, 'named', {name: 'q"] => >'}); add(plain, 'bare');
        const root = host.attachShadow({mode: 'open'}); add(root, 'shadow'); add(root.appendChild(document.createElement('p')), 'deeper');
        onload = () => [window, frames[0]].forEach(view => view.addEventListener('click', e => document.title = e.composedPath()[0].textContent));
        </script>"#;
    let (world, spec) = site(&[("page", page)]);
    let listing = world.calls(spec.clone(), json!([open("page")])).ok().replies().remove(0);
    let buttons: Vec<_> = listing.lines().filter(|line| line.starts_with("  button")).collect();
    assert_eq!(buttons.len(), 13, "{listing}");

    let clicks = buttons.iter().map(|line| click(line.rsplit_once(" => ").unwrap().1.trim()));
    let replies = world.calls(spec, [open("page")].into_iter().chain(clicks).collect()).ok().replies();
    assert_eq!(replies.len(), 1 + buttons.len());
    for (line, reply) in buttons.iter().zip(&replies[1..]) {
        assert_has(reply, &[&format!("Title: {}\n", line.split('"').nth(1).unwrap())]);
    }
}

#[test]
fn no_dialog_or_new_window_blocks_the_agent() {
    let page = r#"<script>alert('on load')</script><button id=c onclick="document.title = confirm('sure?') + prompt('name?', 'Ann')">c</button>
        <a id=blank href=second.html target=_blank>b</a>"#;
    let second = r#"<button id=w onclick="window.open('third.html')">w</button>"#;
    let third = "<button id=u onclick='onbeforeunload = e => e.preventDefault()'>u</button>";
    let (world, spec) = site(&[("first", page), ("second", second), ("third", third)]);
    let run = world
        .calls(
            spec,
            json!([open("first"), click("#c"), click("#blank"), click("#w"), click("#u"), open("second")]),
        )
        .ok();
    let replies = run.replied(&[
        "said \"on load\", and was accepted",
        "Title: trueAnn",
        "Title: second",
        "Title: third",
        "Title: third",
        "beforeunload",
    ]);
    assert_has(&replies[1], &["\"sure?\"", "\"name?\""]);
    replies[2..4].iter().for_each(|reply| assert_has(reply, &["new window"]));
    assert_eq!(run.receipt["browser"]["pages"], 4);
}

#[test]
fn a_far_click_waits_for_what_it_started() {
    let page = r#"<div style="height: 3000px"></div><script>setInterval(() => fetch('/hello'), 20); fetch('/slow?300')</script>
        <button id=far onclick="fetch('/slow?0.4').then(r => r.text()).then(t => document.title = t)">far</button>"#;
    let (world, spec) = site(&[("page", page)]);
    world
        .calls(spec, json!([open("page"), click("#far")]))
        .ok()
        .replied(&["still unanswered", "Title: late answer"]);
}

#[test]
fn a_covered_element_is_refused_until_its_cover_goes() {
    let page = r#"<button id=under>under</button>
        <button id=cover onclick="document.body.insertAdjacentHTML('beforeend', '<div id=veil style=position:fixed;inset:0>wait</div>')">cover</button>"#;
    let (world, spec) = site(&[("page", page)]);
    let wait = |input| json!(["browser_wait", input]);
    let calls = json!([
        open("page"),
        click("#cover"),
        click("#under"),
        evaluate("setTimeout(() => veil.outerHTML = '<p id=later>later</p>', 500)"),
        wait(json!({"selector": "#later"})),
        wait(json!({"selector": "#never", "ms": 50})),
        wait(json!({"ms": 10})),
        click("#under"),
    ]);
    world.calls(spec, calls).ok().replied(&[
        "Title",
        "wait",
        "ERROR covered by div \"wait\" => #veil",
        "",
        "later",
        "ERROR within 50 ms",
        "Title",
        "Title",
    ]);
}

#[test]
fn only_web_pages_on_allowed_hosts_open() {
    let page = "<a id=file href='file:///etc/passwd'>f</a><a id=get href=/attachment>g</a><button id=blob onclick=\"location = window.URL.createObjectURL(new Blob(['x'], {type: 'text/html'}))\">b</button>";
    let (world, spec) = site(&[("page", page)]);
    world.baseline(json!({"policy": {"allow": ["mcp__jern__browser_*"]}, "environment": {"network_allow": ["docs.test"]}}));
    let to = |url| json!(["browser_open", {"url": url}]);
    let calls = json!([
        to("file:///etc/passwd"),
        to("http://docs.test/redirect?file:///etc/passwd"),
        to("http://other.test/hello"),
        to("https://other.test/hello"),
        to("http://127.0.0.1:9000/hello"),
        to("http://docs.test/attachment"),
        to("http://docs.test/empty"),
        open("page"),
        click("#file"),
        click("#get"),
        click("#blob"),
        open("page"),
    ]);
    let run = world.calls(merged(spec, json!({"policy": {"browser": false}})), calls).ok();
    let only_web = "ERROR only http and https";
    let replies = run.replied(&[
        only_web,
        only_web,
        "ERROR not in network_allow",
        "ERROR proxy refused",
        "ERROR nothing listens",
        "ERROR is a download",
        "ERROR 204",
        "Title: page",
        "Title: page",
        "downloads are refused",
        only_web,
        "Title: page",
    ]);
    assert_lacks(&(replies.concat() + &world.origin_log()), &["root:", "other.test GET"]);
    assert_eq!(
        (&run.receipt["outcome"], &run.receipt["browser"]["hosts"]),
        (&json!("unchanged"), &json!(["docs.test"]))
    );
    assert!(run.receipt["network"]["refused"]["other.test"].as_u64() >= Some(2));
}

#[test]
fn evaluate_gives_json_or_the_error() {
    let (world, spec) = site(&[("page", "")]);
    let calls = json!([
        open("page"),
        evaluate("({a: [1, 'x'], b: null})"),
        evaluate("new Promise(done => setTimeout(done, 10, 42))"),
        evaluate("[innerWidth, innerHeight]"),
        evaluate("const o = {}; o.o = o; o"),
        evaluate("Promise.reject(new Error('boom'))"),
        evaluate("nothing"),
        evaluate("undefined"),
    ]);
    let run = world.calls(spec, calls).ok();
    // The rejected promise.
    assert_has(&run.stdout, &["1 console error,"]);
    run.replied(&[
        "Title",
        r#"{"a":[1,"x"],"b":null}"#,
        "42",
        "[1280,800]",
        "ERROR cyclic",
        "ERROR boom",
        "ERROR ReferenceError",
        "undefined",
    ]);
}

#[test]
fn a_cut_value_says_how_to_get_the_rest() {
    let (world, spec) = site(&[("page", "")]);
    let run = world.calls(spec, json!([open("page"), evaluate("'x'.repeat(9000)")])).ok();
    run.replied(&["Title", "8000 characters; evaluate a part"]);
}

#[test]
fn the_console_gives_what_went_wrong() {
    let page = "<img src=missing.png><script>console.log('said', {a: 1}); console.error('bad \\ud83d'); fetch('http://127.0.0.1:7009/').catch(() => {}); null.x</script>";
    let (world, spec) = site(&[("page", page)]);
    let calls =
        json!([open("page"), ["browser_read", {}], ["browser_console", {}], ["browser_console", {}],]);
    let run = world.calls(spec, calls).ok();
    let replies = run.replied(&["Title", "2 errors waiting", "log: said {a: 1}", "Nothing new"]);
    let faults = ["bad \u{fffd}", "TypeError", "ERR_CONNECTION_REFUSED", "missing.png"];
    [&replies[2], &run.file("browser/log.jsonl")].iter().for_each(|text| assert_has(text, &faults));
    assert_has(
        &run.stdout,
        &["1 page on docs.test; 0 screenshots kept as evidence; 2 console errors, 2 failed requests"],
    );
}

#[test]
fn the_console_fills_in_a_format() {
    let page = "<script>console.log('%cKey %s is 100% in %o, %s', 'color: red', 'a', [1]); console.log('%d%', 5, 'done')</script>";
    let (world, spec) = site(&[("page", page)]);
    let run = world.calls(spec, json!([open("page"), ["browser_console", {}]])).ok();
    run.replied(&["Title", "log: Key a is 100% in [1], %s\nlog: 5% done"]);
}

#[test]
fn a_react_application_keeps_what_was_typed_through_a_hot_reload() {
    let world = World::with_toolchains();
    let app = "import React from 'react'; import { createRoot } from 'react-dom/client'; import './style.css';
        function App() { const [text, set] = React.useState('old'); return <><input id='field' value={text} onChange={e => set(e.target.value)} /><p>state [{text}]</p></>; }
        createRoot(document.getElementById('root')).render(<App />);";
    world.write("repo/app.jsx", app).write("repo/style.css", "").write("repo/.gitignore", "node_modules\n");
    world.write(
        "repo/index.html",
        "<title>app</title><div id=root></div><script type=module src=/app.jsx></script>",
    );
    let serve = format!(
        "mkdir node_modules; ln -s {}/* node_modules/; node node_modules/vite/bin/vite.js --host 127.0.0.1 & until curl -so /dev/null 127.0.0.1:5173; do sleep 0.05; done",
        installed("node_modules")
    );
    let calls = json!([
        ["shell", {"command": serve}],
        ["browser_open", {"url": "http://127.0.0.1:5173/"}],
        ["browser_wait", {"selector": "#field"}],
        type_in("#field", "né😀"),
        type_in("#field", ""),
        type_in("#field", "kept"),
        ["write_file", {"path": "style.css", "content": "#root p { display: none } html { height: 10px } head { display: block; height: 5px }"}],
        ["browser_wait", {"selector": "head"}],
    ]);
    let run = world
        .calls(
            json!({"policy": {"browser": true}, "agent": {"read_only": [installed("node_modules")]}}),
            calls,
        )
        .ok();
    let replies = run.replied(&[
        "status 0",
        "Title: app",
        "state [old]",
        "state [né😀]",
        "state []",
        "state [kept]",
        "Changed",
        "value \"kept\"",
    ]);
    assert_lacks(&replies[7], &["state ["]);
}

#[test]
fn each_key_reaches_the_page_as_itself() {
    let (world, spec) = site(&[(
        "keys",
        "<input autofocus><script>onkeydown = e => document.title = `${e.key} ${e.isTrusted}`</script>",
    )]);
    let keys = [
        "Enter",
        "Escape",
        "Backspace",
        "ArrowUp",
        "ArrowDown",
        "ArrowLeft",
        "ArrowRight",
        "PageUp",
        "PageDown",
        "Home",
        "End",
        "Tab",
    ];
    let presses = keys.map(press);
    let replies = world.calls(spec, [open("keys")].into_iter().chain(presses).collect()).ok().replies();
    assert_eq!(replies.len(), 1 + keys.len());
    keys.iter()
        .zip(&replies[1..])
        .for_each(|(key, reply)| assert_has(reply, &[&format!("Title: {key} true")]));
}

#[test]
fn everyday_layouts_work_as_for_a_person() {
    let page = r#"<div id=row onclick="document.title = 'row'" style="text-align: center"><button onclick="event.stopPropagation()">Delete</button></div>
        <label><input id=agree type=checkbox style="position: absolute; left: -9999px">Agree</label>
        <div style="height: 0; overflow: hidden"><a href=/>folded</a></div><a id=float href=/><b style="float: left">floated</b></a>
        <a id=export href=/attachment target=_blank>export</a><button id=ask onclick="d.showModal()">ask</button>
        <script>document.write('<a href=/>x</a> '.repeat(90)); new Worker('worker.js')</script><dialog id=d><button id=yes>Yes</button></dialog>"#;
    let (world, spec) = site(&[("page", page)]);
    world.write("www/worker.js", "fetch('/missing')");
    let run = world
        .calls(spec, json!([open("page"), click("#row"), click("#agree"), click("#export"), click("#ask")]))
        .ok();
    let replies = run.replied(&[
        "=> #float",
        "Title: row",
        "checked => #agree",
        "checked => #agree",
        "Elements:\n  button \"Yes\" => #yes\nText:",
    ]);
    assert_lacks(&replies.concat(), &["folded", "unanswered", "new window"]);
    assert_eq!(run.receipt["browser"]["failed_requests"], 1);
}
