//! The four tools that read the repository's issues, pull requests and checks.

use http_body_util::BodyExt;
use hyper::Method;
use hyper::header::LOCATION;
use jern_mcp::GitHubRead;
use serde_json::Value;

use super::api::{GitHub, REQUEST_TIME};
use super::error::Error;

const LONGEST_POST: usize = 12_000;
const LOG_TAIL_BYTES: usize = 24_000;
const WITHHELD: &str = "(withheld: its author is not among trusted_authors)";

impl GitHub {
    pub(super) async fn read_as_text(&self, what: GitHubRead) -> Result<String, Error> {
        let lines = match what {
            GitHubRead::Issues => {
                let issues = self.list("issues?state=open").await?;
                let issues: Vec<_> = issues
                    .iter()
                    .filter(|issue| issue["pull_request"].is_null())
                    .map(|issue| self.headline(issue))
                    .collect();
                if issues.is_empty() { vec!["There is no open issue.".to_owned()] } else { issues }
            }
            GitHubRead::Issue(number) => {
                let issue = self.get(&format!("issues/{number}")).await?;
                [
                    vec![self.headline(&issue), self.post_text(&issue)],
                    self.posts(&format!("issues/{number}/comments")).await?,
                ]
                .concat()
            }
            GitHubRead::PullRequest(number) => self.read_pull_request(number).await?,
            GitHubRead::CheckLog(id) => {
                let check = self.get(&format!("check-runs/{id}")).await?;
                if !self.trusts_check(&check).await? {
                    let why = "Its output and log are withheld: it ran on a commit that is not known to be from trusted_authors.";
                    return Ok(format!("{}\n{why}", check_line(&check, false)));
                }
                let output =
                    ["title", "summary", "text"].map(|key| format!("{:.4000}", text(&check["output"][key])));
                // Only a job of GitHub Actions has a log beside its output.
                let log = self.read_log(id).await.unwrap_or_else(|why| format!("(no log: {why})"));
                [check_line(&check, true)]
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
        // A stranger also chooses the name of their branch.
        let is_trusted = self.trusts_code(&pull);
        let branch = if is_trusted { text(&pull["head"]["ref"]) } else { WITHHELD };
        let mut lines =
            vec![self.headline(&pull), format!("From {branch} into {}", text(&pull["base"]["ref"]))];
        let commit: String = text(&pull["head"]["sha"]).chars().filter(char::is_ascii_alphanumeric).collect();
        match self.get(&format!("commits/{commit}/check-runs?per_page=100")).await {
            Ok(checks) => lines.extend(
                checks["check_runs"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|check| check_line(check, is_trusted)),
            ),
            Err(why) => lines.push(format!("(its checks cannot be read: {why})")),
        }
        lines.push(self.post_text(&pull));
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
        Ok(self.list(path).await?.iter().map(|post| self.post_text(post)).collect())
    }

    fn headline(&self, issue: &Value) -> String {
        let labels = issue["labels"].as_array().into_iter().flatten();
        let labels: String = labels.map(|label| format!(" [{}]", text(&label["name"]))).collect();
        let title = if self.trusts_author(issue) { text(&issue["title"]) } else { WITHHELD };
        format!("#{} {title} ({}){labels}", issue["number"], text(&issue["state"]))
    }

    /// A stranger's login, and the path that they comment on, are their text too.
    fn post_text(&self, post: &Value) -> String {
        if !self.trusts_author(post) {
            return format!("\nSomebody wrote:\n{WITHHELD}");
        }
        let place =
            post["path"].as_str().map(|path| format!(", on {path}:{}", post["line"])).unwrap_or_default();
        format!("\n{} wrote{place}:\n{:.LONGEST_POST$}", text(&post["user"]["login"]), text(&post["body"]))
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

fn check_line(check: &Value, is_trusted: bool) -> String {
    format!(
        "Check {} (id {}): {}",
        if is_trusted { text(&check["name"]) } else { WITHHELD },
        check["id"],
        check["conclusion"].as_str().unwrap_or(text(&check["status"]))
    )
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
