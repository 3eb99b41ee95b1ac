//! The browser's bounds, its recovery, and its silence.

use crate::browser::{click, evaluate, open, site};
use crate::harness::*;

#[test]
fn the_browser_recovers_from_a_page_that_never_yields() {
    let (world, spec) = site(&[
        ("spin", "<button id=b onclick='while (true) {}'>b</button>"),
        ("later", "<script>fetch('/held').then(() => { while (true) {} })</script>"),
        ("fine", ""),
    ]);
    let until_it_spins = json!(["shell", {"command": "curl -s http://docs.test/release; until [ $((++looks)) -gt 50 ]; do pgrep -r R -f type=[r]enderer || looks=0; sleep 0.02; done"}]);
    let calls = json!([open("spin"), click("#b"), open("later"), until_it_spins, open("fine")]);
    world.calls(spec, calls).ok().replied(&[
        "Title: spin",
        "ERROR did not answer within 30 s",
        "Title: later",
        "status 0",
        "the page before did not answer",
    ]);
}

#[test]
fn evidence_survives_a_killed_renderer_or_browser() {
    let (world, spec) = site(&[("page", "<script>console.error('x')</script>")]);
    let kill = |pattern| json!(["shell", {"command": format!("pkill -9 {pattern}; while pgrep -r R,S,D {pattern}; do sleep 0.01; done")}]);
    let (read, shot) = (json!(["browser_read", {}]), json!(["browser_screenshot", {}]));
    let calls = json!([
        open("page"),
        shot,
        kill("-f 'type=rendere[r]'"),
        read,
        open("page"),
        kill("chrom"),
        read,
        open("page"),
        shot
    ]);
    let run = world.calls(spec, calls).ok();
    run.replied(&[
        "Title",
        "01-",
        "",
        "ERROR crashed",
        "Title",
        "",
        "ERROR browser_open",
        "started again",
        "02-",
    ]);
    assert_has(&run.stdout, &["3 pages on docs.test; 2 screenshots kept as evidence; 3 console errors"]);
}

#[test]
fn a_flood_from_a_page_is_cut_with_exact_counts() {
    let page = "<body><script>document.write('<button>b</button>'.repeat(200), '<p>start', '😀é'.repeat(10000)); for (let n = 0; n < 5000; n++) console.error(n)</script>";
    let (world, spec) = site(&[("page", page)]);
    let run =
        world.calls(spec, json!([open("page"), evaluate("'😀'.repeat(9000)"), ["browser_console", {}]])).ok();
    let replies = run.replied(&[
        "[cut: the page has more than 80 elements]",
        "more than 8000 characters",
        "4900 earlier messages",
    ]);
    assert_has(&replies[0], &["start😀", "[cut: "]);
    assert_eq!((replies[0].matches(" => ").count(), replies[1].matches('😀').count()), (80, 7999));
    assert!(
        replies[0].len() <= 40_000
            && replies[0].split("Text:\n").nth(1).unwrap().lines().next_back().unwrap().starts_with("[cut")
    );
    assert_eq!(run.receipt["browser"]["console_errors"], 5000);
    assert!(run.file("browser/log.jsonl").lines().count() < 2010);
}

#[test]
fn screenshots_are_bounded() {
    let noise = "<body style=margin:0><canvas id=c width=1280 height=9000></canvas><script>const x = c.getContext('2d'), d = x.createImageData(1280, 9000);
        d.data.forEach((_, i) => d.data[i] = i % 4 == 3 ? 255 : Math.random() * 256); x.putImageData(d, 0, 0)</script>";
    let (world, spec) = site(&[("noise", noise), ("plain", "")]);
    let mut calls = vec![
        open("noise"),
        json!(["browser_screenshot", {"name": "../../tall", "full_page": true}]),
        open("plain"),
    ];
    calls.extend(vec![json!(["browser_screenshot", {}]); 20]);
    let run = world.calls(spec, calls.into()).ok();
    run.replied(
        &[&["Title", "stops at 8000", "Title"][..], &["Kept"; 19], &["ERROR all its 20 screenshots"]]
            .concat(),
    );

    let jpeg = std::fs::read(run.out.join("browser/screenshots/01-tall.jpg")).unwrap();
    let frame = jpeg.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    assert_eq!(
        (jpeg.len() <= 2_000_000, &jpeg[frame + 5..frame + 9]),
        (true, &[8000_u16.to_be_bytes(), 1280_u16.to_be_bytes()].concat()[..])
    );
    assert_eq!(run.receipt["browser"]["screenshots"], 20);
}

#[test]
fn neither_the_headless_shell_nor_full_chromium_makes_a_request_of_its_own() {
    let world = World::new();
    world.write(
        "repo/index.html",
        "<form><input name=email><input type=password><textarea id=t></textarea></form>",
    );
    let calls = json!([
        ["shell", {"command": "python3 -m http.server 8000 & until curl -so /dev/null localhost:8000; do sleep 0.02; done"}],
        ["browser_open", {"url": "http://localhost:8000/"}],
        ["browser_type", {"selector": "#t", "text": "wrods"}],
        evaluate("[innerWidth, innerHeight]"),
        ["browser_wait", {"ms": 10_000}],
        ["browser_close", {}],
        ["browser_open", {"url": "http://127.0.0.1:8000/"}],
    ]);
    for path in
        [Value::Null, std::env::var("JERN_TEST_FULL_CHROMIUM").unwrap_or("chromium".to_owned()).into()]
    {
        let run =
            world.calls(json!({"policy": {"browser": true}, "browser": {"path": path}}), calls.clone()).ok();
        run.replied(&["status 0", "Title", "wrods", "[1280,800]", "wrods", "Closed", "Title"]);
        let network = &run.receipt["network"];
        assert_eq!(
            [&network["contacts"], &network["refused"], &network["failed"]],
            [&json!({}); 3],
            "{path}"
        );
        assert_eq!(run.receipt["browser"]["failed_requests"], 0);
    }
}

#[test]
fn a_page_stays_usable_after_a_server_or_a_promise_that_never_answers() {
    let (world, spec) = site(&[("fine", "<button id=b>b</button>")]);
    let hang = json!(["browser_open", {"url": "http://docs.test/slow?300"}]);
    // Side by side, since each takes the whole time limit.
    let running = [hang, evaluate("new Promise(() => {})")].map(|call| {
        let calls = [open("fine"), call, click("#b")]
            .map(|call| format!("{}\n", json!({"tool": call[0], "input": call[1]})));
        let script = format!("{}.jsonl", calls[1].len());
        world.write(&script, calls.concat()).start(merged(spec.clone(), json!({"agent": {"script": script}})))
    });
    for attempt in running {
        attempt.wait().ok().replied(&["Title: fine", "ERROR no answer within 30 s", "Title: fine"]);
    }
}
