//! Sends finished files to a bucket: a small one in one request, and a large one in parts.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use inlet_core::{MemoryPool, Result};
use object_store::ObjectStoreExt;
use object_store::multipart::MultipartStore;

use super::held::Waiting;
use super::requests::Denial;
use super::{PIECE_BYTES, Prefix, WIDTH};
use crate::side_by_side;

const PARTS_AT_ONCE: usize = 4;
const MOST_PARTS: u64 = 10_000;

/// For the pieces that all threads are sending or fetching.
pub static IN_FLIGHT: LazyLock<Arc<MemoryPool>> = LazyLock::new(|| MemoryPool::new(48 << 20));

impl Prefix {
    pub fn sync(&self, names: &[String]) -> Result<()> {
        let all = &self.bucket.held.waiting;
        let send = |name: &String| {
            let key = self.key(name);
            let Some(waiting) = all.lock().get(&key).cloned() else { return Ok(()) };
            let mut is_sent = waiting.is_sent.lock();
            // Another thread may have sent or removed it meanwhile.
            if all.lock().contains_key(&key) {
                *is_sent = true;
                self.upload(name, &waiting)?;
                all.lock().remove(&key);
            }
            Ok(())
        };
        side_by_side(names, WIDTH, send).map(drop)
    }

    pub fn write_hint(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.put(name, Bytes::copy_from_slice(bytes))
    }

    pub(super) fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        let path = self.path(name)?;
        let put = async |clients: &super::Clients| clients.creating.put(&path, bytes.clone().into()).await;
        self.bucket.must("write", path.as_ref(), put).map(drop)
    }

    fn upload(&self, name: &str, file: &Waiting) -> Result<()> {
        if file.size <= PIECE_BYTES {
            let _room = IN_FLIGHT.reserve(file.size as usize);
            return self.put(name, file.read(0..file.size)?);
        }
        let (bucket, path) = (&self.bucket, &self.path(name)?);
        let (key, part_bytes) = (path.as_ref(), PIECE_BYTES.max(file.size.div_ceil(MOST_PARTS)));
        let id = bucket.must("write", key, async |clients| clients.creating.create_multipart(path).await)?;
        let send_part = |number: u64| {
            let _room = IN_FLIGHT.reserve(part_bytes as usize);
            let bytes = file.read(number * part_bytes..file.size.min((number + 1) * part_bytes))?;
            bucket.must("write", key, async |clients| {
                clients.usual.put_part(path, &id, number as usize, bytes.clone().into()).await
            })
        };
        let complete = |parts: Vec<_>| {
            let outcome = bucket.send("write", key, async |clients| {
                clients.usual.complete_multipart(path, &id, parts.clone()).await
            })?;
            match outcome {
                Ok(_) => Ok(()),
                // An attempt whose answer was lost has ended the upload.
                Err(Denial::Absent) if self.size_in_bucket(name)? == Some(file.size) => Ok(()),
                Err(denial) => Err(bucket.denied("write", key, denial)),
            }
        };
        side_by_side(0..file.size.div_ceil(part_bytes), PARTS_AT_ONCE, send_part)
            .and_then(complete)
            .inspect_err(|_| {
                // Once only: the store may be away. Parts that are left go by the bucket's lifecycle rule.
                let _ = bucket
                    .send("write", key, async |clients| Ok(clients.usual.abort_multipart(path, &id).await));
            })
    }
}
