//! Creates an object only if it's absent, and finds out first whether the store can.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use inlet_core::{Error, Result};
use inlet_net::Pace;
use object_store::{ObjectStore, PutMode};
use parking_lot::Mutex;

use super::Prefix;
use super::requests::Denial;

/// What's known of a bucket, whichever credentials it's reached with.
pub struct Quirks {
    /// The user has said so.
    has_one_writer: bool,
    is_ordered_by_catalog: bool,
    honours_conditions: Mutex<Option<bool>>,
    pub pace: Pace,
}

impl Quirks {
    pub fn new(has_one_writer: bool, is_ordered_by_catalog: bool) -> Arc<Self> {
        Arc::new(Self {
            has_one_writer,
            is_ordered_by_catalog,
            honours_conditions: Mutex::default(),
            pace: Pace::default(),
        })
    }
}

impl Prefix {
    pub fn ensure_writable(&self) -> Result<()> {
        self.honours_conditions().map(drop)
    }

    pub fn ensure_exclusive(&self) -> Result<()> {
        if self.honours_conditions()? || self.bucket.quirks.has_one_writer {
            Ok(())
        } else {
            Err(self.lacks_conditions())
        }
    }

    pub fn create_if_absent(&self, name: &str, bytes: Bytes) -> Result<bool> {
        if self.honours_conditions()? {
            return self.put_if_absent(name, &bytes)?.ok_or_else(|| self.lacks_conditions());
        }
        let is_absent = !self.exists(name)?;
        is_absent.then(|| self.put(name, bytes)).transpose().map(|_| is_absent)
    }

    /// Fails if it doesn't, unless there's only one writer.
    fn honours_conditions(&self) -> Result<bool> {
        let quirks = &self.bucket.quirks;
        let mut known = quirks.honours_conditions.lock();
        if let Some(honours) = *known {
            return Ok(honours);
        }
        // Named as the temporary files that a search for orphans removes.
        let name = format!(".tmp-{}", uuid::Uuid::new_v4());
        let put = |content: &'static str| self.put_if_absent(&name, &content.into());
        let honours = put("first")? == Some(true) && put("second")? == Some(false);
        self.delete(&name)?;
        if !honours && !quirks.has_one_writer && !quirks.is_ordered_by_catalog {
            return Err(self.lacks_conditions());
        }
        if !honours {
            tracing::warn!(
                "{} doesn't honour conditional writes, so only a catalog or a single writer keeps commits apart",
                self.bucket.url
            );
        }
        Ok(*known.insert(honours))
    }

    fn lacks_conditions(&self) -> Error {
        Error::fatal(format!(
            "{} doesn't honour conditional writes, so two writers could overwrite each other",
            self.bucket.url
        ))
        .with_fix(
            "if only this process writes there, set `catalog.properties.single-writer: true` or \
             INLET_SINGLE_WRITER=true. On OSS, use a bucket without versioning",
        )
    }

    /// `None` when the store refuses the condition itself.
    fn put_if_absent(&self, name: &str, bytes: &Bytes) -> Result<Option<bool>> {
        let (path, attempts) = (self.path(name)?, AtomicUsize::new(0));
        let outcome = self.bucket.send("write", path.as_ref(), async |clients| {
            attempts.fetch_add(1, Ordering::Relaxed);
            let (client, mode) = match &clients.forbidding {
                Some(client) => (client, PutMode::Overwrite),
                None => (&clients.usual, PutMode::Create),
            };
            client.put_opts(&path, bytes.clone().into(), mode.into()).await
        })?;
        match outcome {
            Ok(_) => Ok(Some(true)),
            // It may be there from an attempt whose answer was lost.
            Err(Denial::Taken) if attempts.into_inner() > 1 => {
                Ok(Some(self.read_if_exists(name)?.is_some_and(|there| there == *bytes)))
            }
            Err(Denial::Taken) => Ok(Some(false)),
            Err(Denial::NoConditions) => Ok(None),
            Err(denial) => Err(self.bucket.denied("write", path.as_ref(), denial)),
        }
    }
}
