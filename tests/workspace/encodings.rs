//! Files in old encodings.

use crate::harness::*;

/// `名前=太郎` and `size=2`.
const SHIFT_JIS: &[u8] = b"\x96\xbc\x91\x4f=\x91\xbe\x98\x59\nsize=2\n";

fn edit(old: &str, new: &str) -> Value {
    json!(["edit_file", {"path": "old.ini", "old_string": old, "new_string": new}])
}

/// Makes the calls on a file of these bytes. Returns the replies, and the file's bytes afterwards.
fn after(bytes: &[u8], calls: Value) -> (Vec<String>, Vec<u8>) {
    let world = World::new();
    let replies = world.write("repo/old.ini", bytes).calls(json!({}), calls).ok().replies();
    world.outside("cd repo && git apply --allow-empty ../out0/changes.patch");
    (replies, std::fs::read(world.path("repo/old.ini")).unwrap())
}

#[test]
fn a_short_file_in_shift_jis_is_read_with_a_word_of_doubt() {
    let (replies, _) = after(SHIFT_JIS, json!([["read_file", {"path": "old.ini"}]]));
    assert_has(&replies[0], &["名前=太郎\nsize=2\n", "encoding is not known", "Shift_JIS"]);
}

#[test]
fn a_new_character_in_a_doubtful_encoding_is_refused() {
    let (replies, bytes) = after(SHIFT_JIS, json!([edit("size=2", "size=2×3")]));
    assert_has(&replies[0], &["ERROR ", "'×' cannot be written safely", "escape sequence"]);
    assert_eq!(bytes, SHIFT_JIS);
}

#[test]
fn an_ascii_edit_works_in_a_doubtful_encoding() {
    let (_, bytes) = after(SHIFT_JIS, json!([edit("size=2", "size=3")]));
    assert_eq!(bytes, b"\x96\xbc\x91\x4f=\x91\xbe\x98\x59\nsize=3\n");
}

#[test]
fn a_declared_encoding_takes_a_new_character() {
    let file = [b"# coding: shift_jis\n", SHIFT_JIS].concat();
    let (_, bytes) = after(&file, json!([edit("size=2", "size=2×3")]));
    assert_eq!(bytes, [&file[..file.len() - 1], b"\x81\x7e3\n"].concat());
}

#[test]
fn latin_1_takes_a_new_letter() {
    let (replies, bytes) =
        after(b"caf\xe9\n", json!([["grep", {"pattern": "café"}], edit("café", "café crème")]));
    assert_eq!(replies[0], "old.ini:1:café");
    assert_eq!(bytes, b"caf\xe9 cr\xe8me\n");
}

#[test]
fn grep_reads_each_file_in_its_own_encoding() {
    let world = World::new();
    let utf_16: Vec<_> = "\u{feff}name=太郎\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    world
        .write("repo/a.ini", SHIFT_JIS)
        .write("repo/b.ini", utf_16)
        .write("repo/c.ini", b"name=\x1b$BB@O:\x1b(B\n");
    let run = world.calls(json!({}), json!([["grep", {"pattern": "太郎"}]])).ok();
    run.replied(&["a.ini:1:名前=太郎\nb.ini:1:name=太郎\nc.ini:1:name=太郎"]);
}
