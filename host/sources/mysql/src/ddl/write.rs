//! Which tables an INSERT, an UPDATE or the like writes. Those that it only reads don't count.

use inlet_core::TableName;

use super::lexer::{Token, Tokens};

const MODIFIERS: &[&str] = &["LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "QUICK", "IGNORE", "INTO"];
/// Words that may follow a table's name, and aren't its alias.
const NO_ALIAS: &[&str] = &[
    "INNER",
    "CROSS",
    "LEFT",
    "RIGHT",
    "NATURAL",
    "JOIN",
    "STRAIGHT_JOIN",
    "ON",
    "USING",
    "USE",
    "FORCE",
    "IGNORE",
];

#[derive(Debug, PartialEq)]
pub struct Target {
    pub table: TableName,
    /// An UPDATE of several tables sets this column of whichever has it.
    pub if_it_has: Option<String>,
}

impl Target {
    pub fn certain(table: TableName) -> Self {
        Self { table, if_it_has: None }
    }
}

pub fn parse(mut tokens: Tokens<'_>, database: &str) -> Option<Vec<Target>> {
    if tokens.accept("WITH") {
        while !(tokens.is_empty() || tokens.starts_with("UPDATE") || tokens.starts_with("DELETE")) {
            tokens.skip();
        }
    }
    let statement = tokens;
    if !(tokens.accept_any(&["INSERT", "REPLACE", "UPDATE", "DELETE"])
        || tokens.accept("LOAD") && tokens.skip_past("INTO TABLE"))
    {
        return None;
    }
    while tokens.accept_any(MODIFIERS) {}
    if statement.starts_with("UPDATE") {
        parse_update(tokens.before("WHERE").before("ORDER BY"), database)
    } else if statement.starts_with("DELETE") {
        parse_delete(tokens.before("WHERE").before("ORDER BY"), database)
    } else {
        Some(vec![Target::certain(tokens.table_name(database)?)])
    }
}

fn parse_update(mut tokens: Tokens<'_>, database: &str) -> Option<Vec<Target>> {
    let (tables, mut targets) = (references(tokens.before("SET"), database), Vec::new());
    tokens.skip_past("SET");
    for mut assignment in tokens.split_at_commas() {
        let mut path = vec![assignment.name()?];
        while assignment.accept_symbol('.') {
            path.push(assignment.name()?);
        }
        let (column, qualifier) = (path.pop()?, path.pop());
        let is_meant = |alias: &str| qualifier.is_none_or(|written| written.eq_ignore_ascii_case(alias));
        let if_it_has = (qualifier.is_none() && tables.len() > 1).then(|| column.to_owned());
        let meant = tables.iter().filter(|(_, alias)| is_meant(alias));
        targets.extend(meant.map(|(table, _)| Target { table: table.clone(), if_it_has: if_it_has.clone() }));
    }
    Some(targets)
}

fn parse_delete(mut tokens: Tokens<'_>, database: &str) -> Option<Vec<Target>> {
    let before_tables = if tokens.accept("FROM") { "USING" } else { "FROM" };
    let written = tokens.before(before_tables).split_at_commas();
    tokens.skip_past(before_tables);
    let tables = references(tokens, database);
    let target = |mut written: Tokens<'_>| {
        let has_star = written.0.ends_with(&[Token::Symbol('.'), Token::Symbol('*')]);
        written.0 = &written.0[..written.0.len() - if has_star { 2 } else { 0 }];
        let name = written.table_name(database)?;
        let aliased = tables.iter().find(|(_, alias)| alias.eq_ignore_ascii_case(&name.table));
        Some(Target::certain(
            aliased.filter(|_| name.database == database).map_or(name.clone(), |(table, _)| table.clone()),
        ))
    };
    written.into_iter().map(target).collect()
}

/// The tables of a list or a join, each with the name that it goes by.
fn references(mut tokens: Tokens<'_>, database: &str) -> Vec<(TableName, String)> {
    let (mut found, mut is_table_next) = (Vec::new(), true);
    while !tokens.is_empty() {
        if !is_table_next {
            is_table_next = tokens.accept_symbol(',') || tokens.accept_any(&["JOIN", "STRAIGHT_JOIN"]);
            if !is_table_next {
                tokens.skip();
            }
            continue;
        }
        // Joins may nest in parentheses, but a subquery is only read.
        let mut inside = tokens;
        if inside.accept_symbol('(') && !inside.starts_with("SELECT") {
            tokens = inside;
            continue;
        }
        is_table_next = false;
        if let Some(table) = tokens.table_name(database) {
            if tokens.accept("PARTITION") {
                tokens.skip();
            }
            let has_alias = tokens.accept("AS") || !NO_ALIAS.iter().any(|word| tokens.starts_with(word));
            let alias = has_alias.then(|| tokens.name()).flatten().unwrap_or(&table.table).to_owned();
            found.push((table, alias));
        }
    }
    found
}
