//! Lets the Parquet reader fetch only the parts of a bucket's file that it needs.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use bytes::Bytes;
use inlet_store::SparseFile;
use parquet::errors::Result;
use parquet::file::reader::{ChunkReader, Length};

pub struct RemoteChunks(pub Arc<SparseFile>);

pub struct Cursor {
    file: Arc<SparseFile>,
    position: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count =
            self.file.read_at(buffer, self.position).map_err(|error| io::Error::other(error.to_string()))?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Length for RemoteChunks {
    fn len(&self) -> u64 {
        self.0.size()
    }
}

impl ChunkReader for RemoteChunks {
    type T = BufReader<Cursor>;

    fn get_read(&self, position: u64) -> Result<Self::T> {
        Ok(BufReader::new(Cursor { file: self.0.clone(), position }))
    }

    fn get_bytes(&self, position: u64, length: usize) -> Result<Bytes> {
        // A damaged length mustn't decide what's allocated.
        let mut bytes = vec![0; length.min(self.0.size() as usize + 1)];
        Cursor { file: self.0.clone(), position }.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
