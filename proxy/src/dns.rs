//! The name service. It answers from policy alone, and never forwards a query.

use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hickory_proto::op::{Message, MessageType, OpCode, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};
use jern_policy::{Denial, Host};
use tokio::net::UdpSocket;

use crate::{Proxy, Reach, Via};

const MAX_QUERY_BYTES: usize = 1500;
const TTL_SECONDS: u32 = 300;
/// A resolver asks for both kinds of address at once. Within this time the two are one lookup.
const PAIRING_TIME: Duration = Duration::from_secs(1);
const MAX_UNPAIRED: usize = 256;

pub(crate) struct Answer {
    pub(crate) reply: Vec<u8>,
    refusal: Option<(String, RecordType, Denial)>,
}

impl Proxy {
    /// Answers the sandbox's DNS queries until the proxy is shut down.
    pub fn serve_names(self: &Arc<Self>, socket: UdpSocket) {
        let proxy = self.clone();
        self.server.spawn(async move {
            let mut query = [0; MAX_QUERY_BYTES];
            let mut unpaired: VecDeque<(String, RecordType, Instant)> = VecDeque::new();
            loop {
                let Ok((length, client)) = socket.recv_from(&mut query).await else { continue };
                let Some(Answer { reply, refusal }) = answer(&proxy.reach, &query[..length]) else {
                    continue;
                };
                if let Some((name, kind, denial)) = refusal {
                    let is_twin = |(other, other_kind, at): &_| {
                        *other == name && *other_kind != kind && Instant::elapsed(at) < PAIRING_TIME
                    };
                    if let Some(twin) = unpaired.iter().position(is_twin) {
                        unpaired.remove(twin);
                    } else {
                        proxy.ledger.refused(&name, Via::Lookup, &denial);
                        unpaired.truncate(MAX_UNPAIRED - 1);
                        unpaired.push_front((name, kind, Instant::now()));
                    }
                } else {
                    proxy.wake_direct();
                }
                // A resolver that has gone needs no answer.
                let _ = socket.send_to(&reply, client).await;
            }
        });
    }
}

/// What is not a query gets no answer.
pub(crate) fn answer(reach: &Reach, query: &[u8]) -> Option<Answer> {
    let query =
        Message::from_vec(query).ok().filter(|query| query.metadata.message_type == MessageType::Query)?;
    let mut reply = Message::response(query.metadata.id, query.metadata.op_code);
    reply.metadata.recursion_desired = query.metadata.recursion_desired;
    reply.metadata.recursion_available = true;
    let ([question], OpCode::Query) = (&query.queries[..], query.metadata.op_code) else {
        reply.metadata.response_code = ResponseCode::FormErr;
        return Some(Answer { reply: reply.to_vec().ok()?, refusal: None });
    };
    reply.add_query(question.clone());

    let name = question.name().to_ascii().trim_end_matches('.').to_ascii_lowercase();
    let mut refusal = None;
    match look_up(reach, &name) {
        // Any other kind of record gets an empty answer, which says that the name exists.
        Ok(address) if question.query_type() == RecordType::A => {
            reply.add_answer(Record::from_rdata(
                question.name().clone(),
                TTL_SECONDS,
                RData::A(address.into()),
            ));
        }
        Ok(_) => {}
        Err(denial) => {
            reply.metadata.response_code = ResponseCode::NXDomain;
            // Programs ask for the names of their own addresses all the time, which reaches for nothing.
            let is_reverse = name.ends_with(".in-addr.arpa") || name.ends_with(".ip6.arpa");
            refusal = (!is_reverse).then_some((name, question.query_type(), denial));
        }
    }
    Some(Answer { reply: reply.to_vec().ok()?, refusal })
}

fn look_up(reach: &Reach, name: &str) -> Result<Ipv4Addr, Denial> {
    let host: Host = name.parse().map_err(|why| Denial::by_runner(format!("a lookup is refused: {why}")))?;
    if host.is_localhost() {
        return Ok(Ipv4Addr::LOCALHOST);
    }
    let port = reach
        .entries()
        .into_iter()
        .find(|entry| entry.names(&host))
        .and_then(|entry| entry.ports().first().copied());
    reach.admit(&host, port.unwrap_or(443)).map(|_| reach.address_of(&host))
}

#[cfg(test)]
mod tests {
    use hickory_proto::op::Query;
    use proptest::prelude::*;

    use super::*;

    fn reach() -> Reach {
        Reach::Setup(["*.cdn.test", "db.test:5432"].map(|entry| entry.to_owned().try_into().unwrap()).into())
    }

    fn query(name: &str, kind: RecordType) -> Vec<u8> {
        let mut message = Message::query();
        message.add_query(Query::query(hickory_proto::rr::Name::from_ascii(name).unwrap(), kind));
        message.to_vec().unwrap()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_allowed_names_exist_and_only_with_a_loopback_address(
            name in "([a-cA-C]{1,3}\\.){0,2}(cdn|CDN|db|x)\\.test\\.",
            kind in proptest::sample::select(vec![RecordType::A, RecordType::AAAA, RecordType::TXT]),
        ) {
            let answer = answer(&reach(), &query(&name, kind)).unwrap();
            let reply = Message::from_vec(&answer.reply).unwrap();
            let is_allowed = name.to_lowercase().ends_with(".cdn.test.") || name == "db.test.";
            prop_assert_eq!(answer.refusal.is_none(), is_allowed);
            prop_assert_eq!(reply.metadata.response_code == ResponseCode::NoError, is_allowed);
            let addresses: Vec<_> = reply.answers.iter().filter_map(|record| record.data.ip_addr()).collect();
            prop_assert_eq!(addresses.len(), usize::from(is_allowed && kind == RecordType::A));
            prop_assert!(addresses.iter().all(|address| reach().direct_addresses().iter().any(|served| served.ip() == *address)));
        }

        #[test]
        fn a_damaged_query_gets_a_well_formed_reply_or_none(at in 0..28_usize, byte: u8, length in 0..29_usize) {
            let mut bytes = query("a.cdn.test.", RecordType::A);
            bytes[at] = byte;
            if let Some(answer) = answer(&reach(), &bytes[..length.max(at)]) {
                prop_assert!(Message::from_vec(&answer.reply).is_ok());
            }
        }
    }
}
