//! WASI's name lookup, with the gate told of each question and answer.

use std::net::IpAddr;

use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::sockets::ip_name_lookup::{
    Host, HostResolveAddressStream, ResolveAddressStream,
};
use wasmtime_wasi::p2::bindings::sockets::network::{self, ErrorCode, IpAddress, Network};
use wasmtime_wasi::p2::{DynPollable, SocketError};
use wasmtime_wasi::sockets::WasiSocketsView;

use crate::guest_state::GuestState;

type Lookup = Resource<ResolveAddressStream>;

const MAX_NAME_BYTES: usize = 255;

impl Host for GuestState {
    fn resolve_addresses(&mut self, network: Resource<Network>, name: String) -> Result<Lookup, SocketError> {
        if name.len() > MAX_NAME_BYTES {
            return Err(ErrorCode::InvalidArgument.into());
        }
        if !self.gate.admits_lookup(&name) {
            return Err(ErrorCode::AccessDenied.into());
        }
        let lookup = self.sockets().resolve_addresses(network, name.clone())?;
        self.gate.lookups.lock().insert(lookup.rep(), name);
        Ok(lookup)
    }
}

impl HostResolveAddressStream for GuestState {
    fn resolve_next_address(&mut self, lookup: Lookup) -> Result<Option<IpAddress>, SocketError> {
        let name = self.gate.lookups.lock().get(&lookup.rep()).cloned();
        let address = self.sockets().resolve_next_address(lookup)?;
        if let (Some(name), Some(address)) = (name, address) {
            let address = match address {
                IpAddress::Ipv4(parts) => IpAddr::from(<[u8; 4]>::from(parts)),
                IpAddress::Ipv6(parts) => IpAddr::from(<[u16; 8]>::from(parts)),
            };
            self.gate.remember(&name, address);
        }
        Ok(address)
    }

    fn subscribe(&mut self, lookup: Lookup) -> wasmtime::Result<Resource<DynPollable>> {
        HostResolveAddressStream::subscribe(&mut self.sockets(), lookup)
    }

    fn drop(&mut self, lookup: Lookup) -> wasmtime::Result<()> {
        self.gate.lookups.lock().remove(&lookup.rep());
        HostResolveAddressStream::drop(&mut self.sockets(), lookup)
    }
}

impl network::Host for GuestState {
    fn convert_error_code(&mut self, error: SocketError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn network_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<ErrorCode>> {
        self.sockets().network_error_code(error)
    }
}

impl network::HostNetwork for GuestState {
    fn drop(&mut self, network: Resource<Network>) -> wasmtime::Result<()> {
        network::HostNetwork::drop(&mut self.sockets(), network)
    }
}
