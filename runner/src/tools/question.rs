//! `ask_human`.

use std::io::IsTerminal;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jern_evidence::Event;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Stdin, Take};
use tokio::sync::Mutex;

use crate::record::Recorder;

const PATIENCE: Duration = Duration::from_secs(600);
/// All the answers of one attempt together.
const MAX_TYPED_BYTES: u64 = 1 << 20;

/// One question at a time has the terminal.
static KEYBOARD: Mutex<Option<BufReader<Take<Stdin>>>> = Mutex::const_new(None);

/// Asks on the operator's terminal, if there is one that the agent does not have.
pub(crate) async fn ask(recorder: &Recorder, question: &str) -> String {
    let console = &recorder.console;
    let mut answer = String::new();
    if std::io::stdin().is_terminal()
        && std::io::stderr().is_terminal()
        && !console.is_lent.load(Ordering::Relaxed)
    {
        let mut keyboard = KEYBOARD.lock().await;
        console.phase(&format!("The agent asks: {question}"));
        console.relay(b"Your answer (Enter alone for none): ".into()).await;
        let keyboard =
            keyboard.get_or_insert_with(|| BufReader::new(tokio::io::stdin().take(MAX_TYPED_BYTES)));
        // No answer in time is no answer.
        let _ = tokio::time::timeout(PATIENCE, keyboard.read_line(&mut answer)).await;
    }
    let answer = Some(answer.trim().to_owned()).filter(|answer| !answer.is_empty());
    recorder.record(Event::Question { question: question.to_owned(), answer: answer.clone() });
    answer.unwrap_or_else(|| {
        "Nobody can answer now. The question is kept for the reviewer; go on with your best judgement, and say what you assumed.".to_owned()
    })
}
