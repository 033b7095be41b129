//! Paimon's REST catalog, which Alibaba's DLF also speaks.

mod auth;
mod call;
mod casts;
mod catalog;
mod changes;
mod client;
mod config;
mod credentials;
mod http;
mod keys;
mod rules;
mod signing;
mod table;

use std::path::Path;
use std::sync::Arc;

use inlet_config::Options;

use crate::catalog::Catalog;

pub use keys::KEYS;

/// `None` after a mistake, which `options` is told of. A token file is relative to `base`. Sends no request.
pub fn read(options: &Options, base: &Path) -> Option<Arc<dyn Catalog>> {
    let client = client::Client::read(options, base)?;
    Some(Arc::new(catalog::RestCatalog { client: Arc::new(client) }))
}
