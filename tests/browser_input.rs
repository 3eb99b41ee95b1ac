//! The mouse, the keyboard, dialogs and uploads, in real Chromium.

use crate::browser::{click, evaluate, in_both_builds, logged, open, press, serve, site, type_in};
use crate::harness::*;

pub(crate) fn act(action: &str, selector: &str) -> Value {
    json!(["browser_click", {"selector": selector, "action": action}])
}

pub(crate) fn upload(selector: &str, files: &[&str]) -> Value {
    json!(["browser_type", {"selector": selector, "files": files}])
}

fn drag(selector: &str, to: &str) -> Value {
    json!(["browser_click", {"selector": selector, "action": "drag", "to": to}])
}

fn type_on(text: &str) -> Value {
    json!(["browser_type", {"text": text}])
}

/// Shows the name, type and bytes of each file that is chosen or dropped.
pub(crate) const SHOWS_FILES: &str = "<p id=got></p><script>const show = async files => got.textContent = 'got ' + \
    await Promise.all([...files].map(async f => `${f.name} ${f.type} ${new Uint8Array(await f.arrayBuffer()).join('.')}`));
    onchange = e => show(e.target.files)</script>";

#[test]
fn the_page_sees_a_desktop_with_a_mouse() {
    let page = "<style>p { display: none } @media (hover: hover) { #a { display: block } }
        @media (pointer: fine) and (any-hover: hover) { #b { display: block } }</style><p id=a>hovers<p id=b>points";
    let (world, spec) = site(&[("page", page)]);
    for spec in in_both_builds(&spec) {
        world.calls(spec, json!([open("page")])).ok().replied(&["hovers\npoints"]);
    }
}

#[test]
fn a_menu_that_opens_on_hover_can_be_used() {
    let page = "<style>#menu:not(:hover) ul { display: none } ul { position: absolute }</style><div id=menu>Products<ul><li><a id=go href=next.html>Kettles</a></ul></div>
        <button id=off disabled onpointerenter=\"document.title = 'tip'\">off</button>";
    let (world, spec) = site(&[("page", page), ("next", "")]);
    let calls =
        json!([open("page"), click("#go"), act("hover", "#off"), act("hover", "#menu"), click("#go")]);
    let run = world.calls(spec, calls).ok();
    run.replied(&[
        "hoverable \"Products\" => #menu",
        "ERROR only hidden",
        "Title: tip",
        "link \"Kettles\" => #go",
        "Title: next",
    ]);
    let hover = &logged(&run, "action")[2];
    assert_eq!([&hover["action"], &hover["subject"]], ["hover", "#menu"]);
}

#[test]
fn a_menu_that_only_a_script_knows_of_is_found_by_its_words() {
    let page = "<p>All our products</p><div id=menu><span>Products</span></div><iframe src=http://other.test/inner.html></iframe><script>
        menu.addEventListener('mouseenter', () => menu.insertAdjacentHTML('beforeend', '<ul><li>Tea <b>kettles</b></ul>'));
        menu.addEventListener('click', e => document.title = 'picked ' + e.target.closest('li').textContent)</script>";
    let inner = "<p onclick=\"this.textContent = 'paid'\">Pay now</p>";
    let (world, spec) = site(&[("page", page), ("inner", inner)]);
    let calls = json!([
        open("page"),
        click("text=Tea kettles"),
        act("hover", "text=Products"),
        click("text=\"tea  kettles\""),
        click("text=Pay"),
        click("li:has-text('Tea')"),
    ]);
    world.calls(spec, calls).ok().replied(&[
        "Title",
        "ERROR no element matches",
        "Products\nTea kettles",
        "Title: picked Tea kettles",
        "paid",
        "ERROR or text= and the words",
    ]);
}

#[test]
fn each_kind_of_click_causes_its_own_events() {
    let page = "<p id=row ondblclick=''>row</p><p id=log></p><script>for (const kind of ['click', 'dblclick', 'contextmenu'])
        row.addEventListener(kind, e => log.append(`${kind}:${e.button} `))</script>";
    let (world, spec) = site(&[("page", page)]);
    let calls = json!([open("page"), act("double", "#row"), act("right", "#row"), click("#row")]);
    for spec in in_both_builds(&spec) {
        world.calls(spec, calls.clone()).ok().replied(&[
            "clickable \"row\" => #row",
            "\nclick:0 click:0 dblclick:0",
            "dblclick:0 contextmenu:2",
            "contextmenu:2 click:0",
        ]);
    }
}

#[test]
fn a_list_is_sorted_by_dragging() {
    let list = "<style>li { height: 40px; user-select: none }</style><ul><li id=a>A<li id=b>B<li id=c>C</ul>
        <div style='height: 2000px'></div><ul><li id=far>far</ul><script>let held;
        const put = e => { const to = e.target.closest('li'), box = to.getBoundingClientRect();
            e.clientY < box.top + box.height / 2 ? to.before(held) : to.after(held) };</script>";
    let native = format!(
        "{list}<script>document.querySelectorAll('li').forEach(item => item.draggable = true);
        ondragstart = e => held = e.target; ondragover = e => e.preventDefault(); ondrop = put</script>"
    );
    let pointer = format!(
        "{list}<script>let moves; onpointerdown = e => {{ held = e.target; moves = 0 }};
        onpointermove = e => moves += e.buttons; onpointerup = e => moves > 2 && put(e)</script>"
    );
    let (world, spec) = site(&[("native", &native), ("pointer", &pointer)]);
    let sort = |page| [open(page), drag("#a", "#c"), drag("#c", "#b"), drag("#c", "#far")];
    let sorted = ["A\nB\nC", "B\nC\nA", "C\nB\nA", "B\nA\nfar\nC"];
    for spec in in_both_builds(&spec) {
        let run = world.calls(spec, [sort("native"), sort("pointer")].concat().into()).ok();
        assert_has(&run.replied(&[sorted, sorted].concat())[0], &["\"A\" draggable => #a"]);
    }
}

#[test]
fn arguments_that_do_not_fit_together_are_refused() {
    let (world, spec) = site(&[("page", "<input id=a>")]);
    let calls = json!([
        open("page"),
        act("drag", "#a"),
        ["browser_click", {"selector": "#a", "to": "#a"}],
        drag("#a", "#absent"),
        ["browser_type", {"selector": "#a"}],
        ["browser_type", {"selector": "#a", "text": "x", "values": ["x"]}],
        ["browser_type", {"selector": "#a", "values": ["x"]}],
        ["browser_open", {"url": "http://docs.test/", "width": 0}],
    ]);
    world.calls(spec, calls).ok().replied(&[
        "Title",
        "ERROR needs `to`",
        "ERROR is for a drag",
        "ERROR no element matches #absent",
        "ERROR give one of",
        "ERROR give one of",
        "ERROR is no select",
        "ERROR from 100 to 4096",
    ]);
}

#[test]
fn chords_edit_a_field_as_a_keyboard_does() {
    let (world, spec) = site(&[("page", "<input type=checkbox id=box><input id=one><input id=two>")]);
    let calls = json!([
        open("page"),
        type_in("#one", "old"),
        press("Control+a"),
        type_on("New?"),
        type_on("!"),
        press("Control+A"),
        press("Control+c"),
        press("Tab"),
        press("Control+v"),
        press("Home"),
        press("Delete"),
        press("Shift+Tab"),
        press("Shift+Tab"),
        press("Space"),
        press("Control+w"),
    ]);
    for spec in in_both_builds(&spec) {
        world.calls(spec, calls.clone()).ok().replied(&[
            "Title",
            "\"old\" => #one",
            "\"old\" => #one",
            "\"New?\" => #one",
            "\"New?!\" => #one",
            "",
            "",
            "the focus is on #two",
            "\"New?!\" => #two",
            "",
            "\"ew?!\" => #two",
            "the focus is on #one",
            "the focus is on #box",
            "checked => #box",
            "checked => #box",
        ]);
    }
}

#[test]
fn a_shortcut_sees_its_key_with_its_modifiers() {
    let page = "<script>onkeydown = e => document.title = [e.key, e.code, e.keyCode, ...['ctrl', 'shift', 'alt', 'meta'].filter(m => e[m + 'Key'])].join(' ') + '.'</script>";
    let (world, spec) = site(&[("page", page)]);
    let calls = json!([
        open("page"),
        press("Control+Shift+p"),
        press("?"),
        press("Alt+F2"),
        press("Meta+k"),
        type_on("g")
    ]);
    world.calls(spec, calls).ok().replied(&[
        "Title",
        "Title: P KeyP 80 ctrl shift.",
        "Title: ? Slash 191 shift.",
        "Title: F2 F2 113 alt.",
        "Title: k KeyK 75 meta.",
        "Title: g KeyG 71.\nAddress: http://docs.test/page.html\nNote: no field has the focus",
    ]);
}

#[test]
fn a_multiple_select_takes_exactly_the_values_given() {
    let page = "<select id=many multiple><option selected>Red<option value=g>Green<option>Blue</select><select id=one><option>x<option>y</select>";
    let (world, spec) = site(&[("page", page)]);
    let pick = |selector, values: &[&str]| json!(["browser_type", {"selector": selector, "values": values}]);
    let calls = json!([
        open("page"),
        pick("#many", &["g", "Blue"]),
        pick("#many", &["Red", "Pink"]),
        pick("#one", &["x", "y"]),
        pick("#many", &[]),
    ]);
    world.calls(spec, calls).ok().replied(&[
        "multiple => #many",
        "value \"Green, Blue\"",
        "ERROR no option \"Pink\"",
        "ERROR exactly one",
        "value \"\" options \"Red",
    ]);
}

#[test]
fn a_dialog_gets_the_answer_of_its_own_click() {
    let page = r#"<button id=p onclick="document.title = prompt('name?', 'Ann')">p</button><button id=c onclick="document.title = confirm('sure?')">c</button>
        <a id=leave href=other.html onclick="onbeforeunload = e => e.preventDefault()">leave</a>"#;
    let (world, spec) = site(&[("page", page), ("other", "")]);
    let answer = |selector, answer: Value| json!(["browser_click", {"selector": selector, "answer": answer}]);
    let calls = json!([
        open("page"),
        answer("#p", "Bo".into()),
        answer("#p", false.into()),
        click("#p"),
        answer("#c", false.into()),
        click("#c"),
        answer("#leave", false.into()),
        click("#leave"),
    ]);
    let run = world.calls(spec, calls).ok();
    let titles = ["page", "Bo", "null", "Ann", "false", "true", "true", "other"];
    let titles = titles.map(|title| format!("Title: {title}\n"));
    run.replied(&titles.each_ref().map(String::as_str));
    assert_has(&run.file("browser/log.jsonl"), &["was answered with \\\"Bo\\\"", "was dismissed"]);
}

#[test]
fn a_page_has_a_clipboard() {
    let world = World::new();
    world.write(
        "repo/index.html",
        r#"<button id=copy onclick="navigator.clipboard.writeText('x').then(() => this.textContent = 'Copied')">Copy</button><input id=field>"#,
    );
    let calls = json!([
        serve("8000"),
        ["browser_open", {"url": "http://127.0.0.1:8000/"}],
        click("#copy"),
        evaluate("navigator.clipboard.readText()"),
        click("#field"),
        press("Control+v"),
    ]);
    for spec in in_both_builds(&json!({"policy": {"browser": true}})) {
        world.calls(spec, calls.clone()).ok().replied(&["", "Copy", "Copied", "\"x\"", "", "value \"x\""]);
    }
}

#[test]
fn files_reach_a_page_however_it_asks_for_them() {
    let page = format!(
        r#"<input type=file id=plain><label id=styled>Pick<input type=file id=unseen multiple hidden></label>
        <button id=made onclick="window.kept = Object.assign(document.createElement('input'), {{type: 'file', onchange: window.onchange}}); kept.click()">Attach</button>
        <p id=zone ondragover="event.preventDefault()" ondrop="show(event.dataTransfer.files)">Drop</p><p id=inert>x</p>{SHOWS_FILES}"#
    );
    let (world, spec) = site(&[("page", &page)]);
    world.write("repo/img/a.png", [0, 255]).write("repo/b.csv", "1");
    let (png, csv) = ("got a.png image/png 0.255", "got b.csv text/csv 49");
    let calls = json!([
        open("page"),
        upload("#plain", &["img/a.png"]),
        upload("#styled", &["/workspace/b.csv", "./img/a.png"]),
        upload("#unseen", &["img/a.png"]),
        upload("#made", &["b.csv"]),
        click("#made"),
        ["browser_type", {"files": ["img/a.png"]}],
        upload("#zone", &["b.csv"]),
        upload("#inert", &["b.csv"]),
        upload("#plain", &["b.csv", "b.csv"]),
        type_in("#plain", "b.csv"),
    ]);
    let run = world.calls(spec, calls).ok();
    let replies = run.replied(&[
        "file \"\" => #plain",
        png,
        "got b.csv text/csv 49,a.png",
        png,
        csv,
        "asked for a file; browser_type with files",
        png,
        csv,
        "ERROR #inert is no file input",
        "ERROR only one file",
        "ERROR takes files and not text",
    ]);
    assert_has(&replies[1], &["value \"a.png\" => #plain"]);
    let first = &logged(&run, "upload")[0];
    assert_eq!((&first["path"], &first["bytes"]), (&json!("img/a.png"), &json!(2)));
}

#[test]
fn a_form_posts_the_largest_upload_whole() {
    let page = "<form method=post enctype=multipart/form-data action=/take><input type=file name=f multiple><button>Send</button></form>";
    let (world, spec) = site(&[("page", page)]);
    let calls = json!([
        ["shell", {"command": "truncate -s 32M big; truncate -s 33M huge"}],
        open("page"),
        upload("input", &["huge"]),
        upload("input", &["big", "a.txt"]),
        upload("input", &["big"]),
        click("button"),
    ]);
    let too_large = "ERROR 32 MiB";
    world.calls(spec, calls).ok().replied(&[
        "",
        "Title",
        too_large,
        too_large,
        "value \"big\"",
        "got 335546",
    ]);
}

#[test]
fn an_upload_is_a_plain_file_of_the_work_tree() {
    let (world, spec) = site(&[("page", &format!("<input type=file>{SHOWS_FILES}"))]);
    world.write("canary", "canary");
    let canary = world.at("canary");
    let make = format!(
        "echo canary >/tmp/own; ln -s {canary} out; ln -s a.txt in; ln -s . here; mkfifo pipe; mkdir folder"
    );
    let refused = [
        &canary,
        "../canary",
        "/tmp/own",
        "out",
        "in",
        "here/a.txt",
        ".git/config",
        "pipe",
        "folder",
        "absent",
    ];
    let mut calls = vec![json!(["shell", {"command": make}]), open("page")];
    calls.extend(refused.map(|path| upload("input", &[path])));
    calls.push(upload("input", &["a.txt"]));
    let run = world.commit().calls(spec, calls.into()).ok();
    let replies = run.replied(&[&["status 0", "Title"][..], &["ERROR "; 10], &["got a.txt"]].concat());
    assert_has(&replies[6], &["through a link", "give a.txt instead"]);
    assert_eq!(logged(&run, "upload").len(), 1);
}

#[test]
fn a_policy_that_denies_reading_denies_uploads() {
    let (world, spec) = site(&[("page", "<input type=file>")]);
    let policy = json!({"allow": ["mcp__jern__browser_*"], "deny": ["read_file"]});
    world.baseline(json!({"policy": policy, "environment": {"network_allow": ["docs.test"]}}));
    let spec = merged(spec, json!({"policy": {"browser": false}}));
    let calls = json!([open("page"), upload("input", &["a.txt"])]);
    world.calls(spec, calls).ok().replied(&["Title", "ERROR read_file"]);
}
