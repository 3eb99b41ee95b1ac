//! The four tools that read the repository's issues, pull requests and checks.

use http_body_util::BodyExt;
use hyper::Method;
use hyper::header::LOCATION;
use jern_mcp::GitHubRead;
use serde_json::Value;

use super::api::{Error, GitHub, REQUEST_TIME};

const LONGEST_POST: usize = 12_000;
const LOG_TAIL_BYTES: usize = 24_000;

impl GitHub {
    pub(super) async fn read_as_text(&self, what: GitHubRead) -> Result<String, Error> {
        let lines = match what {
            GitHubRead::Issues => {
                let issues = self.list("issues?state=open").await?;
                let issues: Vec<_> =
                    issues.iter().filter(|issue| issue["pull_request"].is_null()).map(headline).collect();
                if issues.is_empty() { vec!["There is no open issue.".to_owned()] } else { issues }
            }
            GitHubRead::Issue(number) => {
                let issue = self.get(&format!("issues/{number}")).await?;
                [
                    vec![headline(&issue), post(&issue)],
                    self.posts(&format!("issues/{number}/comments")).await?,
                ]
                .concat()
            }
            GitHubRead::PullRequest(number) => self.read_pull_request(number).await?,
            GitHubRead::CheckLog(id) => {
                let check = self.get(&format!("check-runs/{id}")).await?;
                let output =
                    ["title", "summary", "text"].map(|key| format!("{:.4000}", text(&check["output"][key])));
                // Only a job of GitHub Actions has a log beside its output.
                let log = self.read_log(id).await.unwrap_or_else(|why| format!("(no log: {why})"));
                [check_line(&check)]
                    .into_iter()
                    .chain(output)
                    .chain([log])
                    .filter(|part| !part.is_empty())
                    .collect()
            }
        };
        Ok(lines.join("\n"))
    }

    async fn read_pull_request(&self, number: u64) -> Result<Vec<String>, Error> {
        let pull = self.get(&format!("pulls/{number}")).await?;
        let mut lines = vec![
            headline(&pull),
            format!("From {} into {}", text(&pull["head"]["ref"]), text(&pull["base"]["ref"])),
        ];
        let commit: String = text(&pull["head"]["sha"]).chars().filter(char::is_ascii_alphanumeric).collect();
        match self.get(&format!("commits/{commit}/check-runs?per_page=100")).await {
            Ok(checks) => lines.extend(checks["check_runs"].as_array().into_iter().flatten().map(check_line)),
            Err(why) => lines.push(format!("(its checks cannot be read: {why})")),
        }
        lines.push(post(&pull));
        for path in [
            format!("issues/{number}/comments"),
            format!("pulls/{number}/reviews"),
            format!("pulls/{number}/comments"),
        ] {
            lines.extend(
                self.posts(&path).await.unwrap_or_else(|why| vec![format!("({path} cannot be read: {why})")]),
            );
        }
        Ok(lines)
    }

    async fn posts(&self, path: &str) -> Result<Vec<String>, Error> {
        Ok(self.list(path).await?.iter().map(post).collect())
    }

    async fn read_log(&self, id: u64) -> Result<String, Error> {
        let mut response = self
            .send(Method::GET, &self.url(&format!("actions/jobs/{id}/logs")), Some(&self.token), None)
            .await?;
        // The log itself is on another host, which must not see the token.
        if let Some(url) =
            response.headers().get(LOCATION).and_then(|url| url.to_str().ok()).map(str::to_owned)
        {
            response = self.send(Method::GET, &url, None, None).await?;
        }
        let (mut body, mut tail) = (response.into_body(), Vec::new());
        let read = async {
            while let Some(Ok(frame)) = body.frame().await {
                tail.extend(frame.data_ref().into_iter().flatten());
                tail.drain(..tail.len().saturating_sub(LOG_TAIL_BYTES));
            }
        };
        tokio::time::timeout(REQUEST_TIME, read).await.map_err(Error::passing)?;
        Ok(format!("The end of the log:\n{}", String::from_utf8_lossy(&tail)))
    }
}

fn headline(issue: &Value) -> String {
    let labels: String = issue["labels"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|label| format!(" [{}]", text(&label["name"])))
        .collect();
    format!("#{} {} ({}){labels}", issue["number"], text(&issue["title"]), text(&issue["state"]))
}

fn post(post: &Value) -> String {
    let place = post["path"].as_str().map(|path| format!(", on {path}:{}", post["line"])).unwrap_or_default();
    format!("\n{} wrote{place}:\n{:.LONGEST_POST$}", text(&post["user"]["login"]), text(&post["body"]))
}

fn check_line(check: &Value) -> String {
    format!(
        "Check {} (id {}): {}",
        text(&check["name"]),
        check["id"],
        check["conclusion"].as_str().unwrap_or(text(&check["status"]))
    )
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
