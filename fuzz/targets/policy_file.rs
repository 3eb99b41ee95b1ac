//! A repository's policy files, and the hosts and paths that are put to a policy.
#![no_main]

use jern_policy::{Document, Host, Kind, RepoPath, Sources};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(path) = RepoPath::new(bytes) {
        assert!(path.segments().all(|segment| !matches!(segment, b"" | b"." | b"..")));
    }
    if let Ok(host) = String::from_utf8_lossy(bytes).parse::<Host>() {
        assert_eq!(host.as_str().parse::<Host>().unwrap().as_str(), host.as_str());
    }
    let _ = Document::parse(Kind::JernJson, "jern.json", bytes);

    let Ok(baseline) = Document::parse(Kind::Baseline, "baseline.json", bytes) else { return };
    assert_eq!(baseline.amended(&Default::default()).as_bytes(), baseline.text.as_bytes());
    let Ok(policy) = Sources { baseline: Some(baseline), ..Sources::default() }.pin() else { return };
    let _ = policy.path(&RepoPath::new("web/convert.js").unwrap());
    let _ = policy.host(&"docs.test".parse().unwrap(), 443);
    let _ = policy.command("python3 -m unittest");
    let _ = policy.tool("write_file");
});
