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

/// Two thirds of that time go to pip's libraries for the network and the terminal. Its settings need neither, so
/// this puts empty modules in their place. A pip that cannot do without them is asked again.
const WITHOUT_LIBRARIES: &str = r#"
import importlib.machinery, sys
class Unused:
    def __init__(self, *_, **__): pass
    def __call__(self, function): return function
class EmptyModules:
    def find_spec(self, name, *_):
        if name.startswith("pip._vendor.") and name.split(".")[2] in ("requests", "rich", "tenacity", "urllib3"):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
    def create_module(self, spec): pass
    def exec_module(self, module): module.__getattr__ = lambda name: type(name, (Unused,), {})
sys.meta_path.insert(0, EmptyModules())
"#;

pub(super) async fn access() -> Option<Access> {
    let answer = match ask(&["python3", "-c", &format!("{WITHOUT_LIBRARIES}{ASK_PIP}")]).await {
        Some(answer) => answer,
        None => ask(&["python3", "-c", ASK_PIP]).await?,
    };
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
