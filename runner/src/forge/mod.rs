//! Forges: where the pull request and the receipt's check go, and where issues are read.

mod interface;

use std::sync::Arc;

use jern_proxy::Connector;

pub(crate) use self::interface::{Forge, Pictures, Proposal};
use crate::fault::Fault;
use crate::spec::{Credential, Publish};

/// Declares each forge's module, whose name is also its key in the spec's `publish`.
macro_rules! forges {
    ($($name:ident,)*) => {
        $(mod $name;)*

        /// The forge that `publish` names, if any. This checks its settings, and sends nothing.
        pub(crate) fn connect(
            publish: &Publish,
            token: Option<&Credential>,
            connector: &Arc<Connector>,
        ) -> Result<Option<Arc<dyn Forge>>, Fault> {
            $(if let Some(settings) = &publish.$name {
                return Ok(Some(Arc::new($name::connect(publish, settings, token, connector)?)));
            })*
            Ok(None)
        }
    };
}

forges! {
    github,
}
