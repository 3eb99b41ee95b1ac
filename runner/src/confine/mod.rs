//! Sandboxes, each with its proxy, and what runs in them: commands, Chromium and services.

pub(crate) mod chromium;
mod confinement;
mod layers;
mod scratch;
pub(crate) mod services;
pub(crate) mod shell;
mod supervise;
mod trust;

pub(crate) use self::confinement::{Confinement, Confiner, Purpose, Sockets, listen, loopback};
pub(crate) use self::layers::{layer_folder, layer_store};
pub(crate) use self::scratch::Scratch;
pub(crate) use self::supervise::{Confined, Stop, Supervised, supervise};
pub(crate) use self::trust::Trust;
