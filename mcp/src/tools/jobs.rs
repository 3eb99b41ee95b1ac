//! Commands in the background, with `read_output` and `stop_job`.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::context::read_on;
use crate::outputs::{Part, Progress, SHOWN_BYTES};
use crate::{CommandEnd, Execution};

/// How long a job's first reply waits for its first output.
const STARTING_TIME: Duration = Duration::from_secs(2);
/// Output is taken to have paused after this long.
const QUIET_TIME: Duration = Duration::from_millis(300);
/// Once there is output, a pause in it is waited for no longer than this.
const SETTLING_TIME: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(600);
const STOPPING_TIME: Duration = Duration::from_secs(10);
/// `stop_job` shows so much of the end.
const LAST_BYTES: usize = SHOWN_BYTES / 8;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadOutput {
    /// From a line `Job:` or `Output:` of an earlier reply.
    id: String,
    /// The byte to begin at. Each reply gives the offset of what comes next. The default is 0.
    offset: Option<usize>,
    /// If a job has printed nothing from that offset on, the seconds to wait until it does, or ends.
    wait_s: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StopJob {
    /// From the line `Job:`.
    id: String,
}

pub(super) fn tools() -> Vec<Tool> {
    let description = "Read what a background job has printed, and whether it still runs; or the rest of a reply that was cut.";
    let read = Tool::new("read_output", description, read_output).that(Effect::Reads);
    let stop = Tool::new("stop_job", "End a background job, and all that it started.", stop_job)
        .that(Effect::Changes);
    vec![Tool { subject: "id", ..read }, Tool { subject: "id", granted_with: Some("shell"), ..stop }]
}

/// Starts a job, and replies with what it prints first.
pub(super) async fn start(
    context: Arc<Context>,
    line: String,
    folder: Option<Location>,
    limit: Duration,
) -> Answer {
    let stop = CancellationToken::new();
    let (output, id) = context.outputs.open_job(stop.clone())?;
    let execution =
        Execution { line, folder, limit, stop: stop.clone(), is_job: true, output: output.sink() };
    let machine = context.machine.clone();
    let stopping = stop.clone();
    let job = async move {
        let ended = machine.execute(execution).await;
        output.end(&match &ended {
            Ok(CommandEnd::TimedOut) if stopping.is_cancelled() => "stopped".to_owned(),
            Ok(ending) => in_words(ending, limit),
            Err(why) => why.clone(),
        });
        ended
    };
    let job = tokio::spawn(context.closing.clone().run_until_cancelled_owned(job));

    // A caller that has left will never learn the id.
    let unclaimed = stop.drop_guard();
    let mut progress = context.outputs.watch(&id)?;
    settle(&mut progress, 0, STARTING_TIME).await;
    let has_ended = progress.borrow().ending.is_some();
    if has_ended && let Ok(Some(Err(why))) = job.await {
        return Err(why);
    }
    let reply = format!("Job: {id}\n{}", describe(&context, &id, 0).await?);
    unclaimed.disarm();
    Ok(reply)
}

/// How a command that had `limit` has ended.
pub(super) fn in_words(ending: &CommandEnd, limit: Duration) -> String {
    match ending {
        CommandEnd::Status(status) => format!("exit status {status}"),
        CommandEnd::Killed(how) => format!("the command {how}"),
        CommandEnd::TimedOut => format!(
            "timed out after {} s; the command and all that it started were ended. \
             For longer, call shell with timeout_s or background",
            limit.as_secs_f64()
        ),
    }
}

async fn read_output(context: Arc<Context>, ReadOutput { id, offset, wait_s }: ReadOutput) -> Answer {
    let offset = offset.unwrap_or(0);
    if let Some(seconds) = wait_s.filter(|seconds| *seconds > 0.0) {
        let patience = Duration::from_secs_f64(seconds.min(LONGEST_WAIT.as_secs_f64()));
        settle(&mut context.outputs.watch(&id)?, offset, patience).await;
    }
    describe(&context, &id, offset).await
}

async fn stop_job(context: Arc<Context>, StopJob { id }: StopJob) -> Answer {
    context.outputs.stop(&id)?;
    let mut progress = context.outputs.watch(&id)?;
    // If it has not ended by then, the reply says that it is running.
    let _ = timeout(STOPPING_TIME, progress.wait_for(|progress| progress.ending.is_some())).await;
    let offset = progress.borrow().bytes.saturating_sub(LAST_BYTES);
    let last = describe(&context, &id, offset).await?;
    Ok(match offset {
        0 => last,
        _ => format!("[cut: {offset} bytes come before this; {} to read them]\n{last}", read_on(&id, 0)),
    })
}

/// Waits up to `patience` for output beyond `offset`, and then for a pause in it. Its end ends the wait.
async fn settle(progress: &mut watch::Receiver<Progress>, offset: usize, patience: Duration) {
    let has_news = |progress: &Progress| progress.bytes > offset || progress.ending.is_some();
    if timeout(patience, progress.wait_for(has_news)).await.is_err() {
        return;
    }
    let pause = async {
        while progress.borrow_and_update().ending.is_none() {
            if !matches!(timeout(QUIET_TIME, progress.changed()).await, Ok(Ok(()))) {
                break;
            }
        }
    };
    // Output that never pauses is read as it is.
    let _ = timeout(SETTLING_TIME, pause).await;
}

/// An output from `offset` on, as far as it fits, with its state and the way to go on.
async fn describe(context: &Context, id: &str, offset: usize) -> Answer {
    let Part { text, start, progress, is_job } = context.outputs.read(id, offset, ROOM)?;
    let next = start + text.len();
    let mut reply = String::new();
    // An offset within a character moves to the next one.
    if start - offset >= size_of::<char>() {
        reply = format!(
            "[cut: the bytes before offset {start} are no longer kept; to keep all of a long output, write it to a file]\n"
        );
    }
    reply += &text;
    if next < progress.bytes {
        let more = progress.bytes - next;
        reply = format!("{reply}\n[cut: {more} more bytes; {} to go on]", read_on(id, next));
    }
    let state = match progress.ending {
        Some(how) if is_job => format!("[{id} has ended: {how}]"),
        Some(_) => return Ok(or_else(reply, "There is no more.")),
        None if next < progress.bytes => format!("[{id} is running]"),
        None => format!("[{id} is running; for what it prints next, {}]", read_on(id, next)),
    };
    Ok(with_line(&reply, &state) + &context.radius_warning().await)
}
