//! The mistakes that people make with patterns, seen on a list of table names.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use inlet_config::Report;
use inlet_core::{Error, TableName};

use crate::definition::{Route, TransformRule};
use crate::routing::{Rules, some_of};

/// For the captured tables.
pub fn check_names(rules: &Rules, names: &[TableName], report: &Report) {
    check_rules(rules, names, report);
    let sinks: BTreeSet<_> = names.iter().filter_map(|name| rules.sinks_of(name).ok()).flatten().collect();
    rules.sink.check_names(&|name| sinks.contains(name), report);
}

/// For names that were made up from the patterns.
pub fn check_examples(rules: &Rules, names: &[TableName], report: &Report) {
    check_rules(rules, names, report);
    let mut fed = BTreeSet::new();
    for name in names {
        let is_keyed_by_shard = rules.transform_of(name).is_some_and(TransformRule::may_key_by_shard);
        for sink in rules.sinks_of(name).unwrap_or_default() {
            if !fed.insert(sink.clone()) && !is_keyed_by_shard && !rules.allows_shared_keys(&sink) {
                report.warn(rules.equal_keys(name, &sink));
            }
        }
    }
}

fn check_rules(rules: &Rules, names: &[TableName], report: &Report) {
    for rule in &rules.transforms {
        check_transform(rules, rule, names, report);
    }
    check_masks(rules, names, report);
    let routed: Vec<_> = names.iter().map(|name| (name, rules.routes_of(name))).collect();
    let used: BTreeSet<_> = routed.iter().flat_map(|(_, routes)| routes).map(|route| route.index).collect();
    for route in rules.routes.iter().filter(|route| !used.contains(&route.index)) {
        report.warn(route.source_mention.blame(unused_route(route, names)));
    }

    // Names that differ only in their numbers are shards of one table.
    let family = |name: &TableName| {
        let mut letters: Vec<_> =
            name.to_string().chars().map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
        letters.dedup_by(|a, b| (*a, *b) == ('0', '0'));
        letters
    };
    let by_family: HashMap<_, _> =
        routed.iter().filter_map(|(name, routes)| Some((family(name), *routes.first()?))).collect();
    let mut missed: BTreeMap<usize, (&Route, Vec<&TableName>)> = BTreeMap::new();
    for (name, _) in routed.iter().filter(|(_, routes)| routes.is_empty()) {
        if let Some(route) =
            by_family.get(&family(name)).filter(|route| route.text.contains(['[', '\\', '(', '*', '+']))
        {
            missed.entry(route.index).or_insert((route, Vec::new())).1.push(name);
        }
    }
    for (route, names) in missed.into_values() {
        let problem = Error::definition(format!(
            "`{}` misses {}, which `tables` captures: each would get a sink table of its own",
            route.text,
            some_of(&names)
        ));
        report
            .warn(route.source_mention.blame(problem.with_fix("write `[0-9]+` for a number of any length")));
    }
}

fn check_masks(rules: &Rules, names: &[TableName], report: &Report) {
    let is_mask = |name: &String| rules.plugins.get(name).is_some_and(|slot| slot.is_mask());
    let mut upstream: BTreeMap<TableName, (Option<&TransformRule>, Vec<&TableName>)> = BTreeMap::new();
    for name in names {
        let masking = rules.transform_of(name).filter(|rule| rule.plugin_names().any(is_mask));
        for sink in rules.sinks_of(name).unwrap_or_default() {
            let (masked_by, unmasked) = upstream.entry(sink).or_default();
            *masked_by = masked_by.or(masking);
            unmasked.extend(masking.is_none().then_some(name));
        }
    }
    for (sink, (masked_by, unmasked)) in upstream {
        if let Some(rule) = masked_by.filter(|_| !unmasked.is_empty()) {
            let problem =
                format!("masked and unmasked shards merge into {sink}: nothing masks {}", some_of(&unmasked));
            let fix = "widen the pattern to every shard, or give their rule a mask too";
            report.warn(rule.source_table.mention.blame(Error::definition(problem).with_fix(fix)));
        }
    }
}

fn check_transform(rules: &Rules, rule: &TransformRule, names: &[TableName], report: &Report) {
    let selector = &rule.source_table.value;
    let matched = || names.iter().filter(|name| selector.matches(name));
    let winners = || matched().filter_map(|name| Some((name, rules.transform_of(name)?)));
    let is_used = winners().any(|(_, winner)| winner.index == rule.index);
    // A catch-all after special cases is usual; a second filter is the way of releases before 3.6.
    let hidden = winners().find(|(_, winner)| {
        winner.index != rule.index && (!is_used || (winner.has_filter() && rule.has_filter()))
    });
    let problem = match hidden {
        Some((name, winner)) => Error::definition(format!(
            "it has no effect on {name}, where `transform[{}]` hides it: only the first rule that matches a table \
             is used{}",
            winner.index,
            if winner.has_filter() { ", and a row that its filter rejects doesn't fall through" } else { "" }
        ))
        .with_fix("put the narrower rule first, or join the two, with OR and CASE"),
        None if is_used => return,
        None => Error::definition(format!("it has no effect: `{}` matches no captured table", selector.text()))
            .with_fix("check the pattern against `source.tables`"),
    };
    report.warn(rule.source_table.mention.blame(problem));
}

fn unused_route(route: &Route, names: &[TableName]) -> Error {
    match names.iter().find(|name| route.matches(name)) {
        Some(name) => {
            Error::definition(format!("it has no effect: under FIRST_MATCH, an earlier route takes {name}"))
                .with_fix("put the narrower route first")
        }
        None => Error::definition(format!("`{}` matches no captured table", route.text)).with_fix(
            "add its tables to `source.tables`, or remove the route. Unlike there, letter case counts here",
        ),
    }
}
