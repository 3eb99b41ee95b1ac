//! The old versions that a bucket may keep of what was removed. `object_store` neither lists nor removes them.

use std::io;

use backon::{ExponentialBuilder, Retryable};
use http::{HeaderMap, Method, Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use object_store::aws::{AmazonS3ConfigKey as Key, AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{HttpClient, HttpConnector, HttpRequestBody};
use object_store::path::Path;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::aws::{Aws, client_options};
use crate::patience::PatientConnector;
use crate::{Error, MAX_LISTED, Stored};

const MAX_PAGE_BYTES: usize = 16 << 20;
const MAX_PAGES: usize = 10_000;
/// Three tries in all.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new().with_max_times(2);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Debug)]
pub(crate) struct Versions {
    client: HttpClient,
    /// None where requests are not signed.
    credentials: Option<AwsCredentialProvider>,
    region: String,
    is_requester_paying: bool,
    /// The bucket's.
    url: String,
    /// What every key of the store begins with.
    root: String,
}

/// A version of a file, or the marker that hides the versions before it.
struct Version {
    file: Stored,
    id: String,
    is_marker: bool,
    is_latest: bool,
}

struct Answer {
    status: StatusCode,
    headers: HeaderMap,
    text: String,
}

impl Versions {
    pub(crate) fn new(
        aws: &Aws,
        bucket: &str,
        prefix: &str,
        credentials: &AwsCredentialProvider,
    ) -> Result<Self, Error> {
        let region = aws.region();
        let url = match (aws.endpoint("s3"), aws.is_on(Key::VirtualHostedStyleRequest)) {
            (Some(endpoint), true) => endpoint.trim_end_matches('/').to_owned(),
            (Some(endpoint), false) => format!("{}/{bucket}", endpoint.trim_end_matches('/')),
            (None, true) => format!("https://{bucket}.s3.{region}.amazonaws.com"),
            (None, false) => format!("https://s3.{region}.amazonaws.com/{bucket}"),
        };
        url::Url::parse(&url)
            .map_err(|why| io::Error::other(format!("the S3 endpoint is not a URL: {why}")))?;
        Ok(Self {
            client: PatientConnector.connect(&client_options())?,
            credentials: Some(credentials.clone()).filter(|_| !aws.is_on(Key::SkipSignature)),
            is_requester_paying: aws.is_on(Key::RequestPayer)
                || aws.setting(Key::RequestPayer).as_deref() == Some("requester"),
            root: Path::from(prefix).parts().map(|part| format!("{}/", part.as_ref())).collect(),
            region,
            url,
        })
    }

    /// The versions beneath `folder` that an ordinary listing hides, as far as the bucket tells.
    pub(crate) async fn hidden(&self, folder: &str) -> Result<Vec<Stored>, Error> {
        let versions = self.list(folder).await?.unwrap_or_default().into_iter();
        Ok(versions
            .filter(|version| !version.is_marker && !version.is_latest)
            .map(|version| version.file)
            .collect())
    }

    /// Removes every version beneath `folder`, and fails if any remains.
    pub(crate) async fn remove(&self, folder: &str) -> Result<(), Error> {
        let Some(versions) = self.list(folder).await? else { return self.require_none_kept(folder).await };
        if versions.is_empty() {
            return Ok(());
        }
        let (mut kind, mut why) = (io::ErrorKind::ResourceBusy, "the bucket still lists them".to_owned());
        for version in versions.iter().filter(|version| !version.is_marker) {
            if let Err(refusal) = self.delete(version).await {
                (kind, why) = (io::ErrorKind::Other, refusal.to_string());
            }
        }
        let left = self.list(folder).await?.unwrap_or(versions);
        let count = left.iter().filter(|version| !version.is_marker).count();
        if count > 0 {
            return Err(
                io::Error::new(kind, format!("old versions remain in the bucket ({count}): {why}")).into()
            );
        }
        // Last, since a version would be back in sight without its marker. One that stays holds nothing.
        for marker in &left {
            let _ = self.delete(marker).await;
        }
        Ok(())
    }

    /// Without a listing, a bucket still shows that it keeps versions, by how it answers a removal.
    async fn require_none_kept(&self, folder: &str) -> Result<(), Error> {
        let answer =
            self.send(Method::DELETE, &self.path_of(&format!("{folder}/absent"))).await?.successful()?;
        if answer.headers.get("x-amz-delete-marker").is_some_and(|value| value == "true") {
            let why = "old versions remain in the bucket: listing them needs s3:ListBucketVersions";
            return Err(io::Error::other(why).into());
        }
        Ok(())
    }

    async fn delete(&self, version: &Version) -> Result<(), Error> {
        // As a URL, such a name would lead to another file.
        if version.file.name.split('/').any(|part| part == "." || part == "..") {
            return Err(
                io::Error::other(format!("{:?} is no name of the runner's", version.file.name)).into()
            );
        }
        let target = format!("{}?versionId={}", self.path_of(&version.file.name), encoded(&version.id));
        self.send(Method::DELETE, &target).await?.successful().map(drop)
    }

    /// Nothing, if the server has no such listing or forbids it.
    async fn list(&self, folder: &str) -> Result<Option<Vec<Version>>, Error> {
        let prefix = if folder.is_empty() { self.root.clone() } else { format!("{}{folder}/", self.root) };
        let mut versions = Vec::new();
        let mut from = String::new();
        for _ in 0..MAX_PAGES {
            let answer =
                self.send(Method::GET, &format!("?versions=&prefix={}{from}", encoded(&prefix))).await?;
            if matches!(answer.status.as_u16(), 400 | 403 | 405 | 501) && from.is_empty() {
                return Ok(None);
            }
            let text = answer.successful()?.text;
            let page = roxmltree::Document::parse(&text).map_err(io::Error::other)?;
            let page = page.root_element();
            if !page.has_tag_name("ListVersionsResult") {
                return Ok(None);
            }
            let is_inside = |entry: &roxmltree::Node| field(*entry, "Key").starts_with(&prefix);
            versions.extend(page.children().filter(is_inside).filter_map(|entry| self.version_in(entry)));
            if field(page, "IsTruncated") != "true" {
                return Ok(Some(versions));
            }
            if versions.len() > MAX_LISTED {
                break;
            }
            from = format!("&key-marker={}", encoded(field(page, "NextKeyMarker")));
            if let id @ [_, ..] = field(page, "NextVersionIdMarker").as_bytes() {
                from += &format!("&version-id-marker={}", percent_encoding::percent_encode(id, RESERVED));
            }
        }
        Err(io::Error::other(format!("the store holds more than {MAX_LISTED} versions")).into())
    }

    fn version_in(&self, entry: roxmltree::Node) -> Option<Version> {
        let name = field(entry, "Key").strip_prefix(&self.root).filter(|name| !name.ends_with('/'))?;
        // One of unknown age counts as new, so that no purge takes it early.
        let modified = field(entry, "LastModified").parse().unwrap_or_else(|_| jiff::Timestamp::now());
        Some(Version {
            file: Stored {
                name: name.to_owned(),
                bytes: field(entry, "Size").parse().unwrap_or(0),
                modified_unix_s: modified.as_second(),
            },
            id: field(entry, "VersionId").to_owned(),
            is_marker: entry.has_tag_name("DeleteMarker"),
            is_latest: field(entry, "IsLatest") == "true",
        })
    }

    fn path_of(&self, name: &str) -> String {
        format!("{}{name}", self.root).split('/').map(|part| format!("/{}", encoded(part))).collect()
    }

    async fn send(&self, method: Method, target: &str) -> Result<Answer, Error> {
        let once = || async {
            let request = Request::builder().method(&method).uri(format!("{}{target}", self.url));
            let mut request = request.body(HttpRequestBody::empty()).map_err(io::Error::other)?;
            if let Some(credentials) = &self.credentials {
                let credential = credentials.get_credential().await?;
                let signer = AwsAuthorizer::new(&credential, "s3", &self.region);
                signer.with_request_payer(self.is_requester_paying).try_authorize(&mut request, None)?;
            }
            let (head, body) = self.client.execute(request).await.map_err(io::Error::other)?.into_parts();
            let bytes =
                Limited::new(body, MAX_PAGE_BYTES).collect().await.map_err(io::Error::other)?.to_bytes();
            let answer = Answer {
                status: head.status,
                headers: head.headers,
                text: String::from_utf8_lossy(&bytes).into_owned(),
            };
            let may_pass = answer.status.is_server_error() && answer.status != StatusCode::NOT_IMPLEMENTED;
            if may_pass { answer.successful() } else { Ok(answer) }
        };
        once.retry(PAUSES).await
    }
}

impl Answer {
    fn successful(self) -> Result<Self, Error> {
        if self.status.is_success() {
            return Ok(self);
        }
        let error = roxmltree::Document::parse(&self.text);
        let words = error.as_ref().map(|error| field(error.root_element(), "Message")).unwrap_or_default();
        Err(io::Error::other(format!("S3 answered {}: {words:.300}", self.status)).into())
    }
}

fn field<'a>(parent: roxmltree::Node<'a, '_>, name: &str) -> &'a str {
    parent
        .children()
        .find(|child| child.has_tag_name(name))
        .and_then(|child| child.text())
        .unwrap_or_default()
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}
