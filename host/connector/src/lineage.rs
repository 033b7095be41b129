//! The ids of states that come from savepoints. They're in the sinks' commits, so their form is part of the state's format.
//!
//! A first state's id is a UUID. A restored one has that UUID, then its birth in 13 digits, and then a part by chance.
//! So a state can see in a commit that a successor has taken its place.

const ROOT_LENGTH: usize = 36;
const BIRTH_LENGTH: usize = 13;

/// For a state that's made from these at `now`. It's born after them all, whatever the clocks say.
pub fn successor_of(first: &str, others: &[&str], now: i64, by_chance: u32) -> String {
    let birth = others.iter().chain([&first]).map(|parent| split(parent).1 + 1).fold(now, i64::max);
    // Not `-`: the sink templates take the files that start with an id and that for their own.
    format!("{}_{birth:0BIRTH_LENGTH$}-{by_chance:08x}", split(first).0)
}

/// The id of the first state of this one's line.
pub fn root_of(id: &str) -> &str {
    split(id).0
}

/// Whether `author` ends in the id of a later state of this one's line.
pub fn is_by_successor(author: &str, id: &str) -> bool {
    let (root, birth) = split(id);
    author.rfind(root).is_some_and(|start| split(&author[start..]).1 > birth)
}

fn split(id: &str) -> (&str, i64) {
    let (root, rest) = id.split_at_checked(ROOT_LENGTH).unwrap_or((id, ""));
    (root, rest.get(1..=BIRTH_LENGTH).and_then(|birth| birth.parse().ok()).unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_later_state_of_the_same_line_is_a_successor_even_if_its_clock_is_behind() {
        let (first, discovered_table) =
            ("3e11fa47-71ca-11e1-9e33-c80aa9429562", "0e11fa47-71ca-11e1-9e33-c80aa9429562");
        let second = successor_of(first, &[], 2000, 7);
        assert_eq!(second, format!("{first}_0000000002000-00000007"));
        let third = successor_of(first, &[&second], 1000, 7);
        let line = [first, &second, &third];
        for (age, id) in line.into_iter().enumerate() {
            for (other_age, other) in line.into_iter().enumerate() {
                assert_eq!(is_by_successor(&format!("inlet_{other}"), id), other_age > age);
            }
            assert!(!is_by_successor(&successor_of(discovered_table, &[], 3000, 7), id));
        }
    }
}
