//! Works out, from this machine's settings, why a layer failed and how to mend it.

use std::path::Path;

use crate::{Error, Identity, Layer};

const APPARMOR: &str = "kernel.apparmor_restrict_unprivileged_userns";

/// What the diagnosis depends on.
struct Machine<'a> {
    is_rootless: bool,
    in_container: bool,
    sysctl: &'a dyn Fn(&str) -> Option<u64>,
}

pub(crate) fn advise(mut error: Error, identity: Identity) -> Error {
    let machine = Machine {
        is_rootless: identity.is_rootless(),
        in_container: ["/.dockerenv", "/run/.containerenv"].iter().any(|marker| Path::new(marker).exists())
            || ["container", "KUBERNETES_SERVICE_HOST"].iter().any(|name| std::env::var_os(name).is_some()),
        sysctl: &|name| {
            std::fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).ok()?.trim().parse().ok()
        },
    };
    error.remedy = error.remedy.or_else(|| remedy(error.layer, &machine));
    error
}

fn remedy(layer: Layer, machine: &Machine) -> Option<String> {
    match layer {
        Layer::Namespaces | Layer::Mounts | Layer::Network | Layer::Identity => Some(privilege(machine)),
        Layer::Seccomp => Some("Use a kernel built with CONFIG_SECCOMP_FILTER".to_owned()),
        Layer::Landlock => {
            Some("Use Linux 5.13 or later, with `landlock` in the `lsm=` boot option".to_owned())
        }
        Layer::Control => None,
    }
}

fn privilege(machine: &Machine) -> String {
    let kinds =
        ["user", "mnt", "pid", "net", "ipc", "uts"].into_iter().skip(usize::from(!machine.is_rootless));
    let mut quotas = kinds.map(|kind| format!("user.max_{kind}_namespaces"));
    let is = |name: &str, value| (machine.sysctl)(name) == Some(value);

    if machine.is_rootless && is(APPARMOR, 1) {
        format!(
            "AppArmor lets this user make a user namespace, but gives it no capabilities there. \
             Run `sudo sysctl -w {APPARMOR}=0`, give this program an AppArmor profile with `userns,`, or run as root"
        )
    } else if machine.is_rootless && is("kernel.unprivileged_userns_clone", 0) {
        "User namespaces are off. Run `sudo sysctl -w kernel.unprivileged_userns_clone=1`, or run as root"
            .to_owned()
    } else if let Some(quota) = quotas.find(|quota| is(quota, 0)) {
        format!("This kind of namespace is off. Run `sudo sysctl -w {quota}=15000`")
    } else if machine.in_container {
        "This container is not privileged: it needs CAP_SYS_ADMIN, CAP_NET_ADMIN, an unmasked /proc and no seccomp \
         profile. Start it with --privileged, or with securityContext.privileged on Kubernetes"
            .to_owned()
    } else if machine.is_rootless {
        "Rootless use needs Linux 5.12 or later with unprivileged user namespaces. Allow those, or run as root; \
         in a container, use --privileged"
            .to_owned()
    } else {
        "Root needs Linux 5.12 or later, CAP_SYS_ADMIN and CAP_NET_ADMIN; in a container, use --privileged"
            .to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remedy_names_the_setting_at_fault() {
        let apparmor = |name: &str| (name == APPARMOR).then_some(1);
        let ubuntu = Machine { is_rootless: true, in_container: false, sysctl: &apparmor };
        // The namespace is made, so it is the first privileged step that fails.
        assert!(remedy(Layer::Mounts, &ubuntu).unwrap().contains(&format!("sysctl -w {APPARMOR}=0")));

        let container = Machine { is_rootless: false, in_container: true, sysctl: &apparmor };
        assert!(remedy(Layer::Namespaces, &container).unwrap().contains("This container is not privileged"));

        let quota = |name: &str| (name == "user.max_net_namespaces").then_some(0);
        let no_quota = Machine { is_rootless: false, in_container: false, sysctl: &quota };
        assert!(remedy(Layer::Namespaces, &no_quota).unwrap().contains("user.max_net_namespaces=15000"));
    }
}
