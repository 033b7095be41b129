//! A byte buffer for many small writes.
//!
//! In WebAssembly a copy of unknown length is a call out to the host. This keeps initialised room past its end, so
//! that short values go as whole words.

const MAX_SHORT: usize = 64;

#[derive(Default)]
pub struct Output {
    room: Vec<u8>,
    len: usize,
}

impl Output {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn capacity(&self) -> usize {
        self.room.len()
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.room[..self.len]
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// The next `size` bytes, with any contents. They don't count yet.
    #[inline(always)]
    fn window(&mut self, size: usize) -> &mut [u8] {
        if self.room.len() - self.len < size {
            self.grow(size);
        }
        &mut self.room[self.len..][..size]
    }

    pub fn reserve(&mut self, size: usize) {
        self.window(size);
    }

    #[cold]
    fn grow(&mut self, size: usize) {
        let wanted = (self.len + size).max(self.room.len() + self.room.len() / 2).next_multiple_of(32);
        self.room.reserve_exact(wanted - self.room.len());
        self.room.resize(wanted, 0);
    }

    #[inline(always)]
    pub fn put<const SIZE: usize>(&mut self, piece: [u8; SIZE]) {
        self.window(SIZE).as_chunks_mut().0[0] = piece;
        self.len += SIZE;
    }

    /// Overwrites what's there.
    #[inline(always)]
    pub fn set<const SIZE: usize>(&mut self, at: usize, piece: [u8; SIZE]) {
        self.room[at..][..SIZE].as_chunks_mut().0[0] = piece;
    }

    #[inline(always)]
    pub fn set_bit(&mut self, at: usize, index: usize) {
        self.room[at + index / 8] |= 1 << (index % 8);
    }

    /// For a bitmap that has `index` bits so far.
    #[inline(always)]
    pub fn push_bit(&mut self, index: usize, is_set: bool) {
        if index.is_multiple_of(8) {
            self.put([0]);
        }
        self.room[index / 8] |= u8::from(is_set) << (index % 8);
    }

    #[inline(always)]
    pub fn zeros(&mut self, size: usize) {
        if size <= 8 {
            self.window(8).as_chunks_mut().0[0] = [0; 8];
        } else {
            self.window(size).fill(0);
        }
        self.len += size;
    }

    /// Seven bits to a byte, least significant first.
    #[inline(always)]
    pub fn varint(&mut self, mut number: u64) {
        let mut size = 0;
        for byte in self.window(10) {
            size += 1;
            if number < 0x80 {
                *byte = number as u8;
                break;
            }
            *byte = number as u8 | 0x80;
            number >>= 7;
        }
        self.len += size;
    }

    /// Puts the length of all that's past `start` before it, as a varint.
    pub fn insert_length(&mut self, start: usize) {
        let end = self.len;
        self.varint((end - start) as u64);
        self.room[start..self.len].rotate_right(self.len - end);
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        self.window(bytes.len()).copy_from_slice(bytes);
        self.len += bytes.len();
    }

    /// Appends the first `size` bytes of `source`. It's faster when `source` goes on past them.
    #[inline(always)]
    pub fn extend_prefix(&mut self, source: &[u8], size: usize) {
        let Some(source) = source.first_chunk::<MAX_SHORT>().filter(|_| size <= MAX_SHORT) else {
            return self.extend(&source[..size]);
        };
        let (from, to) = (source.as_chunks::<8>().0, self.window(MAX_SHORT).as_chunks_mut::<8>().0);
        // The early exit keeps the compiler from making this a copy of unknown length again.
        for word in 0..MAX_SHORT / 8 {
            to[word] = from[word];
            if word * 8 + 8 >= size {
                break;
            }
        }
        self.len += size;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_of_any_length_are_exact() {
        let source: Vec<u8> = (0..100).collect();
        let (mut out, mut expected) = (Output::default(), Vec::<u8>::new());
        for (start, size) in (0..=100).flat_map(|size| [(0, size), (100 - size, size)]) {
            out.extend_prefix(&source[start..], size);
            out.zeros(size % 11);
            expected.extend(&source[start..][..size]);
            expected.extend(&[0; 11][..size % 11]);
        }
        assert_eq!(out.bytes(), expected);
    }
}
