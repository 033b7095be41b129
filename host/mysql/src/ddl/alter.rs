//! ALTER TABLE: its clauses, and the table that they make.

use inlet_core::Position;

use super::create::{WrittenColumn, key_names, parse_column, table_comment};
use super::lexer::Tokens;
use crate::schema::TableDefinition;

/// The starts of clauses that change neither columns, keys nor rows.
const HARMLESS: &[&str] = &[
    "ADD INDEX",
    "ADD KEY",
    "ADD UNIQUE",
    "ADD FULLTEXT",
    "ADD SPATIAL",
    "ADD FOREIGN",
    "ADD CHECK",
    "ADD PARTITION",
    "DROP FOREIGN",
    "DROP CHECK",
    "RENAME INDEX",
    "RENAME KEY",
    "ALTER",
    "ENABLE KEYS",
    "DISABLE KEYS",
    "FORCE",
    "WITH VALIDATION",
    "WITHOUT VALIDATION",
    "COALESCE PARTITION",
    "REMOVE PARTITIONING",
    "SECONDARY_LOAD",
    "SECONDARY_UNLOAD",
];

const TABLE_OPTIONS: &[&str] = &[
    "ALGORITHM",
    "LOCK",
    "ENGINE",
    "AUTO_INCREMENT",
    "COMMENT",
    "ROW_FORMAT",
    "KEY_BLOCK_SIZE",
    "STATS_PERSISTENT",
    "STATS_AUTO_RECALC",
    "STATS_SAMPLE_PAGES",
    "DEFAULT",
    "CHARACTER SET",
    "CHAR SET",
    "CHARSET",
    "COLLATE",
    "COMPRESSION",
    "ENCRYPTION",
    "TABLESPACE",
    "AVG_ROW_LENGTH",
    "MAX_ROWS",
    "MIN_ROWS",
    "PACK_KEYS",
    "CHECKSUM",
    "DELAY_KEY_WRITE",
    "AUTOEXTEND_SIZE",
    "ENGINE_ATTRIBUTE",
    "SECONDARY_ENGINE",
    "SECONDARY_ENGINE_ATTRIBUTE",
];

/// Harmless too, and the rest of the statement is their list.
const LISTS: &[&str] = &[
    "ORDER BY",
    "ANALYZE PARTITION",
    "OPTIMIZE PARTITION",
    "REBUILD PARTITION",
    "CHECK PARTITION",
    "REPAIR PARTITION",
];

#[derive(Debug, PartialEq)]
pub enum Clause {
    Add(WrittenColumn),
    /// CHANGE and MODIFY, with the column's old name.
    Replace(String, WrittenColumn),
    Rename(String, String),
    Drop(String),
    /// Empty for DROP PRIMARY KEY.
    PrimaryKey(Vec<String>),
    Comment(String),
    ConvertText,
}

/// `None` when a clause isn't understood, or does more than `Clause` can say.
pub fn parse_clauses(tokens: Tokens<'_>) -> Option<Vec<Clause>> {
    let mut clauses = Vec::new();
    for mut clause in tokens.before("PARTITION BY").before("REMOVE PARTITIONING").split_at_commas() {
        if clause.accept_any(LISTS) {
            break;
        }
        parse_clause(clause, &mut clauses)?;
    }
    Some(clauses)
}

fn parse_clause(mut tokens: Tokens<'_>, clauses: &mut Vec<Clause>) -> Option<()> {
    let whole = tokens;
    let name = |tokens: &mut Tokens<'_>| tokens.name().map(str::to_owned);
    if tokens.accept_any(HARMLESS) {
        return Some(());
    } else if tokens.accept_any(TABLE_OPTIONS) {
        clauses.extend(table_comment(whole).map(Clause::Comment));
    } else if tokens.accept_any(&["ADD CONSTRAINT", "ADD PRIMARY"]) {
        clauses.extend(Some(key_names(whole)?).filter(|names| !names.is_empty()).map(Clause::PrimaryKey));
    } else if tokens.accept_any(&["ADD COLUMN", "ADD"]) {
        for column in tokens.group().unwrap_or(tokens).split_at_commas() {
            clauses.push(Clause::Add(parse_column(column)?));
        }
    } else if tokens.accept_any(&["MODIFY COLUMN", "MODIFY"]) {
        let column = parse_column(tokens)?;
        clauses.push(Clause::Replace(column.definition.name.clone(), column));
    } else if tokens.accept_any(&["CHANGE COLUMN", "CHANGE"]) {
        clauses.push(Clause::Replace(name(&mut tokens)?, parse_column(tokens)?));
    } else if tokens.accept("RENAME COLUMN") {
        clauses.push(Clause::Rename(name(&mut tokens)?, tokens.accept("TO").then(|| name(&mut tokens))??));
    } else if tokens.accept_any(&["DROP INDEX", "DROP KEY", "DROP CONSTRAINT"]) {
        clauses
            .extend(tokens.name()?.eq_ignore_ascii_case("PRIMARY").then(|| Clause::PrimaryKey(Vec::new())));
    } else if tokens.accept("DROP PRIMARY KEY") {
        clauses.push(Clause::PrimaryKey(Vec::new()));
    } else if !tokens.starts_with("DROP PARTITION") && tokens.accept_any(&["DROP COLUMN", "DROP"]) {
        clauses.push(Clause::Drop(name(&mut tokens)?));
    } else if tokens.accept("CONVERT TO") && !tokens.skip_past("BINARY") {
        clauses.push(Clause::ConvertText);
    } else {
        return None;
    }
    Some(())
}

/// As the server does it: clauses name the old columns, and positions the new ones, in the order written.
/// `None` when a clause doesn't fit the table as we know it.
pub fn apply(old: &TableDefinition, clauses: &[Clause]) -> Option<TableDefinition> {
    let mut table = old.clone();
    let id_of = |name: &str| Some(old.columns[old.find_column(name)?].id);
    let index_of = |table: &TableDefinition, id| table.columns.iter().position(|column| column.id == id);
    let mut key: Vec<_> = old.key_ids();
    for clause in clauses {
        let index = |name| index_of(&table, id_of(name)?);
        match clause {
            Clause::Drop(name) => drop(table.columns.remove(index(name)?)),
            Clause::Rename(from, to) => index(from).map(|index| table.columns[index].name = to.clone())?,
            Clause::Replace(name, written) => {
                let index = index(name)?;
                table.columns[index] = written.with_id(table.columns[index].id);
            }
            Clause::PrimaryKey(names) if names.is_empty() => key.clear(),
            Clause::Comment(comment) => table.comment = Some(comment.clone()).filter(|text| !text.is_empty()),
            Clause::ConvertText => table.columns.iter_mut().for_each(|column| column.collation = None),
            Clause::Add(_) | Clause::PrimaryKey(_) => {}
        }
    }

    let mut new_ids = old.columns.iter().map(|column| column.id + 1).max().unwrap_or(0)..;
    for clause in clauses {
        let (column, written) = match clause {
            Clause::Add(written) => (written.with_id(new_ids.next()?), written),
            Clause::Replace(name, written) if written.position != Position::Last => {
                (table.columns.remove(index_of(&table, id_of(name)?)?), written)
            }
            _ => continue,
        };
        let index = match &written.position {
            Position::First => 0,
            Position::After(name) => table.find_column(name)? + 1,
            Position::Last => table.columns.len(),
        };
        table.columns.insert(index, column);
    }

    for clause in clauses {
        let names = match clause {
            Clause::Add(written) | Clause::Replace(_, written) if written.is_key => {
                std::slice::from_ref(&written.definition.name)
            }
            Clause::PrimaryKey(names) if !names.is_empty() => names,
            _ => continue,
        };
        key = names
            .iter()
            .map(|name| Some(table.columns[table.find_column(name)?].id))
            .collect::<Option<_>>()?;
    }
    table.set_primary_key(key.into_iter().filter_map(|id| index_of(&table, id)).collect());
    let is_unique = |index: usize| table.find_column(&table.columns[index].name) == Some(index);
    (0..table.columns.len()).all(is_unique).then_some(table)
}

#[cfg(test)]
mod tests {
    use super::super::{CreateBody, Statement, parse_statement};
    use super::*;

    fn altered(clauses: &str) -> Option<String> {
        let create = "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, c INT)";
        let Statement::Create { body: CreateBody::Defined(table), .. } = parse_statement(create, "db", true)
        else {
            panic!()
        };
        let Statement::Alter { clauses, .. } =
            parse_statement(&format!("ALTER TABLE t {clauses}"), "db", true)
        else {
            return None;
        };
        let table = apply(&table, &clauses)?;
        let columns = table.columns.iter().map(|column| format!("{}{}", column.name, column.id));
        Some(format!("{} {:?}", columns.collect::<Vec<_>>().join(" "), table.primary_key))
    }

    #[test]
    fn clauses_name_old_columns_and_positions_name_new_ones() {
        for (clauses, expected) in [
            ("ADD (x INT, y TEXT), ADD comment INT FIRST", "comment6 id0 a1 b2 c3 x4 y5 [1]"),
            ("CHANGE a b INT, CHANGE COLUMN B a INT", "id0 b1 a2 c3 [0]"),
            ("ADD x INT AFTER z, RENAME COLUMN a TO z, DROP c", "id0 z1 x4 b2 [0]"),
            ("DROP a, ADD a INT, MODIFY id BIGINT AFTER c PARTITION BY KEY (id)", "b2 c3 id0 a4 [2]"),
            ("DROP PRIMARY KEY, ADD CONSTRAINT p PRIMARY KEY (b, id)", "id0 a1 b2 c3 [2, 0]"),
        ] {
            assert_eq!(altered(clauses).unwrap(), expected, "{clauses}");
        }
        assert_eq!(
            [altered("DROP x"), altered("ADD A INT"), altered("DROP PARTITION p")],
            [None, None, None]
        );
    }
}
