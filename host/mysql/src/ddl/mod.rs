//! What a statement in the binlog does, and to which tables. It understands no more than that takes,
//! so that nothing done to another table can stop us.

mod alter;
mod create;
mod lexer;

use inlet_core::TableName;

use crate::schema::{ColumnKind, TableDefinition};
use lexer::{Tokens, tokenize};

pub use alter::{Clause, apply as apply_clauses};

#[derive(Debug, PartialEq)]
pub enum Statement {
    Create {
        name: TableName,
        if_not_exists: bool,
        body: CreateBody,
    },
    Alter {
        name: TableName,
        clauses: Vec<Clause>,
    },
    Truncate(TableName),
    Drop(Vec<TableName>),
    /// Changes these tables in a way that we can't follow, and gives some of them the new names.
    Unsupported {
        tables: Vec<TableName>,
        new_names: Vec<TableName>,
    },
    DropDatabase(String),
    /// Writes rows that the binlog doesn't hold, perhaps to one of these.
    Write(Vec<TableName>),
    /// A stored function that writes, in statement format. The log doesn't say to which tables.
    FunctionCall,
    Harmless,
}

#[derive(Debug, PartialEq)]
pub enum CreateBody {
    Defined(TableDefinition),
    Like(TableName),
    NotUnderstood,
}

/// `database` is the session's default.
pub fn parse_statement(sql: &str, database: &str, backslash_escapes: bool) -> Statement {
    parse(Tokens(&tokenize(sql, backslash_escapes)), database).unwrap_or(Statement::Harmless)
}

/// Takes `information_schema`'s COLUMN_TYPE.
pub fn parse_column_type(text: &str) -> ColumnKind {
    create::parse_type(Tokens(&tokenize(text, true)))
        .map_or_else(|| ColumnKind::Unsupported(text.to_owned()), |(kind, _)| kind)
}

fn parse(mut tokens: Tokens<'_>, database: &str) -> Option<Statement> {
    if tokens.accept("CREATE TABLE") {
        parse_create(tokens, database)
    } else if tokens.accept("ALTER TABLE") {
        parse_alter(tokens, database)
    } else if tokens.accept_any(&["RENAME TABLE", "RENAME TABLES"]) {
        let pair = |mut pair: Tokens<'_>| {
            Some((pair.table_name(database)?, pair.accept("TO").then(|| pair.table_name(database))??))
        };
        let (tables, new_names) = tokens.split_at_commas().into_iter().map(pair).collect::<Option<_>>()?;
        Some(Statement::Unsupported { tables, new_names })
    } else if tokens.accept_any(&["TRUNCATE TABLE", "TRUNCATE"]) {
        tokens.table_name(database).map(Statement::Truncate)
    } else if tokens.accept_any(&["DROP TABLE", "DROP TABLES"]) {
        tokens.accept("IF EXISTS");
        Some(Statement::Drop(
            tokens.split_at_commas().iter_mut().filter_map(|part| part.table_name(database)).collect(),
        ))
    } else if tokens.accept("DROP INDEX") {
        let is_key = tokens.name()?.eq_ignore_ascii_case("PRIMARY") && tokens.accept("ON");
        let name = tokens.table_name(database).filter(|_| is_key)?;
        Some(Statement::Alter { name, clauses: vec![Clause::PrimaryKey(Vec::new())] })
    } else if tokens.accept_any(&["DROP DATABASE", "DROP SCHEMA"]) {
        tokens.accept("IF EXISTS");
        Some(Statement::DropDatabase(tokens.name()?.to_owned()))
    } else if tokens.accept_any(&["SELECT", "DO"]) {
        Some(Statement::FunctionCall)
    } else {
        parse_write(tokens, database).map(Statement::Write)
    }
}

fn parse_create(mut tokens: Tokens<'_>, database: &str) -> Option<Statement> {
    let if_not_exists = tokens.accept("IF NOT EXISTS");
    let name = tokens.table_name(database)?;
    let mut inside = tokens.group().unwrap_or(tokens);
    let options = tokens;
    let body = if inside.accept("LIKE") {
        inside.table_name(database).map(CreateBody::Like)
    } else if tokens.skip_past("SELECT") {
        // In row format the server logs the columns and the rows instead.
        return Some(Statement::Write(vec![name]));
    } else {
        create::parse_body(name.clone(), inside, options).map(CreateBody::Defined)
    };
    Some(Statement::Create { name, if_not_exists, body: body.unwrap_or(CreateBody::NotUnderstood) })
}

fn parse_alter(mut tokens: Tokens<'_>, database: &str) -> Option<Statement> {
    let name = tokens.table_name(database)?;
    // Reorganizing a LIST table drops the rows that no longer have a partition.
    let mut ahead = tokens;
    if ahead.skip_past("REORGANIZE PARTITION") {
        let lists_values = (0..ahead.0.len()).any(|start| Tokens(&ahead.0[start..]).accept("VALUES IN"));
        return lists_values.then_some(Statement::Unsupported { tables: vec![name], new_names: Vec::new() });
    }
    if let Some(clauses) = alter::parse_clauses(tokens) {
        return (!clauses.is_empty()).then_some(Statement::Alter { name, clauses });
    }
    let (mut tables, mut new_names) = (vec![name], Vec::new());
    for mut clause in tokens.split_at_commas() {
        let renames_a_part =
            ["RENAME COLUMN", "RENAME INDEX", "RENAME KEY"].iter().any(|start| clause.starts_with(start));
        if !renames_a_part && clause.accept_any(&["RENAME TO", "RENAME AS", "RENAME"]) {
            new_names.extend(clause.table_name(database));
        } else if clause.accept("EXCHANGE PARTITION") && clause.skip_past("WITH TABLE") {
            tables.extend(clause.table_name(database));
        }
    }
    Some(Statement::Unsupported { tables, new_names })
}

/// For UPDATE and DELETE, every name before the condition: an alias hides which table is the target.
fn parse_write(mut tokens: Tokens<'_>, database: &str) -> Option<Vec<TableName>> {
    if tokens.accept_any(&["INSERT", "REPLACE"]) {
        while tokens.accept_any(&["LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO"]) {}
        return Some(vec![tokens.table_name(database)?]);
    }
    if tokens.accept("LOAD") && tokens.skip_past("INTO TABLE") {
        return Some(vec![tokens.table_name(database)?]);
    }
    if !tokens.accept_any(&["UPDATE", "DELETE", "WITH"]) {
        return None;
    }
    let mut names = Vec::new();
    while !tokens.is_empty() && !tokens.accept_any(&["SET", "WHERE"]) {
        match tokens.table_name(database) {
            Some(name) => names.push(name),
            None => tokens.skip(),
        }
    }
    Some(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(sql: &str) -> Statement {
        parse_statement(sql, "shop", true)
    }

    fn names(names: &[&str]) -> Vec<TableName> {
        names.iter().map(|name| name.parse().unwrap()).collect()
    }

    #[test]
    fn create_table_gives_columns_and_key() {
        let sql = "/* x */ CREATE TABLE IF NOT EXISTS `a``b` ( -- why\n Id INT(11) ZEROFILL, `key` NATIONAL CHAR VARYING(9) BINARY NOT NULL \
            COMMENT 'PRIMARY KEY, (', e ENUM('a,b', 'it''s\\\\ ') UNIQUE KEY, g DOUBLE PRECISION AS (id IS NOT NULL) /*!80023 INVISIBLE */, \
            CONSTRAINT pk PRIMARY KEY USING BTREE (`key`(4) DESC, id), KEY k (e)) ENGINE=InnoDB";
        let Statement::Create { body: CreateBody::Defined(table), if_not_exists: true, .. } = parse(sql)
        else {
            panic!()
        };
        assert_eq!((table.name.table.as_str(), table.primary_key), ("a`b", vec![1, 0]));
        let columns: Vec<_> =
            table.columns.into_iter().map(|column| (column.kind, column.nullable)).collect();
        let labels = vec!["a,b".to_owned(), "it's\\".to_owned()];
        let expected = [
            (ColumnKind::Integer { bytes: 4, unsigned: true }, false),
            (ColumnKind::VarChar(9), false),
            (ColumnKind::Enum(labels), true),
            (ColumnKind::Double, true),
        ];
        assert_eq!(columns, expected);
    }

    #[test]
    fn changes_name_every_table_that_they_touch() {
        let change = |tables: &[&str], new: &[&str]| Statement::Unsupported {
            tables: names(tables),
            new_names: names(new),
        };
        assert_eq!(parse("alter table t truncate partition p"), change(&["shop.t"], &[]));
        assert_eq!(
            parse("ALTER TABLE t REORGANIZE PARTITION p INTO (PARTITION p VALUES IN (1))"),
            change(&["shop.t"], &[])
        );
        assert_eq!(parse("ALTER TABLE t RENAME x.u"), change(&["shop.t"], &["x.u"]));
        assert_eq!(
            parse("ALTER TABLE t EXCHANGE PARTITION p WITH TABLE u"),
            change(&["shop.t", "shop.u"], &[])
        );
        assert_eq!(
            parse("RENAME TABLE t TO o, n TO t"),
            change(&["shop.t", "shop.n"], &["shop.o", "shop.t"])
        );
        assert_eq!(
            parse("DROP TABLE IF EXISTS `t`,`x`.`u` /* generated by server */"),
            Statement::Drop(names(&["shop.t", "x.u"]))
        );
        assert_eq!(parse("REPLACE INTO p.sums SELECT * FROM t"), Statement::Write(names(&["p.sums"])));
    }

    #[test]
    fn indexes_and_other_objects_are_harmless() {
        for sql in [
            "ALTER TABLE t ADD KEY k (a, b), DROP INDEX j, ALGORITHM=INPLACE",
            "CREATE INDEX i ON t (a)",
            "ALTER TABLE t REORGANIZE PARTITION p, q INTO (PARTITION p VALUES LESS THAN (9))",
            "DROP TEMPORARY TABLE t",
            "GRANT ALL ON t TO u",
            "'",
        ] {
            assert_eq!(parse(sql), Statement::Harmless, "{sql}");
        }
    }
}
