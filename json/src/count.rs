//! Telling what a tree would cost, before it is built.

/// No fewer than the values in `text`, and at most twice as many. The text need not be valid.
pub fn count_values(text: &[u8]) -> usize {
    let mut count = 1;
    let mut is_in_string = false;
    let mut is_escaped = false;
    for byte in text {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = is_in_string,
            b'"' => is_in_string = !is_in_string,
            b'[' | b'{' | b',' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_stands_in_a_string_is_not_counted() {
        assert_eq!(count_values(br#"{"a,[": ["\",{", "\\", 1]}"#), 5);
    }
}
