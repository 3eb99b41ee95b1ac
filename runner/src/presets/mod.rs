//! Known agents. Each is launched with its own shell and edit tools off, so that every action passes
//! the gate. Their hooks fail open, which is why the tools are turned off rather than gated.

mod definition;
mod provider;

pub(crate) use self::definition::{Brief, Definition, Guidance, Memory, Mode, Summary};
pub(crate) use self::provider::{BEARER_TOKEN, Provider};

/// Declares each preset's file, and its name in a spec and on the command line.
macro_rules! presets {
    ($($file:ident::$name:ident,)*) => {
        $(mod $file;)*

        #[derive(Clone, Copy, Debug, serde::Deserialize, schemars::JsonSchema, clap::ValueEnum)]
        #[serde(rename_all = "lowercase")]
        #[value(rename_all = "lower")]
        pub(crate) enum Preset {
            $($name,)*
        }

        impl Preset {
            pub(crate) fn definition(self) -> &'static dyn Definition {
                match self {
                    $(Self::$name => &$file::$name,)*
                }
            }
        }
    };
}

presets! {
    claude::Claude,
    codex::Codex,
    opencode::Opencode,
    jern::Jern,
}
