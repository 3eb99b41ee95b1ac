//! Finding the events in a stream of server-sent events. An event of one line, as nearly all are, is not copied.

use bytes::Bytes;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Default)]
pub(crate) struct Events {
    /// The data of the event that has not ended yet.
    data: Option<Bytes>,
    /// The last line ended in a carriage return, so a line feed that comes next belongs to it.
    is_after_return: bool,
}

impl Events {
    /// Takes whole lines, and hands on the data of each event that they complete.
    pub(crate) fn read(&mut self, lines: &Bytes, mut on_event: impl FnMut(&[u8])) {
        for line in lines.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            let is_rest_of_ending = self.is_after_return && line == b"\n";
            self.is_after_return = line.ends_with(b"\r");
            let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii_end();
            if let Some(data) = line.strip_prefix(b"data:") {
                self.add(lines.slice_ref(data.trim_ascii_start()));
            } else if line.is_empty() && !is_rest_of_ending {
                self.end(&mut on_event);
            }
        }
    }

    /// Hands on the event so far. A stream's last one may lack its empty line.
    pub(crate) fn end(&mut self, mut on_event: impl FnMut(&[u8])) {
        if let Some(data) = self.data.take() {
            on_event(&data);
        }
    }

    fn add(&mut self, line: Bytes) {
        self.data = Some(match self.data.take() {
            None => line,
            Some(earlier) => {
                let mut data = Vec::from(earlier);
                data.push(b'\n');
                data.extend_from_slice(&line);
                data.into()
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_with_any_line_ending_and_any_split() {
        for ending in ["\n", "\r\n", "\r"] {
            let stream = "\u{feff}data: one\n\n: ping\n\nevent: e\ndata:two\ndata: lines\n\ndata: last"
                .replace('\n', ending);
            for pieces in [vec![stream.as_str()], stream.split_inclusive(['\r', '\n']).collect()] {
                let mut found = Vec::new();
                let mut keep = |data: &[u8]| found.push(String::from_utf8_lossy(data).into_owned());
                let mut events = Events::default();
                for piece in pieces {
                    events.read(&Bytes::copy_from_slice(piece.as_bytes()), &mut keep);
                }
                events.end(&mut keep);
                assert_eq!(found, ["one", "two\nlines", "last"], "{ending:?}");
            }
        }
    }
}
