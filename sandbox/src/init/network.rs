//! The network namespace: loopback, and the sockets through which the runner serves it.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, bind, recv, send, socket_with,
};

use crate::Layer::Network;
use crate::error::Step;
use crate::{Endpoint, Error};

const LOOPBACK_INDEX: u32 = 1;
/// With 127.0.0.1 alone, glibc's `AI_ADDRCONFIG` concludes that there is no IPv4, and lookups fail.
const SECOND_ADDRESS: [u8; 4] = [127, 0, 0, 2];

/// Lets any process of this network namespace bind a port below 1024. Call it while the machine's `/proc` is in sight.
pub(super) fn allow_low_ports() {
    // A container may have made this read-only. Such a bind then fails, and nothing else changes.
    let _ = std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
}

pub(super) fn build(endpoints: &[Endpoint]) -> Result<Vec<OwnedFd>, Error> {
    bring_up().step(Network, "bring loopback up")?;
    add_address().step(Network, "give loopback a second address")?;
    endpoints
        .iter()
        .map(|endpoint| bound(*endpoint).step(Network, format_args!("bind {endpoint:?}")))
        .collect()
}

fn bound(endpoint: Endpoint) -> io::Result<OwnedFd> {
    let (kind, address) = match endpoint {
        Endpoint::Tcp(address) => (SocketType::STREAM, address),
        Endpoint::Udp(address) => (SocketType::DGRAM, address),
    };
    let family =
        if matches!(address, SocketAddr::V4(_)) { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = socket_with(family, kind, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    // Until a TCP socket listens, this leaves its port free for a confined server to take instead.
    rustix::net::sockopt::set_socket_reuseaddr(&socket, kind == SocketType::STREAM)?;
    bind(&socket, &address)?;
    Ok(socket)
}

fn bring_up() -> io::Result<()> {
    let up = libc::IFF_UP.to_ne_bytes();
    // struct ifinfomsg: family and type, index, flags, and which flags to change.
    request(libc::RTM_NEWLINK, 0, &[[0; 4], LOOPBACK_INDEX.to_ne_bytes(), up, up].concat())
}

fn add_address() -> io::Result<()> {
    // struct ifaddrmsg: family, prefix length, flags, scope and index. Then one attribute of 8 bytes.
    let message = [[libc::AF_INET as u8, 8, 0, libc::RT_SCOPE_HOST], LOOPBACK_INDEX.to_ne_bytes()].concat();
    let attribute = [8_u16.to_ne_bytes(), libc::IFA_LOCAL.to_ne_bytes()].concat();
    request(libc::RTM_NEWADDR, libc::NLM_F_CREATE, &[&message[..], &attribute, &SECOND_ADDRESS].concat())
}

/// Sends one route netlink request, and reads the kernel's verdict.
fn request(kind: u16, flags: libc::c_int, body: &[u8]) -> io::Result<()> {
    const HEADER: usize = size_of::<libc::nlmsghdr>();
    let length = (HEADER + body.len()) as u32;
    let flags = (flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
    let message =
        [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], body].concat();

    let socket = socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    send(&socket, &message, SendFlags::empty())?;
    let mut answer = [0; HEADER + 4];
    recv(&socket, &mut answer, RecvFlags::empty())?;
    let [.., a, b, c, d] = answer;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        errno => Err(io::Error::from_raw_os_error(-errno)),
    }
}
