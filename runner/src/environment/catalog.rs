//! The named environments, and the languages that each is for.

use crate::fault::Fault;
use jern_policy::json;

/// An environment that a spec can name. Each has an image in `deploy/images`.
pub(crate) struct Named {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) languages: &'static [Language],
}

/// The one for a repository with several languages, or none.
pub(crate) const DEFAULT: Named = Named {
    name: "python-node-native",
    about: "Python, Node.js and native build prerequisites",
    languages: &[Language::Python, Language::Node],
};

pub(crate) const ALL: [Named; 7] = [
    Named { name: "dotnet", about: ".NET 10 SDK and NuGet", languages: &[Language::Dotnet] },
    Named { name: "go", about: "The Go toolchain", languages: &[Language::Go] },
    Named { name: "java", about: "Temurin JDK 21, Maven 3.9 and Gradle 9.7", languages: &[Language::Java] },
    Named {
        name: "node",
        about: "Node.js, npm and native build prerequisites",
        languages: &[Language::Node],
    },
    Named {
        name: "python",
        about: "Python, pip, venv and native build prerequisites",
        languages: &[Language::Python],
    },
    DEFAULT,
    Named { name: "rust", about: "The Rust toolchain", languages: &[Language::Rust] },
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Language {
    Python,
    Node,
    Rust,
    Go,
    Java,
    Dotnet,
}

impl Language {
    /// What version files call its toolchain.
    pub(super) fn toolchain(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::Node => "node",
            Self::Rust => "rust",
            Self::Go => "go",
            Self::Java => "java",
            Self::Dotnet => "dotnet",
        }
    }

    /// The programs whose versions make up an environment's revision.
    fn tools(self) -> &'static [&'static str] {
        match self {
            Self::Python => &["python3", "cc", "make"],
            Self::Node => &["node", "npm", "python3", "cc", "make"],
            Self::Rust => &["cargo", "rustc", "cc"],
            Self::Go => &["go"],
            Self::Java => &["java", "mvn", "gradle"],
            Self::Dotnet => &["dotnet"],
        }
    }
}

impl Named {
    pub(super) fn called(name: &str) -> Result<&'static Self, Fault> {
        ALL.iter().find(|named| named.name == name).ok_or_else(|| {
            let names: Vec<_> = ALL.iter().map(|named| named.name).collect();
            let hint = match json::closest(name, names.clone()) {
                Some(meant) => format!("did you mean {meant:?}?"),
                None => format!("the choices are {}", names.join(", ")),
            };
            Fault::bad(format!("environment.name: there is none called {name:?}; {hint}"))
        })
    }

    /// The environment of the one language that these are, or else the default.
    pub(super) fn suiting(languages: impl IntoIterator<Item = Language>) -> &'static Self {
        let mut languages: Vec<_> = languages.into_iter().collect();
        languages.dedup();
        ALL.iter().find(|named| languages.len() == 1 && named.languages == languages).unwrap_or(&DEFAULT)
    }

    pub(crate) fn tools(&self) -> impl Iterator<Item = &'static str> {
        self.languages.iter().flat_map(|language| language.tools()).copied()
    }
}
