//! A store's audit log. Each record is an object of its own, made once, so that many can write at a time.

use futures_util::{StreamExt, TryStreamExt};
use jern_evidence::Receipt;
use jern_store::Store;
use serde::Serialize;
use serde_json::{Value, json};

use crate::fault::Fault;
use crate::support::random_hex;

const FOLDER: &str = "audit";
const COLUMNS: [&str; 7] = ["ts", "action", "run_id", "by", "outcome", "denied", "refused"];

/// What a record is of. Its fields go into the record too.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub(crate) enum Action<'a> {
    Upload,
    Fetch,
    /// A key management service gave out the run's data key.
    Unwrap {
        kms: &'a str,
    },
    /// Written first, so that nothing is removed while the log cannot be written.
    RemovalStarted,
    RemovalFailed {
        why: &'a str,
    },
    /// Nothing of the run is left.
    Purge,
}

pub(crate) async fn record(
    store: &Store,
    action: Action<'_>,
    run_id: &str,
    receipt: Option<&Receipt>,
) -> Result<(), Fault> {
    let now = jiff::Timestamp::now();
    let by = std::env::var("USER").unwrap_or_else(|_| format!("uid {}", rustix::process::geteuid().as_raw()));
    let mut record = json!({
        "schema_version": 1,
        "ts": format!("{now:.3}"),
        "action": null,
        "run_id": run_id,
        "by": by,
        "outcome": receipt.map(|receipt| receipt.outcome),
        "denied": receipt.map(|receipt| receipt.policy.denied),
        "refused": receipt.map(|receipt| receipt.network.traffic.refused.values().sum::<u64>()),
    });
    for (key, value) in json!(action).as_object().into_iter().flatten() {
        record[key] = value.clone();
    }
    let name = format!("{FOLDER}/{:020}-{}.json", now.as_microsecond(), random_hex()?);
    let created = store.create(&name, record.to_string().into()).await;
    created.map_err(|why| Fault::broken(why).about("the audit log cannot be written"))?;
    Ok(())
}

/// Oldest first. A record that cannot be read is shown as such, and hides no other.
pub(crate) async fn read(store: &Store) -> Result<Vec<Value>, jern_store::Error> {
    let read = async |name: String| {
        let record = serde_json::from_slice(&store.read(&name).await?).ok().filter(Value::is_object);
        Ok(record.unwrap_or_else(|| json!({"action": "unreadable", "by": name})))
    };
    futures_util::stream::iter(store.list(FOLDER).await?)
        .map(|stored| read(stored.name))
        .buffered(16)
        .try_collect()
        .await
}

pub(crate) fn to_csv(records: &[Value]) -> String {
    let cell = |value: &Value| match value {
        Value::Null | Value::Number(_) => value.as_u64().map(|number| number.to_string()).unwrap_or_default(),
        other => {
            let text = jern_evidence::terminal_text(
                &other.as_str().map_or_else(|| other.to_string(), str::to_owned),
            );
            // A spreadsheet runs a cell that begins like a formula, quoted or not.
            let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
            format!("\"{guard}{}\"", text.replace('"', "\"\""))
        }
    };
    let rows = records.iter().map(|record| COLUMNS.map(|column| cell(&record[column])).join(","));
    [COLUMNS.join(",")].into_iter().chain(rows).map(|row| row + "\r\n").collect()
}
