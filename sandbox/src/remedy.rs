//! Works out, from this machine's settings, why a layer failed and how to mend it.

use std::env::var_os;
use std::path::Path;

use caps::Capability::{self, *};
use caps::{CapSet, CapsHashSet};

use crate::{Error, Identity, Layer};

const APPARMOR: &str = "kernel.apparmor_restrict_unprivileged_userns";
const START_PRIVILEGED: &str = "Start it with --privileged, or with securityContext.privileged on Kubernetes";

/// What root needs, to build a sandbox and then to handle the files and processes of its user.
const ROOT_NEEDS: [Capability; 10] = [
    CAP_SYS_ADMIN,
    CAP_NET_ADMIN,
    CAP_NET_BIND_SERVICE,
    CAP_SETUID,
    CAP_SETGID,
    CAP_SETPCAP,
    CAP_CHOWN,
    CAP_DAC_OVERRIDE,
    CAP_FOWNER,
    CAP_KILL,
];

/// What the diagnosis depends on.
struct Machine<'a> {
    is_rootless: bool,
    in_container: bool,
    capabilities: CapsHashSet,
    /// Reads a file beneath `/proc`.
    proc: &'a dyn Fn(&str) -> Option<String>,
}

impl Machine<'_> {
    fn this(identity: Identity) -> Self {
        Self {
            is_rootless: identity.is_rootless(),
            in_container: in_container(),
            capabilities: caps::read(None, CapSet::Effective).unwrap_or_else(|_| caps::all()),
            proc: &|file| std::fs::read_to_string(Path::new("/proc").join(file)).ok(),
        }
    }

    fn sysctl(&self, name: &str) -> Option<u64> {
        (self.proc)(&format!("sys/{}", name.replace('.', "/")))?.trim().parse().ok()
    }

    /// The advice for a root that lacks capabilities. Anyone else gets them with the user namespace.
    fn capability_advice(&self) -> Option<String> {
        let lacked = ROOT_NEEDS.iter().filter(|needed| !self.capabilities.contains(needed));
        let names = lacked.map(ToString::to_string).collect::<Vec<_>>().join(", ");
        if self.is_rootless || names.is_empty() {
            None
        } else if self.in_container {
            Some(format!("This container lacks {names}. {START_PRIVILEGED}"))
        } else {
            Some(format!("This process lacks {names}. Grant what it lacks, or run as an ordinary user"))
        }
    }

    /// What a container engine has set up that can refuse a step, whatever the capabilities.
    fn obstacles(&self) -> Vec<&'static str> {
        let has_line =
            |file, is_it: fn(&str) -> bool| (self.proc)(file).is_some_and(|text| text.lines().any(is_it));
        // The kernel mounts a new /proc in a user namespace only if all of the old one is in sight.
        let masks = |mount: &str| {
            let point = mount.split(' ').nth(4).unwrap_or_default();
            point.starts_with("/proc/") && point != "/proc/sys/fs/binfmt_misc"
        };
        let obstacles = [
            (self.is_rootless && has_line("self/mountinfo", masks), "a masked /proc"),
            (has_line("self/status", |line| line == "Seccomp:\t2"), "a seccomp profile"),
            (has_line("self/attr/current", |label| label.ends_with("(enforce)")), "an AppArmor profile"),
            (has_line("self/attr/current", |label| label.contains(":container_t:")), "an SELinux label"),
        ];
        obstacles.into_iter().filter_map(|(is_there, name)| is_there.then_some(name)).collect()
    }
}

impl Identity {
    /// Fails if this is root without all that an attempt needs. A sandbox can start with less.
    pub fn check_capabilities(self) -> Result<(), Error> {
        let Some(remedy) = Machine::this(self).capability_advice() else { return Ok(()) };
        let error = Error::new(Layer::Namespaces, "confine as root", "capabilities are missing");
        Err(Error { remedy: Some(remedy), ..error })
    }
}

pub(crate) fn in_container() -> bool {
    let has_marker = ["/.dockerenv", "/run/.containerenv"].iter().any(|file| Path::new(file).exists());
    has_marker || ["container", "KUBERNETES_SERVICE_HOST"].iter().any(|name| var_os(name).is_some())
}

/// Adds the remedy to the reason why a sandbox has no cgroup.
pub(crate) fn advise_on_cgroup(error: Error, is_version_two: bool) -> Error {
    let is_root = rustix::process::geteuid().is_root();
    let remedy = if in_container() {
        "For a hard bound on memory, run as root; in a container, use --privileged"
    } else if is_root && is_version_two {
        "For a hard bound on memory, run under `systemd-run --scope -p Delegate=yes`, or in a service with Delegate=yes"
    } else if is_root {
        "For a hard bound on memory, mount the memory and pids controllers, writable"
    } else if is_version_two {
        "For a hard bound on memory, run from a login session on a machine with dbus-user-session, \
         in a service with Delegate=yes, or as root"
    } else {
        "For a hard bound on memory, run as root, or boot with cgroup v2"
    };
    Error { remedy: Some(remedy.to_owned()), ..error }
}

pub(crate) fn advise(mut error: Error, identity: Identity) -> Error {
    error.remedy = error.remedy.or_else(|| remedy(error.layer, &Machine::this(identity)));
    error
}

fn remedy(layer: Layer, machine: &Machine) -> Option<String> {
    match layer {
        Layer::Namespaces | Layer::Mounts | Layer::Network | Layer::Identity => {
            Some(privilege_advice(machine))
        }
        Layer::Seccomp => Some("Use a kernel built with CONFIG_SECCOMP_FILTER".to_owned()),
        Layer::Landlock => Some(
            "Use Linux 5.19 or later, with `landlock` in the `lsm=` boot option. \
             Or go on without Landlock, by `sandbox.accept_no_landlock` in a spec"
                .to_owned(),
        ),
        Layer::Control => None,
    }
}

fn privilege_advice(machine: &Machine) -> String {
    let kinds =
        ["user", "mnt", "pid", "net", "ipc", "uts"].into_iter().skip(usize::from(!machine.is_rootless));
    let mut quotas = kinds.map(|kind| format!("user.max_{kind}_namespaces"));
    let is = |name: &str, value| machine.sysctl(name) == Some(value);
    let obstacles = machine.obstacles();

    if let Some(advice) = machine.capability_advice() {
        advice
    } else if machine.is_rootless && is(APPARMOR, 1) {
        format!(
            "AppArmor lets this user make a user namespace, but gives it no capabilities there. \
             Run `sudo sysctl -w {APPARMOR}=0`, give this program an AppArmor profile with `userns,`, or run as root"
        )
    } else if machine.is_rootless && is("kernel.unprivileged_userns_clone", 0) {
        "User namespaces are off. Run `sudo sysctl -w kernel.unprivileged_userns_clone=1`, or run as root"
            .to_owned()
    } else if let Some(quota) = quotas.find(|quota| is(quota, 0)) {
        format!("This kind of namespace is off. Run `sudo sysctl -w {quota}=15000`")
    } else if machine.in_container && !obstacles.is_empty() {
        format!("This container is held back by {}. {START_PRIVILEGED}", obstacles.join(" and "))
    } else if machine.is_rootless {
        "Rootless use needs Linux 5.12 or later with unprivileged user namespaces. Allow those, or run as root; \
         in a container, use --privileged"
            .to_owned()
    } else {
        "Root needs Linux 5.12 or later, and no security profile that refuses this; in a container, use --privileged"
            .to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The advice to a process that has every capability, where one file of `/proc` holds `text`.
    fn advice(change: fn(&mut Machine), file: &str, text: &str) -> String {
        let proc = |asked: &str| (asked == file).then(|| text.to_owned());
        let mut machine =
            Machine { is_rootless: false, in_container: false, capabilities: caps::all(), proc: &proc };
        change(&mut machine);
        remedy(Layer::Mounts, &machine).unwrap()
    }

    #[test]
    fn the_remedy_names_the_setting_at_fault() {
        // The namespace is made, so it is the first privileged step that fails.
        let apparmor = "sys/kernel/apparmor_restrict_unprivileged_userns";
        assert!(
            advice(|it| it.is_rootless = true, apparmor, "1\n").contains(&format!("sysctl -w {APPARMOR}=0"))
        );
        assert!(!advice(|_| {}, apparmor, "1\n").contains(APPARMOR));
        assert!(
            advice(|_| {}, "sys/user/max_net_namespaces", "0\n").contains("user.max_net_namespaces=15000")
        );
    }

    #[test]
    fn the_remedy_names_only_what_is_in_the_way() {
        let lacking =
            advice(|it| it.capabilities.retain(|has| ![CAP_NET_ADMIN, CAP_SYS_BOOT].contains(has)), "", "");
        assert!(lacking.starts_with("This process lacks CAP_NET_ADMIN. "), "{lacking}");

        let contained = |file, text| advice(|it| it.in_container = true, file, text);
        assert!(
            contained("self/attr/current", "docker-default (enforce)\n").contains("by an AppArmor profile. ")
        );
        assert!(contained("self/status", "Seccomp:\t2\n").contains("by a seccomp profile. "));

        let mask = "66 88 0:48 /sys /proc/sys ro - proc proc rw\n";
        assert!(!contained("self/mountinfo", mask).contains("/proc"));
        let rootless = advice(|it| (it.in_container, it.is_rootless) = (true, true), "self/mountinfo", mask);
        assert!(rootless.contains("by a masked /proc. "), "{rootless}");
    }
}
