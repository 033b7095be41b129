//! Finds the shards of one table: names that differ only in their numbers, with columns that can merge.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use inlet_core::{DataType, Table, TableName};

use super::names::{CaseClashes, Cut, is_plain, skeleton};

/// A shape is compared with so many families of its name, the commonest first, to keep the time linear.
const MAX_COMPARISONS: usize = 32;

/// A family, or one table that needs a route. Where two rules match a table, the first is its own.
pub struct Rule<'a> {
    /// The first has the commonest columns.
    pub members: Vec<&'a Table>,
    pub pattern: String,
    pub reach: Match,
    pub sink: TableName,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Match {
    /// Shards that are made later match too.
    AnyNumber,
    /// They're named one by one, because a pattern would take too many others.
    Listed,
    /// A table that a later rule's pattern would take for a shard.
    Exception,
    /// A table whose name Paimon refuses.
    Renamed,
}

struct Member<'a> {
    table: &'a Table,
    /// Of the database and the table.
    cuts: [Cut<'a>; 2],
}

pub fn rules<'a>(tables: &'a [Arc<Table>], case_clashes: &CaseClashes) -> Vec<Rule<'a>> {
    let mut namesakes: BTreeMap<_, Vec<&Table>> = BTreeMap::new();
    tables.iter().for_each(|table| namesakes.entry(skeleton(&table.name)).or_default().push(table));
    let mut rules: Vec<_> = namesakes.into_values().flat_map(|group| rules_of(group, case_clashes)).collect();

    let routed: HashSet<_> = rules.iter().flat_map(|rule| &rule.members).map(|table| &table.name).collect();
    let unrouted = tables.iter().map(|table| &table.name).filter(|name| !routed.contains(name));
    let mut taken: HashSet<_> = unrouted.map(|name| name.to_string().to_lowercase()).collect();
    let mut by_claim: Vec<_> = rules.iter_mut().collect();
    // A table keeps its own name, and then the largest family gets the plain one.
    by_claim.sort_by_key(|rule| (rule.reach != Match::Exception, Reverse(rule.members.len())));
    for Rule { sink, .. } in by_claim {
        let (wanted, mut number) = (sink.table.clone(), 1);
        while !taken.insert(sink.to_string().to_lowercase()) {
            sink.table =
                format!("{wanted}_all{}", if number > 1 { number.to_string() } else { String::new() });
            number += 1;
        }
    }
    rules
}

/// For tables with one skeleton.
fn rules_of<'a>(group: Vec<&'a Table>, case_clashes: &CaseClashes) -> Vec<Rule<'a>> {
    let member = |table: &'a Table| Member {
        table,
        cuts: [Cut::new(&table.name.database), Cut::new(&table.name.table)],
    };
    let families: Vec<Vec<_>> =
        by_columns(group).into_iter().map(|family| family.into_iter().map(member).collect()).collect();
    let (mut rules, mut covered) = (Vec::new(), HashSet::new());
    for (index, family) in families.iter().enumerate() {
        let Member { table: Table { name, .. }, cuts } = &family[0];
        let free = [0, 1].map(|part| cuts[part].free_numbers(family.iter().map(|other| &other.cuts[part])));
        let covers =
            |other: &&Member<'_>| (0..2).all(|part| cuts[part].covers(&free[part], &other.cuts[part]));
        let reach = if family.len() > 1 {
            let smaller: Vec<_> = families[index + 1..].iter().flatten().filter(covers).collect();
            if smaller.len() > family.len() || families[..index].iter().flatten().any(|other| covers(&other))
            {
                Match::Listed
            } else {
                covered.extend(smaller.iter().map(|other| &other.table.name));
                Match::AnyNumber
            }
        } else if inlet_paimon::is_refused_name(name) {
            Match::Renamed
        } else if covered.contains(name) {
            Match::Exception
        } else {
            continue;
        };
        let pattern = match reach {
            Match::AnyNumber => {
                case_clashes.pattern(name, &cuts[0].pattern(&free[0]), &cuts[1].pattern(&free[1]))
            }
            _ => family.iter().map(|it| case_clashes.exactly(&it.table.name)).collect::<Vec<_>>().join(", "),
        };
        let [database, table] = [0, 1].map(|part| plain(&cuts[part].stem(&free[part])));
        let database = if database == "sys" { "sys_all".to_owned() } else { database };
        let members = family.iter().map(|member| member.table).collect();
        rules.push(Rule { members, pattern, reach, sink: TableName::new(database, table) });
    }
    rules.reverse();
    rules
}

fn plain(name: &str) -> String {
    match name {
        "" => "shards".to_owned(),
        _ => name.replace(|c| !is_plain(c), "_"),
    }
}

/// The largest family first.
fn by_columns(group: Vec<&Table>) -> Vec<Vec<&Table>> {
    let mut shapes: HashMap<_, Vec<&Table>> = HashMap::new();
    for table in group {
        let columns: Vec<_> = table.columns.iter().map(|column| (&column.name, column.data_type)).collect();
        shapes.entry((columns, &table.primary_key)).or_default().push(table);
    }
    let mut shapes: Vec<_> = shapes.into_values().collect();
    shapes.sort_by(|a, b| (b.len(), &a[0].name).cmp(&(a.len(), &b[0].name)));
    let (mut families, mut alone): (Vec<Vec<&Table>>, Vec<_>) = Default::default();
    for shape in shapes {
        if !key_of(shape[0]).iter().all(|name| can_be_listed(name)) {
            alone.extend(shape.into_iter().map(|table| vec![table]));
            continue;
        }
        match families.iter_mut().take(MAX_COMPARISONS).find(|family| can_merge(family[0], shape[0])) {
            Some(family) => family.extend(shape),
            None => families.push(shape),
        }
    }
    families.sort_by_key(|family| Reverse(family.len()));
    families.append(&mut alone);
    families
}

pub fn key_of(table: &Table) -> Vec<String> {
    table.column_names(&table.primary_key)
}

/// `primary-keys` has no quotes.
fn can_be_listed(column: &str) -> bool {
    column.trim() == column && !column.contains(',') && !column.contains("${")
}

/// Shards drift, as while a migration goes round them. Tables with other purposes differ by more.
fn can_merge(one: &Table, other: &Table) -> bool {
    let is_text = |data_type| matches!(data_type, DataType::Char(_) | DataType::VarChar(_));
    let mut shared = 0;
    for column in &one.columns {
        let Some(theirs) = other.column(&column.name) else { continue };
        let types = [column.data_type, theirs.data_type];
        if is_text(types[0].merged_with(types[1])) && !types.into_iter().all(is_text) {
            return false;
        }
        shared += 1;
    }
    let all = one.columns.len() + other.columns.len() - shared;
    let is_within = shared == one.columns.len().min(other.columns.len());
    key_of(one) == key_of(other) && (is_within && shared * 2 > all || shared * 5 >= all * 4)
}
