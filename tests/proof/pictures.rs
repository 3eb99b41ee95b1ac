//! Criteria before and after, and `looks_like`.

use crate::harness::*;

/// A page whose left quarter is black.
const QUARTER: &str = "<body style='margin:0'><div style='width:25vw;height:100vh;background:black'></div>";

fn criterion(more: Value) -> Value {
    let open = json!({"tool": "browser_open", "input": {"url": "http://127.0.0.1:8000/"}});
    json!({"acceptance": [merged(json!({"name": "page", "serve": "python3 -m http.server 8000", "steps": [open]}), more)]})
}

fn with_reference() -> World {
    let world = World::new();
    world.write("repo/index.html", "<body>");
    let quarter = image::GrayImage::from_fn(1280, 800, |x, _| [if x < 320 { 0 } else { 255 }].into());
    quarter.save(world.path("quarter.png")).unwrap();
    world
}

#[test]
fn a_page_that_comes_to_look_like_its_reference_is_proven() {
    let world = with_reference();
    let run = world
        .sh_with(criterion(json!({"looks_like": "quarter.png"})), &format!("echo \"{QUARTER}\" > index.html"))
        .ok();
    let proof = run.fact("/proof/criteria/0");
    assert_eq!(
        [run.fact("/proof/verdict"), &proof["before"], &proof["after"], &proof["pixels_changed"]],
        [&json!("proven"), &json!("failed"), &json!("passed"), &json!(0.25)]
    );
    for file in proof["pictures"].as_object().unwrap().values() {
        assert!(run.fact("/evidence").get(file.as_str().unwrap()).is_some(), "{file} is not pinned");
    }
    assert_has(
        &run.file("report.html"),
        &["alt=\"Before: page\"", "alt=\"Difference: page\"", "alt=\"Reference: page\""],
    );
}

#[test]
fn a_page_is_held_to_its_reference_within_the_tolerance() {
    let world = with_reference();
    let failed = world.sh_with(criterion(json!({"looks_like": "quarter.png"})), "true").exits(1);
    assert_has(failed.reason(), &["25.000% of the page's pixels differ from looks_like, and 0.100% may"]);
    world.sh_with(criterion(json!({"looks_like": "quarter.png", "tolerance": 0.25})), "true").ok();
}

#[test]
fn an_earlier_screenshot_is_a_reference_that_a_replay_keeps() {
    let world = World::new();
    world.write("repo/index.html", "<h1 style='color:red;background:blue'>Sharp edges</h1>");
    world.sh_with(criterion(json!({})), "true").ok();
    world.outside("cp out0/browser/screenshots/check1-01-page.jpg earlier.jpg");
    world.sh_with(criterion(json!({"looks_like": "earlier.jpg", "tolerance": 0})), "true").ok();
    world.outside("rm earlier.jpg");
    world.cli(&["evidence", "replay", "out1", "--repo", "repo"]).ok();
}

#[test]
fn a_reference_that_cannot_be_used_is_refused_before_anything_runs() {
    let world = with_reference();
    for (more, why) in [
        (json!({"looks_like": "missing.png"}), "acceptance[0].looks_like: missing.png"),
        (json!({"looks_like": "repo/a.txt"}), "not a PNG or a JPEG"),
        (json!({"looks_like": "quarter.png", "tolerance": 2}), "acceptance[0].tolerance"),
        (json!({"tolerance": 0.5}), "without looks_like"),
    ] {
        world.sh_with(criterion(more), "true").refused_with(&[why]);
    }
}
