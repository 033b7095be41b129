//! What CREATE TABLE defines: columns, the primary key, and the options that matter to us.

use inlet_core::TableName;

use super::column::{Decode, WrittenColumn, read_collation};
use super::lexer::Tokens;
use super::{Session, versioning_column};
use crate::ddl::ForeignKey;
use crate::schema::{TableDefinition, UniqueKey};

pub const CONSTRAINTS: &[&str] = &[
    "CONSTRAINT",
    "PRIMARY",
    "KEY",
    "INDEX",
    "UNIQUE",
    "FOREIGN",
    "FULLTEXT",
    "SPATIAL",
    "CHECK",
    "PERIOD FOR",
    "VECTOR INDEX",
    "VECTOR KEY",
];

#[derive(Debug, Default, PartialEq)]
pub struct WrittenTable {
    columns: Vec<WrittenColumn>,
    key: Vec<String>,
    unique_keys: Vec<UniqueKey>,
    options: Options,
    is_versioned: bool,
    may_have_hashes: bool,
    pub foreign_keys: Vec<ForeignKey>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Options {
    pub comment: Option<String>,
    /// It's `default` for the database's.
    pub collation: Option<String>,
}

impl Options {
    pub fn read(tokens: Tokens<'_>) -> Self {
        let (mut tokens, mut options) = (tokens.before("PARTITION BY"), Self::default());
        while !tokens.is_empty() {
            if tokens.accept("COMMENT") {
                tokens.accept_symbol('=');
                options.comment = tokens.name().map(str::to_owned);
            } else if !read_collation(&mut tokens, &mut options.collation) {
                tokens.skip();
            }
        }
        options
    }

    pub fn apply_to(&self, table: &mut TableDefinition, of_database: Option<&String>) {
        if let Some(comment) = &self.comment {
            table.comment = Some(comment.clone()).filter(|text| !text.is_empty());
        }
        if let Some(named) = &self.collation {
            table.collation = if named == "default" { of_database } else { Some(named) }.cloned();
        }
    }
}

impl WrittenTable {
    /// `options` follow the body. `None` when it isn't understood.
    pub fn parse(body: Tokens<'_>, options: Tokens<'_>, session: &Session) -> Option<Self> {
        let mut table = Self {
            options: Options::read(options),
            is_versioned: [body, options].iter().any(|part| part.contains("WITH SYSTEM VERSIONING")),
            may_have_hashes: session.is_mariadb && body.contains("UNIQUE"),
            ..Self::default()
        };
        for item in body.split_at_commas() {
            table.foreign_keys.extend(ForeignKey::parse(item));
            if CONSTRAINTS.iter().any(|word| item.starts_with(word)) {
                table.key.extend(key_names(item)?);
                table.unique_keys.extend(unique_key(item));
                continue;
            }
            let column = WrittenColumn::parse(item, session)?;
            table.key.extend(column.is_key.then(|| column.definition.name.clone()));
            table.unique_keys.extend(column.unique_key());
            table.columns.push(column);
        }
        Some(table).filter(|table| !table.columns.is_empty())
    }

    /// In lower case.
    pub fn column_names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.definition.name.to_lowercase()).collect()
    }

    /// `default` is the database's collation.
    pub fn define(
        &self,
        name: TableName,
        default: Option<&String>,
        decode: Decode<'_>,
    ) -> Option<TableDefinition> {
        let mut table = TableDefinition::new(name);
        (table.collation, table.may_have_hashes) = (default.cloned(), self.may_have_hashes);
        self.options.apply_to(&mut table, default);
        for column in &self.columns {
            table.push_column(column.define(0, table.collation.as_ref(), decode)?);
        }
        self.is_versioned.then(versioning_column).into_iter().for_each(|column| table.push_column(column));
        table.set_primary_key(self.key.iter().map(|name| table.find_column(name)).collect::<Option<_>>()?);
        table.unique_keys.clone_from(&self.unique_keys);
        table.choose_key(&[]);
        Some(table)
    }
}

/// The columns of a PRIMARY KEY constraint; none for another kind.
pub fn key_names(mut constraint: Tokens<'_>) -> Option<Vec<String>> {
    if !constraint.skip_past("PRIMARY KEY") {
        return Some(Vec::new());
    }
    while constraint.name().is_some() {}
    constraint.group()?.split_at_commas().iter_mut().map(|part| part.name().map(str::to_owned)).collect()
}

/// `None` for another kind of constraint, and for one that may not be made.
pub fn unique_key(mut constraint: Tokens<'_>) -> Option<UniqueKey> {
    let has_symbol = constraint.accept("CONSTRAINT") && !constraint.starts_with("UNIQUE");
    let symbol = has_symbol.then(|| constraint.name()).flatten();
    constraint.accept_any(&["UNIQUE KEY", "UNIQUE INDEX", "UNIQUE"]).then_some(())?;
    let has_name = !constraint.starts_with("USING") && !constraint.starts_with("IF NOT EXISTS");
    let name = has_name.then(|| constraint.name()).flatten();
    constraint.accept("USING BTREE");
    unique_key_of(name.or(symbol), constraint)
}

/// Takes what follows the name, from the list of parts on. `None` unless each part is a whole column, in a B-tree.
pub fn unique_key_of(name: Option<&str>, mut rest: Tokens<'_>) -> Option<UniqueKey> {
    let column = |mut part: Tokens<'_>| {
        let name = part.name()?.to_owned();
        part.accept_any(&["ASC", "DESC"]);
        part.is_empty().then_some(name)
    };
    let columns: Vec<_> = rest.group()?.split_at_commas().into_iter().map(column).collect::<Option<_>>()?;
    (!columns.is_empty() && !rest.contains("USING HASH")).then(|| UniqueKey::new(name, columns))
}
