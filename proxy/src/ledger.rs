//! What the proxy reports. Contacts are reported one by one; refusals and failures, which cost a
//! flood nothing, are summed past a bound, and their counts stay exact.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use jern_policy::Denial;

use crate::lock;
use crate::meter::{Budget, Meter};

/// Refusals, and failures, each keep this many names apart.
const MAX_NAMES: usize = 200;
/// Past this many, only a new name's first is reported at once.
const MAX_SINGLE_REPORTS: u64 = 1000;
const OTHER_NAMES: &str = "(other hosts)";
const LONGEST_NAME: usize = 253;

/// How a host was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    /// By `CONNECT`, or by a direct connection that is carried as it is.
    Tunnel,
    /// By a plain HTTP request.
    Http,
    /// By `fetch_page`.
    Fetch,
    /// By a DNS query.
    Lookup,
}

impl Via {
    /// Its name in the trace.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tunnel => "tunnel",
            Self::Http => "http",
            Self::Fetch => "fetch",
            Self::Lookup => "lookup",
        }
    }
}

/// What a proxy reports.
#[derive(Clone, Debug)]
pub enum Event {
    /// An allowed host was reached.
    Contact {
        /// The contact's number, from 1.
        id: u64,
        /// The host's name.
        host: String,
        /// The port that was asked for.
        port: u16,
        /// How it was asked for.
        via: Via,
    },
    /// A contact has ended.
    Closed {
        /// The contact's number.
        id: u64,
        /// Bytes that left the sandbox.
        sent: u64,
        /// Bytes that came back.
        received: u64,
    },
    /// A host was refused. `first` is absent for a sum of refusals that were not reported singly.
    Refused {
        /// The name that was asked for.
        host: String,
        /// How many refusals this stands for.
        count: u64,
        /// How it was asked for, and why it was refused.
        first: Option<(Via, Denial)>,
    },
    /// An allowed host that could not be reached. `why` is absent for a sum.
    Failed {
        /// The host's name.
        host: String,
        /// How many failures this stands for.
        count: u64,
        /// What went wrong.
        why: Option<String>,
    },
    /// The sandbox tried to send more than it may. This is reported once.
    EgressExceeded {
        /// What it may send.
        limit_bytes: u64,
    },
}

pub(crate) struct Ledger {
    report: Box<dyn Fn(Event) + Send + Sync>,
    pub(crate) budget: Arc<Budget>,
    has_reported_budget: AtomicBool,
    contacts: AtomicU64,
    refusals: Mutex<Tally>,
    failures: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    reported: u64,
    /// For each name that is kept apart, how many have not been reported yet.
    unreported: BTreeMap<String, u64>,
}

impl Ledger {
    pub(crate) fn new(egress_bytes: u64, report: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self {
            report: Box::new(report),
            budget: Budget::new(egress_bytes).into(),
            has_reported_budget: false.into(),
            contacts: 0.into(),
            refusals: Mutex::default(),
            failures: Mutex::default(),
        }
    }

    pub(crate) fn meter(&self) -> Arc<Meter> {
        Meter::within(self.budget.clone())
    }

    /// Reports a contact now, and its bytes when the result is dropped.
    pub(crate) fn contact(self: &Arc<Self>, host: &str, port: u16, via: Via, meter: Arc<Meter>) -> Contact {
        let id = self.contacts.fetch_add(1, Ordering::Relaxed) + 1;
        (self.report)(Event::Contact { id, host: host.to_owned(), port, via });
        Contact { id, meter, ledger: self.clone() }
    }

    pub(crate) fn refused(&self, host: &str, via: Via, denial: &Denial) {
        if let Some(host) = Tally::count(&self.refusals, host) {
            (self.report)(Event::Refused { host, count: 1, first: Some((via, denial.clone())) });
        }
    }

    pub(crate) fn failed(&self, host: &str, why: &str) {
        if let Some(host) = Tally::count(&self.failures, host) {
            (self.report)(Event::Failed { host, count: 1, why: Some(why.to_owned()) });
        }
    }

    /// A few of the hosts that were refused.
    pub(crate) fn refused_hosts(&self) -> Vec<String> {
        lock(&self.refusals).unreported.keys().filter(|host| *host != OTHER_NAMES).take(8).cloned().collect()
    }

    /// Reports the sums.
    pub(crate) fn close(&self) {
        for (host, count) in Tally::drain(&self.refusals) {
            (self.report)(Event::Refused { host, count, first: None });
        }
        for (host, count) in Tally::drain(&self.failures) {
            (self.report)(Event::Failed { host, count, why: None });
        }
        self.check_budget();
    }

    fn check_budget(&self) {
        if self.budget.is_exceeded() && !self.has_reported_budget.swap(true, Ordering::Relaxed) {
            (self.report)(Event::EgressExceeded { limit_bytes: self.budget.limit });
        }
    }
}

impl Tally {
    /// Counts one. Returns the name to report it under now, unless it is left for the sum.
    fn count(tally: &Mutex<Self>, host: &str) -> Option<String> {
        let mut tally = lock(tally);
        let host = printable(host);
        let is_new = !tally.unreported.contains_key(&host);
        let is_apart = !is_new || tally.unreported.len() < MAX_NAMES;
        let is_single = is_apart && (is_new || tally.reported < MAX_SINGLE_REPORTS);
        tally.reported += u64::from(is_single);
        let key = if is_apart { host.clone() } else { OTHER_NAMES.to_owned() };
        *tally.unreported.entry(key).or_default() += u64::from(!is_single);
        is_single.then_some(host)
    }

    fn drain(tally: &Mutex<Self>) -> impl Iterator<Item = (String, u64)> {
        let mut tally = lock(tally);
        let unreported: Vec<_> =
            tally.unreported.iter_mut().map(|(host, count)| (host.clone(), std::mem::take(count))).collect();
        unreported.into_iter().filter(|(_, count)| *count > 0)
    }
}

/// What a client gave as a host, made short and safe to show.
pub(crate) fn printable(host: &str) -> String {
    host.chars().take(LONGEST_NAME).map(|c| if c.is_ascii_graphic() { c } else { '?' }).collect()
}

pub(crate) struct Contact {
    id: u64,
    meter: Arc<Meter>,
    ledger: Arc<Ledger>,
}

impl Drop for Contact {
    fn drop(&mut self) {
        let (sent, received) = self.meter.take();
        (self.ledger.report)(Event::Closed { id: self.id, sent, received });
        self.ledger.check_budget();
    }
}
