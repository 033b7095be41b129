//! Paimon's rules for names, whichever catalog has them.

use std::fmt::Write;

use inlet_core::{Error, Result, TableName};

/// `$` starts the name of a system table or a branch, and a path or a proxy would resolve the dots. `unsafe_characters`
/// are the catalog's own.
pub fn check_table_name(name: &TableName, unsafe_characters: &[char]) -> Result<()> {
    let is_unsafe = |part: &String| part.contains(unsafe_characters) || part == "." || part == "..";
    if is_unsafe(&name.database)
        || is_unsafe(&name.table)
        || name.table.contains('$')
        || name.database == "sys"
    {
        return Err(Error::definition(format!("`{name}` can't be a Paimon table's name"))
            .with_fix(r"leave it out with `tables.exclude`, where a `$` is written `\$`"));
    }
    Ok(())
}

/// Adds `NAME=VALUE/`, as Hive and Java Paimon spell it.
pub fn push_partition_folder(path: &mut String, name: &str, value: &str) {
    for (text, end) in [(name, '='), (value, '/')] {
        for c in text.chars() {
            if c.is_ascii_control() || r##""#%'*/:=?\{}[]^"##.contains(c) {
                // Writing to a string can't fail.
                let _ = write!(path, "%{:02X}", c as u32);
            } else {
                path.push(c);
            }
        }
        path.push(end);
    }
}
