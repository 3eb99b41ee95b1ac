//! Python's index. pip knows it, and the other managers are told.

use super::{Access, without_login};
use crate::operator::ask;

/// Where Python has no pip of its own, a virtual environment's comes from one of these wheels. Only pip's
/// settings are loaded, since its commands take twice as long to import.
const ASK_PIP: &str = r#"
import ensurepip, glob, json, os, sys
sys.path += glob.glob(os.path.dirname(ensurepip.__file__) + "/_bundled/pip*.whl") + glob.glob("/usr/share/python-wheels/pip*.whl")
from pip._internal.configuration import Configuration, ConfigurationError
from pip._internal.models.index import PyPI
settings = Configuration(isolated=False)
settings.load()
def setting(name):
    for section in (":env:", "install", "global"):
        try:
            if value := settings.get_value(f"{section}.{name}"):
                return value
        except ConfigurationError:
            pass
    return ""
index = setting("index-url") or os.getenv("UV_DEFAULT_INDEX") or os.getenv("UV_INDEX_URL") or PyPI.simple_url
is_mirror = index.rstrip("/") != PyPI.simple_url
print(json.dumps([index, is_mirror, setting("extra-index-url").split(), setting("trusted-host").split(), PyPI.file_storage_domain]))
"#;

pub(super) async fn access() -> Option<Access> {
    let answer = ask(&["python3", "-c", ASK_PIP]).await?;
    let (index, is_mirror, extra, trusted, downloads): (String, bool, Vec<String>, Vec<String>, String) =
        serde_json::from_str(answer.lines().last()?).ok()?;
    let index = without_login(&index);
    let extra: Vec<_> = extra.iter().map(|url| without_login(url)).collect();

    let mut access = Access::default();
    access.set("PIP_INDEX_URL", &index);
    if is_mirror {
        for variable in ["UV_DEFAULT_INDEX", "PDM_PYPI_URL", "POETRY_PYPI_MIRROR_URL"] {
            access.set(variable, &index);
        }
    }
    for variable in ["PIP_EXTRA_INDEX_URL", "UV_INDEX"] {
        access.set(variable, &extra.join(" "));
    }
    for variable in ["PIP_TRUSTED_HOST", "UV_INSECURE_HOST"] {
        access.set(variable, &trusted.join(" "));
    }
    access.addresses = [vec![index, downloads], extra].concat();
    Some(access)
}
