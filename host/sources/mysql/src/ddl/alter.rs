//! ALTER TABLE, clause by clause.

use inlet_core::TableName;

use super::Session;
use super::column::WrittenColumn;
use super::create::{CONSTRAINTS, Options, key_names};
use super::lexer::{Token, Tokens};
use crate::ddl::ForeignKey;
use crate::ddl::create::unique_key;
use crate::schema::UniqueKey;

/// The starts of clauses that change neither columns, keys nor rows.
const HARMLESS: &[&str] = &[
    "ADD PARTITION",
    "DROP FOREIGN",
    "DROP CHECK",
    "DROP PERIOD",
    "UPGRADE PARTITIONING",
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
    "STORAGE",
    "INSERT_METHOD",
    "UNION",
    "PASSWORD",
    "CONNECTION",
    "DATA DIRECTORY",
    "INDEX DIRECTORY",
    "TABLE_CHECKSUM",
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

/// Each removes or replaces rows, and the rest of the statement is its own.
const ROW_CHANGES: &[(&str, &str)] = &[
    ("DROP PARTITION", "a partition was dropped"),
    ("TRUNCATE PARTITION", "a partition was truncated"),
    ("EXCHANGE PARTITION", "a partition was exchanged"),
    ("CONVERT PARTITION", "a partition became a table"),
    ("CONVERT TABLE", "a table became its partition"),
    ("DISCARD", "its tablespace was discarded"),
    ("IMPORT", "a tablespace was imported"),
];

#[derive(Debug, PartialEq)]
pub struct Alter {
    pub name: TableName,
    /// `None` when one isn't understood.
    pub clauses: Option<Vec<Clause>>,
    pub new_name: Option<TableName>,
    /// The table that a partition's rows go to or come from.
    pub partner: Option<TableName>,
    /// How it changes rows without logging them.
    pub row_change: Option<&'static str>,
    /// Those that it adds.
    pub foreign_keys: Vec<ForeignKey>,
}

#[derive(Debug, PartialEq)]
pub enum Clause {
    Add(WrittenColumn),
    /// CHANGE and MODIFY, with the column's old name.
    Replace(String, WrittenColumn),
    Rename(String, String),
    Drop(String),
    /// MariaDB's IF EXISTS and IF NOT EXISTS: it's left out where it doesn't fit.
    IfItFits(Box<Clause>),
    AddKey(Vec<String>),
    DropKey,
    AddUnique(UniqueKey),
    DropIndex(String),
    RenameIndex(String, String),
    /// On MariaDB, a UNIQUE key of any kind.
    MayHash,
    SetDefault(String),
    SetInvisible(String, bool),
    Options(Options),
    /// Of every text column.
    Convert(Options),
}

impl Clause {
    pub fn dropping_index(name: &str) -> Self {
        if name.eq_ignore_ascii_case("PRIMARY") { Self::DropKey } else { Self::DropIndex(name.to_owned()) }
    }
}

impl Alter {
    pub fn of(name: TableName, clauses: Vec<Clause>) -> Self {
        Self {
            name,
            clauses: Some(clauses),
            new_name: None,
            partner: None,
            row_change: None,
            foreign_keys: Vec::new(),
        }
    }
}

/// Takes what follows ALTER.
pub fn parse(mut tokens: Tokens<'_>, session: &Session) -> Option<Alter> {
    let database = session.database.as_str();
    tokens.accept("ONLINE");
    let row_change = tokens.accept("IGNORE").then_some("ALTER IGNORE may have removed rows");
    tokens.accept_any(&["TABLE IF EXISTS", "TABLE"]).then_some(())?;
    let name = tokens.table_name(database)?;
    if !tokens.accept("NOWAIT") && tokens.accept("WAIT") {
        tokens.skip();
    }
    let clauses =
        Some(Vec::from_iter((session.is_mariadb && tokens.contains("UNIQUE")).then_some(Clause::MayHash)));
    let mut alter =
        Alter { name, clauses, new_name: None, partner: None, row_change, foreign_keys: Vec::new() };
    let mut rest = tokens.before("PARTITION BY").before("REMOVE PARTITIONING");
    for mut clause in rest.split_at_commas() {
        let mut items = clause;
        items.accept_any(&["ADD COLUMN", "ADD"]);
        alter.foreign_keys.extend(
            items.group().unwrap_or(items).split_at_commas().into_iter().filter_map(ForeignKey::parse),
        );
        if moves_rows_away(clause) {
            alter.row_change = Some("its rows are now those of other tables, or of none");
        }
        let renames_a_part =
            ["RENAME COLUMN", "RENAME INDEX", "RENAME KEY"].iter().any(|it| clause.starts_with(it));
        if clause.accept_any(LISTS) {
            break;
        } else if clause.accept("REORGANIZE PARTITION") {
            alter.row_change = rest.contains("VALUES IN").then_some("a value may have lost its partition");
            break;
        } else if let Some((_, how)) = ROW_CHANGES.iter().find(|(start, _)| clause.starts_with(start)) {
            alter.row_change = Some(how);
            alter.partner = rest.skip_past("TABLE").then(|| rest.table_name(database)).flatten();
            break;
        } else if !renames_a_part && clause.accept_any(&["RENAME TO", "RENAME AS", "RENAME"]) {
            clause.accept_symbol('=');
            alter.new_name = clause.table_name(database);
        } else {
            alter.clauses = alter.clauses.take().zip(parse_clause(clause, session)).map(|(mut all, more)| {
                all.extend(more);
                all
            });
        }
    }
    Some(alter)
}

/// Whether it gives the table an engine that doesn't keep the rows itself.
fn moves_rows_away(mut clause: Tokens<'_>) -> bool {
    let is_union = clause.starts_with("UNION") || clause.starts_with("CONNECTION");
    let names_engine = clause.skip_past("ENGINE");
    clause.accept_symbol('=');
    let is_hollow = |engine: &str| {
        ["BLACKHOLE", "MERGE", "MRG_MYISAM", "FEDERATED"].iter().any(|it| it.eq_ignore_ascii_case(engine))
    };
    is_union || names_engine && clause.name().is_some_and(is_hollow)
}

fn parse_clause(mut tokens: Tokens<'_>, session: &Session) -> Option<Vec<Clause>> {
    let whole = tokens;
    let name = |tokens: &mut Tokens<'_>| tokens.name().map(str::to_owned);
    let verb = |tokens: &mut Tokens<'_>, word: &str| {
        tokens
            .accept(word)
            .then(|| (tokens.accept("COLUMN"), tokens.accept_any(&["IF EXISTS", "IF NOT EXISTS"])))
            .is_some()
    };
    let mut clauses = Vec::new();
    if whole.contains("SYSTEM VERSIONING") {
        return None;
    } else if whole.contains("SET DEFAULT") && !whole.contains("DEFAULT NULL") && verb(&mut tokens, "ALTER") {
        clauses.push(Clause::SetDefault(name(&mut tokens)?));
    } else if (whole.contains("SET VISIBLE") || whole.contains("SET INVISIBLE")) && verb(&mut tokens, "ALTER")
    {
        clauses.push(Clause::SetInvisible(name(&mut tokens)?, whole.contains("SET INVISIBLE")));
    } else if tokens.is_empty() || tokens.accept_any(HARMLESS) {
        return Some(clauses);
    } else if tokens.accept_any(TABLE_OPTIONS) || whole.0.get(1) == Some(&Token::Symbol('=')) {
        clauses.extend(
            Some(Options::read(whole)).filter(|read| *read != Options::default()).map(Clause::Options),
        );
    } else if verb(&mut tokens, "ADD") {
        for item in tokens.group().unwrap_or(tokens).split_at_commas() {
            clauses.extend(unique_key(item).map(Clause::AddUnique));
            match CONSTRAINTS.iter().any(|word| item.starts_with(word)) {
                true => clauses
                    .extend(Some(key_names(item)?).filter(|names| !names.is_empty()).map(Clause::AddKey)),
                false => clauses.push(Clause::Add(WrittenColumn::parse(item, session)?)),
            }
        }
    } else if verb(&mut tokens, "MODIFY") {
        let column = WrittenColumn::parse(tokens, session)?;
        clauses.push(Clause::Replace(column.definition.name.clone(), column));
    } else if verb(&mut tokens, "CHANGE") {
        clauses.push(Clause::Replace(name(&mut tokens)?, WrittenColumn::parse(tokens, session)?));
    } else if tokens.accept_any(&["RENAME INDEX", "RENAME KEY"]) {
        clauses
            .push(Clause::RenameIndex(name(&mut tokens)?, tokens.accept("TO").then(|| name(&mut tokens))??));
    } else if verb(&mut tokens, "RENAME") {
        clauses.push(Clause::Rename(name(&mut tokens)?, tokens.accept("TO").then(|| name(&mut tokens))??));
    } else if tokens.accept_any(&["DROP INDEX", "DROP KEY", "DROP CONSTRAINT"]) {
        tokens.accept("IF EXISTS");
        clauses.push(Clause::dropping_index(tokens.name()?));
    } else if tokens.accept("DROP PRIMARY KEY") {
        clauses.push(Clause::DropKey);
    } else if verb(&mut tokens, "DROP") {
        clauses.push(Clause::Drop(name(&mut tokens)?));
    } else if tokens.accept("CONVERT TO") {
        clauses.push(Clause::Convert(Options::read(tokens)));
    } else {
        return None;
    }
    let is_optional = whole.contains("IF EXISTS") || whole.contains("IF NOT EXISTS");
    Some(
        clauses
            .into_iter()
            .map(|clause| if is_optional { Clause::IfItFits(clause.into()) } else { clause })
            .collect(),
    )
}
