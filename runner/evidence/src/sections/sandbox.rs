//! What confined the attempt, and whether every sandbox was sealed.

use super::*;
use crate::Held;

/// The agent's sandbox, or setup's if the agent never started.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SandboxFacts {
    #[serde(flatten)]
    pub held: Held,
    /// Those of any sandbox of the attempt.
    pub bounds_hit: Vec<String>,
    /// Whether every sandbox was confirmed empty.
    pub sealed: bool,
}

#[derive(Default)]
pub(super) struct SandboxSection {
    unsealed: i64,
}

impl Section for SandboxSection {
    fn add(&mut self, receipt: &mut Receipt, event: &Event) {
        match event {
            Event::SandboxStarted { phase, held } => {
                self.unsealed += 1;
                if matches!(phase, Phase::Setup | Phase::Agent) {
                    receipt.sandbox.held = held.clone();
                }
            }
            Event::SandboxSealed { bounds_hit, .. } => {
                self.unsealed -= 1;
                for bound in bounds_hit {
                    add_once(&mut receipt.sandbox.bounds_hit, bound);
                }
            }
            _ => {}
        }
        receipt.sandbox.sealed = self.unsealed == 0;
    }

    fn rows(&self, receipt: &Receipt) -> Vec<Row> {
        let SandboxFacts { held, bounds_hit, sealed } = &receipt.sandbox;
        let Some(uid) = held.uid else { return vec![("Sandbox", "none was started".to_owned())] };
        let landlock = match held.landlock_abi {
            Some(abi) => format!("Landlock ABI {abi}"),
            None => {
                "NO Landlock (this kernel has none that can be used, and the spec accepted that)".to_owned()
            }
        };
        let rootless = if held.rootless { " (rootless)" } else { "" };
        let sampled =
            if held.memory_mb.by == "watchdog" { ", which samples and is no hard bound" } else { "" };
        let text = clauses([
            Some(format!("own {} namespaces, loopback only", held.namespaces.join(", "))),
            Some(format!("uid {uid}{rootless}, no capabilities, no_new_privs; {landlock}, seccomp")),
            Some(format!(
                "at most {} pids ({}), {} MB of RAM ({}{sampled}), {} MB in /tmp",
                held.pids.limit, held.pids.by, held.memory_mb.limit, held.memory_mb.by, held.scratch_mb.limit
            )),
            labelled("bound hit", bounds_hit.iter().cloned()),
            Some(if *sealed { "sealed" } else { "NOT confirmed sealed" }.to_owned()),
        ]);
        vec![("Sandbox", text)]
    }
}
