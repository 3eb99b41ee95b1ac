//! Opening, reading and picturing pages, in real Chromium: screens, long pages, certificates and animations.

use crate::browser::{SITE, click, evaluate, in_both_builds, logged, open, serve, site};
use crate::harness::*;

fn open_url(url: &str) -> Value {
    json!(["browser_open", {"url": url}])
}

fn read(input: Value) -> Value {
    json!(["browser_read", input])
}

/// The offset that a reply's last cut names.
fn next_offset(reply: &str) -> Option<u64> {
    reply.rsplit_once(" offset ")?.1.split(' ').next()?.parse().ok()
}

/// The width and the height of a kept screenshot.
fn size_of_picture(run: &Run, name: &str) -> (u16, u16) {
    let jpeg = std::fs::read(run.out.join("browser/screenshots").join(name)).unwrap();
    let frame = jpeg.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    let number = |at: usize| u16::from_be_bytes([jpeg[frame + at], jpeg[frame + at + 1]]);
    (number(7), number(5))
}

#[test]
fn a_screen_holds_until_the_next_open() {
    let page = "<style>p { display: none } @media (max-width: 400px) { #narrow { display: block } }
        @media (prefers-color-scheme: dark) { #dark { display: block } }</style><p id=narrow>phone layout<p id=dark>night colours</p>
        <a href=page.html target=_blank>again</a><div style='width: 600px; height: 9px'></div>";
    let (world, spec) = site(&[("page", page)]);
    let calls = json!([
        ["browser_open", {"url": format!("{SITE}/page.html"), "width": 400, "height": 700, "dark": true}],
        click("a"),
        ["browser_screenshot", {}],
        open("page"),
        evaluate("[innerWidth, innerHeight]"),
    ]);
    for spec in in_both_builds(&spec) {
        let run = world.calls(spec, calls.clone()).ok();
        let phone = "phone layout\nnight colours";
        let replies = run.replied(&[phone, phone, "Kept", "Text:\nagain", "[1280,800]"]);
        assert_has(&replies[0], &["Screen: 400 by 700 pixels, dark", "the page is 608 pixels wide"]);
        assert_eq!(size_of_picture(&run, "01-screenshot.jpg"), (400, 700));
        assert_eq!(logged(&run, "screen")[0]["width"], 400);
    }
}

#[test]
fn a_cut_says_how_to_list_the_other_elements() {
    let links: String = (1..=100).map(|n| format!("<a href=/{n}>Link {n}</a><br>")).collect();
    let page = format!("{links}<button id=save>Save</button>");
    let (world, spec) =
        site(&[("page", &page), ("framed", "<iframe src=http://other.test/page.html></iframe>")]);
    let rest = read(json!({"offset": 80}));
    let calls = json!([open("page"), rest, read(json!({"offset": 101})), open("framed"), rest]);
    let replies = world.calls(spec, calls).ok().replied(&[
        "browser_read with offset 80",
        "button \"Save\" => #save\nText:\nLink 81\n",
        "no more than 101 elements",
        "browser_read with offset 80",
        "button \"Save\" => iframe >>> #save\nText:\nLink 81\n",
    ]);
    assert_eq!(replies[1].matches(" => ").count(), 21);
}

#[test]
fn following_the_cuts_gives_all_of_a_long_text() {
    let text: String = (0..4000).map(|n| format!("語😀{n}\"")).collect();
    let (world, spec) = site(&[("page", &format!("<pre>{text}</pre>"))]);
    let mut whole = String::new();
    let mut offset = Some(0);
    while let Some(at) = offset {
        let reply = world
            .calls(spec.clone(), json!([open("page"), read(json!({"offset": at}))]))
            .ok()
            .replies()
            .remove(1);
        whole += reply.split_once("Text:\n").unwrap().1.lines().next().unwrap();
        offset = next_offset(&reply);
    }
    assert!(whole == text, "{} bytes of {}", whole.len(), text.len());
}

#[test]
fn a_selector_reads_one_part() {
    let page = "<nav><a href=/>Home</a></nav><main style='display: contents'><p>Inside</p><p><button id=b>Go</button></p></main><p hidden id=unseen>";
    let (world, spec) = site(&[("page", page)]);
    let part = |selector| read(json!({"selector": selector}));
    let calls = json!([open("page"), part("main"), part("main p"), part("#unseen"), part("#absent")]);
    world.calls(spec, calls).ok().replied(&[
        "Home",
        "Elements:\n  button \"Go\" => #b\nText:\nInside\nGo",
        "2 elements match",
        "ERROR only hidden",
        "ERROR no element matches",
    ]);
}

/// Serves the work tree over TLS on port 8443 of each address, with a certificate that it makes.
const SELF_SIGNED: &str = r#"
import http.server, ssl, subprocess, sys, threading
subprocess.run("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=any -keyout /tmp/k -out /tmp/c".split(), check=True)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/tmp/c", "/tmp/k")
for address in sys.argv[1:]:
    server = http.server.ThreadingHTTPServer((address, 8443), http.server.SimpleHTTPRequestHandler)
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever).start()
open("/tmp/serving", "w").close()
"#;

#[test]
fn only_the_agents_own_server_may_have_a_bad_certificate() {
    // Chromium does not know the authority of the outside origin.
    let (world, spec) = site(&[("page", "")]);
    world.write("repo/serve.py", SELF_SIGNED).write("repo/index.html", "<title>own</title>");
    let start =
        "python3 serve.py 127.0.0.1 127.0.0.2 2>/dev/null & until [ -e /tmp/serving ]; do sleep 0.02; done";
    let fetch =
        |url| evaluate(&format!("fetch('{url}', {{mode: 'no-cors'}}).then(() => 'came', () => 'failed')"));
    let calls = json!([
        ["shell", {"command": start}],
        open_url("https://localhost:8443/"),
        fetch("https://127.0.0.2:8443/a.txt"),
        fetch("https://docs.test/hello"),
        open_url("https://docs.test/page.html"),
    ]);
    for spec in in_both_builds(&spec) {
        let run = world.calls(spec, calls.clone()).ok();
        run.replied(&["status 0", "Title: own", "came", "failed", "ERROR ERR_CERT_AUTHORITY_INVALID"]);
        assert_has(&run.file("browser/log.jsonl"), &[r#""request-failed","url":"https://docs.test/hello""#]);
        let certificates = logged(&run, "certificate");
        assert_eq!(certificates[0]["url"], "https://localhost:8443/");
        for line in certificates {
            assert_eq!(line["accepted"], line["url"].as_str().unwrap().contains(":8443"), "{line}");
        }
    }
    assert_eq!(world.origin_log(), "");
}

#[test]
fn a_reply_waits_for_the_motion_that_its_action_started() {
    let page = r#"<style>p { visibility: hidden; transition: visibility 0s .3s } p.open { visibility: visible }
        @keyframes grow { to { scale: 2 } }</style>
        <button id=a onclick="one.className = 'open'">a</button><p id=one>by transition</p>
        <button id=b onclick="this.style.animation = 'grow .3s'" onanimationend="two.className = 'open'">b</button><p id=two>after an animation</p>
        <button id=c onclick="three.className = 'ready'; requestAnimationFrame(() => requestAnimationFrame(() => three.className = 'open'))">c</button>
        <p id=three>two frames later</p><button id=d onclick="inner.animate({opacity: [0, 1]}, 300).onfinish = () => inner.append('in a shadow')">d</button>
        <div id=host></div><script>const inner = host.attachShadow({mode: 'open'}).appendChild(document.createElement('b'))</script>"#;
    let (world, spec) = site(&[("page", page)]);
    let calls = json!([open("page"), click("#a"), click("#b"), click("#c"), click("#d")]);
    let expected = ["Title", "by transition", "after an animation", "two frames later", "in a shadow"];
    world.calls(spec, calls).ok().replied(&expected);
}

#[test]
fn an_endless_or_long_animation_delays_nothing() {
    // Each click also starts a timer, which would have fired by the end of any wait.
    let page = r#"<style>@keyframes spin { to { rotate: 1turn } } @keyframes fade { to { opacity: 0 } }</style><p id=out>x</p>
        <script>let timer; const start = animation => { out.style.animation = animation; out.textContent = 'early';
            clearTimeout(timer); timer = setTimeout(() => out.textContent = 'late', 2500) }</script>
        <button id=a onclick="start('spin 2.8s infinite')">a</button><button id=b onclick="start('fade 2.9s')">b</button>
        <button id=c onclick="start('spin 60s')">c</button>"#;
    let (world, spec) = site(&[("page", page)]);
    let run = world.calls(spec, json!([open("page"), click("#a"), click("#b"), click("#c")])).ok();
    let replies = run.replied(&["Title", "early", "early", "early"]);
    assert_lacks(&replies[1], &["still running"]);
    assert_has(&replies[3], &["an animation is still running"]);
}

#[test]
fn opening_the_current_address_loads_it_anew() {
    let world = World::new();
    world.write("repo/page.html", "<h1>one</h1><script>sessionStorage.loads = document.title = +(sessionStorage.loads ?? 0) + 1</script>");
    let edit = |old, new| json!(["edit_file", {"path": "page.html", "old_string": old, "new_string": new}]);
    let at = |fragment: &str| open_url(&format!("http://127.0.0.1:8000/page.html{fragment}"));
    let calls = json!([
        serve("8000"),
        at("#/home"),
        edit("one", "two"),
        at("#/home"),
        edit("two", "three"),
        at("#/about"),
        at(""),
    ]);
    for spec in in_both_builds(&json!({"policy": {"browser": true}})) {
        let run = world.calls(spec, calls.clone()).ok();
        run.replied(&[
            "status 0",
            "Text:\none",
            "Changed",
            "Text:\ntwo",
            "Changed",
            "Text:\nthree",
            "Title: 4",
        ]);
        assert_eq!(run.receipt["browser"]["pages"], 4);
    }
}

#[test]
fn a_full_page_picture_has_all_of_a_pane_that_scrolls() {
    let page = "<body style='margin: 0; height: 100vh; overflow: hidden'><main style='height: 100%; overflow: auto'><div style='height: 3000px'></div></main>";
    let (world, spec) = site(&[("page", page)]);
    let calls = json!([
        open("page"),
        evaluate("document.querySelector('main').scrollTop = 500"),
        ["browser_screenshot", {"full_page": true}],
        evaluate("[innerHeight, document.querySelector('main').scrollTop]"),
    ]);
    let run = world.calls(spec, calls).ok();
    assert_lacks(&run.replied(&["Title", "500", "Kept", "[800,500]"])[2], &["not in it"]);
    assert_eq!(size_of_picture(&run, "01-screenshot.jpg"), (1280, 3000));
}

#[test]
fn a_full_page_picture_names_the_parts_that_it_lacks() {
    let part = |id, height| {
        format!(
            "<div id={id} style='height: {height}px; overflow: auto'><div style='height: 3000px'></div></div>"
        )
    };
    let (world, spec) = site(&[("page", &(part("tall", 700) + &part("short", 200)))]);
    let run = world.calls(spec, json!([open("page"), ["browser_screenshot", {"full_page": true}]])).ok();
    run.replied(&["Title", "a part that scrolls by itself is not in it: #short, #tall."]);
    assert_eq!(size_of_picture(&run, "01-screenshot.jpg"), (1280, 916));
}
