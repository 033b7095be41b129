//! Reads a Parquet file's pages with one zstd context for each thread. The library makes two for each column of each
//! open file, which in a wide table is far more memory than the rows take.

use std::cell::RefCell;
use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::ChunkReader;
use parquet::file::serialized_reader::SerializedPageReader;
use zstd::zstd_safe::{DCtx, ResetDirective, get_frame_content_size};

thread_local! {
    static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

pub struct Chunks<R> {
    pub file: Arc<R>,
    pub metadata: Arc<ParquetMetaData>,
}

/// One column's, in each row group.
struct ColumnChunks<R> {
    chunks: Chunks<R>,
    column: usize,
    groups: std::ops::Range<usize>,
}

struct ZstdPages<R: ChunkReader> {
    /// It takes them for uncompressed.
    pages: SerializedPageReader<R>,
    /// No page of the chunk is larger.
    limit: u64,
}

impl<R: ChunkReader + 'static> RowGroups for Chunks<R> {
    fn num_rows(&self) -> usize {
        self.metadata.file_metadata().num_rows() as usize
    }

    fn column_chunks(&self, column: usize) -> Result<Box<dyn PageIterator>> {
        let chunks = Self { file: self.file.clone(), metadata: self.metadata.clone() };
        Ok(Box::new(ColumnChunks { chunks, column, groups: 0..self.metadata.num_row_groups() }))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.metadata.row_groups().iter())
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }
}

impl<R: ChunkReader + 'static> ColumnChunks<R> {
    fn open(&self, number: usize) -> Result<Box<dyn PageReader>> {
        let Chunks { file, metadata } = &self.chunks;
        let (chunk, rows) =
            (metadata.row_group(number).column(self.column), metadata.row_group(number).num_rows());
        let index = metadata.offset_index().and_then(|groups| groups.get(number)?.get(self.column));
        let open = |chunk| {
            SerializedPageReader::new(
                file.clone(),
                chunk,
                rows as usize,
                index.map(|it| it.page_locations.clone()),
            )
        };
        if !matches!(chunk.compression(), Compression::ZSTD(_)) {
            return Ok(Box::new(open(chunk)?));
        }
        let plain = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
        Ok(Box::new(ZstdPages { pages: open(&plain)?, limit: chunk.uncompressed_size() as u64 }))
    }
}

impl<R: ChunkReader + 'static> Iterator for ColumnChunks<R> {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.groups.next().map(|number| self.open(number))
    }
}

impl<R: ChunkReader + 'static> PageIterator for ColumnChunks<R> {}

impl<R: ChunkReader> ZstdPages<R> {
    /// The first `plain` bytes aren't compressed.
    fn decompress(&self, page: &Bytes, plain: usize) -> Result<Bytes> {
        let (levels, frames) =
            page.split_at_checked(plain).ok_or(ParquetError::General("a page is cut short".into()))?;
        let size = get_frame_content_size(frames).ok().flatten().unwrap_or(0).min(self.limit);
        let mut bytes = Vec::with_capacity(plain + size as usize);
        bytes.extend_from_slice(levels);
        if !frames.is_empty() {
            CONTEXT.with_borrow_mut(|context| {
                // A damaged page may have left it in the middle of a frame.
                let _ = context.reset(ResetDirective::SessionOnly);
                zstd::Decoder::with_context(frames, context).take(self.limit).read_to_end(&mut bytes)
            })?;
        }
        Ok(bytes.into())
    }
}

impl<R: ChunkReader> PageReader for ZstdPages<R> {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let mut page = self.pages.get_next_page()?;
        match &mut page {
            Some(Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. }) => {
                *buf = self.decompress(buf, 0)?
            }
            Some(Page::DataPageV2 {
                buf,
                def_levels_byte_len,
                rep_levels_byte_len,
                is_compressed: true,
                ..
            }) => {
                *buf = self.decompress(buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)?;
            }
            Some(Page::DataPageV2 { .. }) | None => {}
        }
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}

impl<R: ChunkReader> Iterator for ZstdPages<R> {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
