//! Declared services. Each appears on the agent's loopback at its usual port, once it is started:
//! either the scheduler's sidecar, or a real server in a sandbox of its own.

mod local;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{ConstantBuilder, Retryable};
use jern_evidence::Event;
use jern_policy::{Policy, Service};
use jern_proxy::ConnectError;
use tokio::sync::Mutex;

use self::local::{Local, POSTGRES_PORT, READY_PAUSE, REDIS_PORT, needs_sidecar};
use super::confinement::{Confinement, Confiner, listen, loopback};
use crate::fault::Fault;
use crate::variables::{self, Variables};

const READY_TIME: Duration = Duration::from_secs(60);
/// The end of that time, in which a sidecar's last refusal can still be reported as the cause.
const LAST_TRY_TIME: Duration = Duration::from_millis(500);
const USUAL_PORTS: [(&str, u16); 9] = [
    ("postgres", 5432),
    ("postgresql", 5432),
    ("redis", 6379),
    ("mysql", 3306),
    ("mariadb", 3306),
    ("mongo", 27017),
    ("mongodb", 27017),
    ("memcached", 11211),
    ("rabbitmq", 5672),
];

/// A declared service that has somewhere to appear.
#[derive(Clone)]
pub(crate) struct Declared {
    service: Service,
    port: u16,
    sidecar: Option<String>,
}

impl Declared {
    /// Of two that want one port, the first is taken.
    pub(crate) fn all(policy: &Policy, sidecars: &BTreeMap<String, String>) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        for service in policy.services() {
            let sidecar = sidecars.get(&service.to_string()).or(sidecars.get(service.name())).cloned();
            let usual = USUAL_PORTS.iter().find(|(name, _)| *name == service.name()).map(|(_, port)| *port);
            let port = usual.or_else(|| sidecar.as_ref()?.rsplit_once(':')?.1.parse().ok());
            if let Some(port) = port.filter(|port| all.iter().all(|other| other.port != *port)) {
                all.push(Self { service: service.clone(), port, sidecar });
            }
        }
        all
    }

    pub(crate) fn address(&self) -> SocketAddr {
        loopback(self.port)
    }

    /// Set from the start, since a running agent's variables cannot be changed.
    pub(crate) fn variables(&self) -> Variables {
        match self.port {
            POSTGRES_PORT => variables::of([
                ("DATABASE_URL", "postgresql://postgres:postgres@127.0.0.1:5432/postgres"),
                ("PGHOST", "127.0.0.1"),
                ("PGPORT", "5432"),
                ("PGUSER", "postgres"),
                ("PGPASSWORD", "postgres"),
                ("PGDATABASE", "postgres"),
            ]),
            REDIS_PORT => variables::of([("REDIS_URL", "redis://127.0.0.1:6379")]),
            _ => Variables::new(),
        }
    }
}

/// The services of one confinement.
pub(crate) struct Services {
    confiner: Arc<Confiner>,
    confinement: Arc<Confinement>,
    slots: Mutex<Vec<Slot>>,
}

struct Slot {
    declared: Declared,
    /// Bound inside the agent's sandbox. It listens, and is taken from here, once the service is ready.
    socket: Option<OwnedFd>,
    local: Option<Local>,
}

impl Services {
    pub(crate) fn new(
        confiner: Arc<Confiner>,
        confinement: Arc<Confinement>,
        sockets: impl Iterator<Item = (Declared, OwnedFd)>,
    ) -> Self {
        let slots =
            sockets.map(|(declared, socket)| Slot { declared, socket: Some(socket), local: None }).collect();
        Self { confiner, confinement, slots: Mutex::new(slots) }
    }

    /// Returns the reply for the agent.
    pub(crate) async fn start(&self, service: &Service) -> Result<String, String> {
        let mut slots = self.slots.lock().await;
        let slot = slots
            .iter_mut()
            .find(|slot| slot.declared.service == *service)
            .ok_or_else(|| needs_sidecar(service))?;
        let address = slot.declared.address();
        let names: Vec<_> = slot.declared.variables().into_keys().collect();
        let hint = if names.is_empty() {
            String::new()
        } else {
            format!(" These variables point to it: {}.", names.join(", "))
        };
        if slot.socket.is_none() {
            return Ok(format!("{service} is already running on {address}.{hint}"));
        }
        let runs = tokio::time::timeout(READY_TIME, self.bring_up(slot)).await;
        let runs =
            runs.map_err(|_| format!("{service} was not ready within {} s", READY_TIME.as_secs()))??;
        let served_by = runs.as_ref().map(|runs| format!(" ({runs})")).unwrap_or_default();
        self.confiner.recorder.record(Event::ServiceStarted { name: service.to_string(), runs });
        Ok(format!("{service} is ready on {address}{served_by}.{hint}"))
    }

    /// Starts all that can be started. A check that needs another fails by itself.
    pub(crate) async fn start_all(&self) {
        let declared: Vec<_> =
            self.slots.lock().await.iter().map(|slot| slot.declared.service.clone()).collect();
        for service in declared {
            if let Err(why) = self.start(&service).await {
                self.confiner.recorder.console.warn(&why);
            }
        }
    }

    pub(crate) async fn seal(&self) -> Result<(), Fault> {
        let mut result = Ok(());
        for local in self.slots.lock().await.iter_mut().filter_map(|slot| slot.local.take()) {
            result = result.and(local.seal().await);
        }
        result
    }

    /// Returns what serves it, where that is not simply the declared version.
    async fn bring_up(&self, slot: &mut Slot) -> Result<Option<String>, String> {
        let Declared { service, port, sidecar } = slot.declared.clone();
        let open_port = |socket: &mut Option<OwnedFd>| {
            let listener = socket.as_ref().map(|socket| socket.try_clone().and_then(listen)).transpose();
            let listener = listener
                .map_err(|cause| format!("port {port} is taken by a program in the sandbox: {cause}"))?;
            socket.take().and(listener).ok_or_else(|| format!("{service} is running already"))
        };
        if let Some(address) = sidecar {
            // A sidecar starts beside the runner, and may be a little behind it.
            let connect = || self.confiner.plan.connector.connect_directly(&address);
            let pauses = ConstantBuilder::new().with_delay(READY_PAUSE).without_max_times();
            let last_try = Instant::now() + READY_TIME - LAST_TRY_TIME;
            connect
                .retry(pauses)
                .when(|why| !matches!(why, ConnectError::Refused(_)) && Instant::now() < last_try)
                .await
                .map_err(|why| format!("the sidecar for {service} does not answer: {why}"))?;
            self.confinement.proxy.serve_sidecar(open_port(&mut slot.socket)?, address);
            return Ok(Some("the scheduler's sidecar".to_owned()));
        }
        if let Some(earlier) = slot.local.take() {
            earlier.seal().await?;
        }
        let server = local::Server::find(&service, port).await?;
        // In its slot from here on, so that it is sealed even if this call is cut short.
        let local = slot.local.insert(Local::confine(&self.confiner).await?);
        local.run(&server, &self.confiner).await?;
        local.serve(open_port(&mut slot.socket)?);
        Ok(server.other_version)
    }
}
