//! A file as text with plain newlines, and the way back to its own encoding and line endings.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

use crate::charset::Charset;

/// Past this, lines of a file with mixed endings are matched up less finely.
const MATCHING_TIME: Duration = Duration::from_secs(2);
const INSTEAD: &str = "Nothing was changed. Write an escape sequence or plain ASCII instead, \
                       or convert the file to UTF-8 first";

pub(crate) struct Text {
    original: String,
    charset: Charset,
    has_mark: bool,
    /// Whether some bytes are no character, and were read as U+FFFD.
    is_damaged: bool,
    /// The file itself, if encoding its text might not give the same bytes.
    old_bytes: Option<Vec<u8>>,
}

impl Text {
    /// Returns `None` for a binary file.
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        if let Some((encoding, mark)) = Encoding::for_bom(bytes) {
            let original = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])?;
            // The mark of UTF-32 begins like that of UTF-16.
            if encoding != UTF_8 && original.starts_with('\0') {
                return None;
            }
            return Some(Self {
                original: original.into_owned(),
                charset: Charset::sure(encoding),
                has_mark: true,
                is_damaged: false,
                old_bytes: None,
            });
        }
        if bytes.contains(&0) {
            return None;
        }
        let charset = Charset::of(bytes);
        let (original, is_damaged) = charset.encoding.decode_without_bom_handling(bytes);
        let old_bytes = (is_damaged || charset.encoding != UTF_8).then(|| bytes.to_vec());
        Some(Self { original: original.into_owned(), charset, has_mark: false, is_damaged, old_bytes })
    }

    pub(crate) fn plain(&self) -> String {
        plain(&self.original)
    }

    /// What a reader has to know about the encoding, if the file is not plain Unicode.
    pub(crate) fn note(&self) -> Option<String> {
        self.old_bytes.as_ref()?;
        let name = self.charset.encoding.name();
        let mut note = if self.charset.is_sure {
            format!("this file is not valid UTF-8; its encoding is taken to be {name}, and edits keep that")
        } else {
            format!("this file's encoding is not known; it is shown as {name}, which may be wrong")
        };
        if self.is_damaged {
            note += "; bytes that are no character are shown as \u{fffd}";
        }
        Some(note)
    }

    /// The bytes of this file if it held `text` instead.
    pub(crate) fn encode(&self, text: &str) -> Result<Vec<u8>, String> {
        let mark = if self.has_mark { "\u{feff}" } else { "" };
        // A mark in `text` is the file's own, unless the file has a second.
        let text =
            if self.original.starts_with(mark) { text } else { text.strip_prefix(mark).unwrap_or(text) };
        let text = mark.to_owned() + &self.with_own_endings(text);
        if self.charset.encoding == UTF_16LE {
            return Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        }
        if self.charset.encoding == UTF_16BE {
            return Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
        }
        match &self.old_bytes {
            Some(old_bytes) => self.encode_beside(old_bytes, &text),
            None => Ok(text.into_bytes()),
        }
    }

    /// Lines that stay keep their very bytes. The others are encoded, where that is sure to be right.
    fn encode_beside(&self, old_bytes: &[u8], text: &str) -> Result<Vec<u8>, String> {
        let encoding = self.charset.encoding;
        let mut old_lines: HashMap<&str, Option<&[u8]>> = HashMap::new();
        for (line, bytes) in self.original.split('\n').zip(old_bytes.split(|byte| *byte == b'\n')) {
            let known = old_lines.entry(line).or_insert(Some(bytes));
            // Damaged lines that differ can read the same.
            known.take_if(|known| *known != bytes && line.contains(char::REPLACEMENT_CHARACTER));
        }
        // Read in the wrong encoding, a whole word still gives its own bytes back. One of its characters may not.
        let old_words: HashSet<_> = beyond_ascii(&self.original).collect();

        let mut bytes = Vec::new();
        for line in text.split('\n') {
            if let Some(Some(old)) = old_lines.get(line) {
                bytes.extend(*old);
            } else {
                for word in beyond_ascii(line) {
                    word.chars().try_for_each(|character| self.check(character, old_words.contains(word)))?;
                }
                bytes.extend(&*encoding.encode(line).0);
            }
            bytes.push(b'\n');
        }
        bytes.pop();
        if encoding.decode_without_bom_handling(&bytes).0 != text {
            return Err(format!(
                "the new text cannot be written in its encoding, {}. {INSTEAD}",
                encoding.name()
            ));
        }
        Ok(bytes)
    }

    /// Refuses a character that might not be written as it is meant.
    fn check(&self, character: char, is_in_file: bool) -> Result<(), String> {
        let Charset { encoding, is_sure } = self.charset;
        if self.is_damaged && character == char::REPLACEMENT_CHARACTER {
            return Err(
                "the edit would lose bytes that are no character. Nothing was changed. Leave the lines \
                 with \u{fffd} alone, or replace each with the character that is meant"
                    .to_owned(),
            );
        }
        if !is_sure && !is_in_file {
            return Err(format!(
                "its encoding is not known, so {character:?} cannot be written safely. {INSTEAD}"
            ));
        }
        let written = character.to_string();
        if encoding.decode_without_bom_handling(&encoding.encode(&written).0).0 != written {
            let name = encoding.name();
            return Err(format!(
                "the file is not UTF-8, and its encoding, {name}, cannot hold {character:?}. {INSTEAD}"
            ));
        }
        Ok(())
    }

    /// Lines that stay keep their own ending. Others get that of the line they replace, else the usual one.
    fn with_own_endings(&self, text: &str) -> String {
        let (all, windows) = (self.original.matches('\n').count(), self.original.matches("\r\n").count());
        match windows {
            _ if all == 0 => return text.to_owned(),
            0 => return plain(text),
            _ if windows == all && !self.original.contains("\r\r\n") => {
                return plain(text).replace('\n', "\r\n");
            }
            _ => {}
        }
        let (before, after) = (self.plain(), plain(text));
        let own: Vec<_> = self.original.split_inclusive('\n').collect();
        let (old, new): (Vec<_>, Vec<_>) =
            (before.split_inclusive('\n').collect(), after.split_inclusive('\n').collect());
        let usual = if windows * 2 > all { "\r\n" } else { "\n" };
        let mut result = String::new();
        for step in
            capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + MATCHING_TIME))
        {
            if let DiffOp::Equal { .. } = step {
                result.extend(own[step.old_range()].iter().copied());
                continue;
            }
            let replaced = own[step.old_range()].first().filter(|line| line.ends_with('\n'));
            let ending = match replaced {
                Some(line) if line.ends_with("\r\r\n") => "\r\r\n",
                Some(line) if line.ends_with("\r\n") => "\r\n",
                Some(_) => "\n",
                None => usual,
            };
            result += &new[step.new_range()].concat().replace('\n', ending);
        }
        result
    }
}

/// Each run of characters that are not ASCII.
fn beyond_ascii(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_ascii()).filter(|word| !word.is_empty())
}

/// Every carriage return before a newline goes. Text that was converted twice, as CSV often is, has two.
pub(crate) fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        match line.strip_suffix('\n') {
            Some(line) => plain.extend([line.trim_end_matches('\r'), "\n"]),
            None => plain.push_str(line),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use encoding_rs::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const RUSSIAN: &str = "Не удалось открыть файл настроек, поэтому взяты значения по умолчанию.";
    const JAPANESE: &str = "設定ファイルを開けなかったので、既定の値を使って続けます。";

    fn file(encoding: &'static Encoding, text: &str) -> Text {
        Text::decode(&encoding.encode(text).0).unwrap()
    }

    #[test]
    fn a_sentence_in_an_old_encoding_is_read_and_extended() {
        let samples = [
            (SHIFT_JIS, JAPANESE, "×"),
            (EUC_JP, JAPANESE, "×"),
            (ISO_2022_JP, JAPANESE, "×"),
            (GBK, "无法打开配置文件，所以程序将使用默认的设置继续运行下去。", "好"),
            (BIG5, "無法開啟設定檔案，所以程式將使用預設的設定繼續執行下去。", "好"),
            (EUC_KR, "설정 파일을 열 수 없어서 기본값을 사용하여 계속 실행합니다.", "글"),
            (WINDOWS_1251, RUSSIAN, "ж"),
            (KOI8_R, RUSSIAN, "ж"),
            (WINDOWS_1252, "café", "ü"),
            (WINDOWS_1252, "naïve", "ñ"),
            (WINDOWS_1252, "größe", "€"),
            (WINDOWS_1252, "São João", "é"),
            (WINDOWS_1252, "© 1999", "é"),
            (ISO_8859_2, "# coding: iso-8859-2\nżółw", "č"),
        ];
        for (encoding, sentence, more) in samples {
            let before = format!("{sentence}\nsize=2\n");
            let after = format!("{sentence}\nsize=2{more}\n");
            let file = file(encoding, &before);
            assert_eq!(file.plain(), before, "{}", encoding.name());
            assert!(file.note().unwrap().contains("is taken to be"), "{sentence}");
            assert_eq!(file.encode(&after).unwrap(), &*encoding.encode(&after).0, "{}", encoding.name());
        }
    }

    #[test]
    fn a_few_words_in_an_old_encoding_take_no_new_character() {
        let samples = [
            (SHIFT_JIS, "名前=太郎"),
            (SHIFT_JIS, "名"),
            (EUC_JP, "名前=太郎"),
            (EUC_KR, "이름=철수"),
            (GBK, "名字=小明"),
            (BIG5, "名字=小明"),
            (KOI8_R, "имя=Иван"),
            (WINDOWS_1251, "имя=Иван"),
            (IBM866, "имя=Иван"),
            (WINDOWS_1253, "όνομα=Νίκος"),
        ];
        for (encoding, words) in samples {
            let file = file(encoding, &format!("{words}\nsize=2\n"));
            assert!(file.note().unwrap().contains("not known"), "{} {words}", encoding.name());
            assert!(file.encode(&file.plain().replace("=2", "=2×3")).is_err(), "{} {words}", encoding.name());
            let edited = file.encode(&file.plain().replace("=2", "=3")).unwrap();
            assert_eq!(edited, &*encoding.encode(&format!("{words}\nsize=3\n")).0);
        }
    }

    #[test]
    fn a_character_that_the_encoding_would_turn_into_another_is_refused() {
        let file = file(SHIFT_JIS, JAPANESE);
        assert!(file.encode(&format!("{JAPANESE}¥")).unwrap_err().contains("cannot hold '¥'"));
    }

    #[test]
    fn a_stray_byte_in_utf8_outlives_an_edit_to_another_line() {
        let file = Text::decode(&["größe café\n".as_bytes(), b"a\xff\nend\n"].concat()).unwrap();
        assert_eq!(file.plain(), "größe café\na\u{fffd}\nend\n");
        let edited = file.encode("größe thé\na\u{fffd}\nend\n").unwrap();
        assert_eq!(edited, ["größe thé\n".as_bytes(), b"a\xff\nend\n"].concat());
        assert!(file.encode("größe café\nb\u{fffd}\nend\n").unwrap_err().contains("would lose bytes"));
    }

    #[test]
    fn an_edit_keeps_doubled_carriage_returns_and_marks() {
        for before in
            ["a\r\r\nsize=2\r\r\nb\r\r\n", "a\r\r\r\nsize=2\nb\r\n", "\u{feff}\u{feff}a\nsize=2\nb\n"]
        {
            let file = Text::decode(before.as_bytes()).unwrap();
            assert!(file.plain().ends_with("a\nsize=2\nb\n"), "{before:?}");
            let edited = file.encode(&file.plain().replace("=2", "=3")).unwrap();
            assert_eq!(String::from_utf8(edited).unwrap(), before.replace("=2", "=3"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_edit_leaves_the_bytes_of_another_line_alone(line in prop::collection::vec(0x20_u8..=0xff, 0..60)) {
            let file = Text::decode(&[b"size=2\n", &line[..], b"\n"].concat()).unwrap();
            let edited = file.encode(&file.plain().replacen("size=2", "size=3", 1)).unwrap();
            prop_assert_eq!(edited, [b"size=3\n", &line[..], b"\n"].concat());
        }
    }
}
