/// Finds a column by its name, which is done several times for each row.
///
/// In WebAssembly, comparing two strings is a call and a loop over bytes. This hash table needs neither for a
/// name of up to 16 bytes.
pub(crate) struct NameIndex {
    /// A power of two of them, at most a quarter full.
    slots: Vec<Option<Entry>>,
}

struct Entry {
    key: Key,
    name: String,
    index: usize,
}

/// A name's length and its two ends, which overlap if it's short.
#[derive(Clone, Copy, PartialEq)]
struct Key {
    length: usize,
    head: u64,
    tail: u64,
}

impl Key {
    #[inline(always)]
    fn of(name: &str) -> Self {
        let (bytes, length) = (name.as_bytes(), name.len());
        let (head, tail) = if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
            (u64::from_le_bytes(*head), u64::from_le_bytes(*tail))
        } else if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
            (u32::from_le_bytes(*head).into(), u32::from_le_bytes(*tail).into())
        } else if let (Some(&first), Some(&last)) = (bytes.first(), bytes.last()) {
            (u16::from_le_bytes([first, bytes[length / 2]]).into(), last.into())
        } else {
            (0, 0)
        };
        Self { length, head, tail }
    }

    #[inline(always)]
    fn hash(self) -> usize {
        const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = self.head.wrapping_mul(MIXER) ^ self.tail ^ self.length as u64;
        ((mixed ^ mixed >> 32).wrapping_mul(MIXER) >> 40) as usize
    }
}

impl NameIndex {
    pub fn new<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> Self {
        let size = (names.len() * 4).next_power_of_two();
        let mut slots: Vec<_> = (0..size).map(|_| None).collect();
        for (index, name) in names.enumerate() {
            let key = Key::of(name);
            let mut slot = key.hash() % size;
            while slots[slot].is_some() {
                slot = (slot + 1) % size;
            }
            slots[slot] = Some(Entry { key, name: name.to_owned(), index });
        }
        Self { slots }
    }

    #[inline(always)]
    pub fn find(&self, name: &str) -> Option<usize> {
        let key = Key::of(name);
        let mut slot = key.hash();
        loop {
            let entry = self.slots[slot & (self.slots.len() - 1)].as_ref()?;
            if entry.key == key && (key.length <= 16 || entry.name == name) {
                return Some(entry.index);
            }
            slot += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_differ_in_one_byte_are_told_apart() {
        let name = |length: usize, at: usize| format!("{}b{}", "a".repeat(at), "a".repeat(length - at - 1));
        let names: Vec<_> = (1..24).flat_map(|length| (0..length).map(move |at| name(length, at))).collect();
        let index = NameIndex::new(names.iter().map(String::as_str));
        for (position, name) in names.iter().enumerate() {
            assert_eq!(index.find(name), Some(position));
        }
        assert!((0..24).all(|length| index.find(&"a".repeat(length)).is_none()));
    }
}
