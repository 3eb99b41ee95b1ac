//! A file in any encoding, and a patch that a model wrote for it.
#![no_main]

#[path = "../input.rs"]
mod input;

#[allow(dead_code)]
#[path = "../../runner/worktree/src/charset.rs"]
mod charset;
#[path = "../../runner/worktree/src/patch.rs"]
mod patch;
#[allow(dead_code)]
#[path = "../../runner/worktree/src/text.rs"]
mod text;

use patch::Patched;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // An edit that changes nothing leaves the file's bytes alone.
    if let Some(file) = text::Text::decode(bytes)
        && let Ok(written) = file.encode(&file.plain())
    {
        assert_eq!(written, bytes);
    }

    let whole = String::from_utf8_lossy(bytes);
    let (before, after) = input::two(&whole);
    let _ = patch::apply(&text::plain(before), after);

    // A true patch gives the text that it was made from. One that looks like two files' is refused.
    let [before, after] = [before, after].map(|text| text.replace('\r', ""));
    if before != after {
        match patch::apply(&before, &diffy::create_patch(&before, &after).to_string()) {
            Ok(Patched::Text(patched)) => assert_eq!(patched, after),
            Ok(Patched::Deleted) => panic!("the file is deleted"),
            Err(why) => assert!(why.contains("several files"), "{why}"),
        }
    }
});
