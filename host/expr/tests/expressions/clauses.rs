//! What projections and filters make of names, and what they say about mistakes and differences.

use inlet_expr::{Clause, Filter, Formula, Origin, Program, Projection, Remark, Settings};

use crate::rows::{compile, sample, settings};

fn program(projection: &str, filter: Option<&str>) -> Program {
    compile(projection, filter, &sample(), &Settings { has_op_ts: true, ..settings("UTC") }).unwrap()
}

fn passing(projection: &str, filter: &str) -> Vec<usize> {
    program(projection, Some(filter)).run(&sample()).unwrap().1.unwrap().set_indices().collect()
}

fn formula(expression: &str) -> Formula {
    match &program(&format!("{expression} AS it"), None).origins()[0] {
        Origin::Computed(formula) => formula.clone(),
        other => panic!("{other:?}"),
    }
}

/// The first few characters at each remark's place.
fn places(text: &str, remarks: &[Remark]) -> Vec<String> {
    remarks.iter().map(|remark| text[remark.offset..].chars().take(4).collect()).collect()
}

#[test]
fn a_repeated_name_replaces_the_earlier_column_in_place() {
    let program =
        program(r"\*, n + 1 AS ok, id AS `key`, IFNULL(n, 0) filled, op_ts, __namespace_name__", None);
    let summary = |index: usize| {
        let column = &program.columns()[index];
        (column.name.as_str(), column.id, column.nullable)
    };
    let (made, width) = (1 << 31, sample().columns.len());
    assert_eq!([0, 1].map(summary), [("id", 0, false), ("ok", made + 1, true)]);
    let added = [("key", made + 2, false), ("filled", made + 3, false), ("op_ts", made + 4, false)];
    assert_eq!([width, width + 1, width + 2].map(summary), added);
    assert!(program.columns()[width + 3].nullable);
    assert_eq!(program.origins()[width], Origin::Source(0));
}

#[test]
fn a_filter_sees_computed_columns_before_source_columns() {
    assert_eq!(passing("id * 2 AS n", "n = 6"), [2]);
    assert_eq!(passing("id", "ok"), [0]);
    assert_eq!(passing("*", "op_ts > 0"), [1, 2]);
    assert_eq!(passing("*", "s <> 1"), [0, 1, 2]);
    assert_eq!(passing("*", " "), [0, 1, 2]);
    assert!(passing("*", "NULL").is_empty());
}

#[test]
fn a_formula_ignores_spelling_and_knows_what_it_depends_on() {
    assert_eq!(formula("ceiling( `n`+1 )is not null"), formula("CEIL((n + 1)) IS NOT NULL"));
    assert_ne!(formula("(n + 1) * 2").text, formula("n + 1 * 2").text);
    assert!(formula("HOUR(at)").uses_zone && !formula("DATE_FORMAT(ts, 'yyyyMMdd')").uses_zone);
    assert!(formula("__data_event_type__").is_volatile && formula("__table_name__").uses_table_name);
    let program = program("HOUR(at) AS n, id AS k", Some("n > k"));
    assert_eq!(
        program.filter().map(|it| (it.text.clone(), it.uses_zone)),
        Some((format!("(HOUR(#{})) > #0", sample().table.column("at").unwrap().id), true))
    );
}

#[test]
fn every_mistake_is_found_in_one_go_at_its_byte() {
    let text = "'é' AS a,\n UPER(s) AS b, (1 + , 2) AS c, ABS(1, 2) AS d, TO_DATE(s, 'yyyy-ll') AS e, n + 1, PARSE_JSON(s) AS f";
    let mistakes = Projection::parse(text).unwrap_err();
    assert_eq!(places(text, &mistakes), ["UPER", ", 2)", "ABS(", "'yyy", "n + ", "PARS"]);
    assert_eq!(mistakes[0].fix.as_deref(), Some("did you mean UPPER?"));
    let text = "s = 'é' AND s = 'open";
    assert_eq!(places(text, &Filter::parse(text).unwrap_err()), ["'ope"]);
}

#[test]
fn unknown_columns_are_found_in_both_clauses() {
    let mistakes =
        compile("ID AS a, prise + 1 AS b", Some("b > op_ts"), &sample(), &settings("UTC")).err().unwrap();
    let fixes: Vec<_> =
        mistakes.iter().map(|mistake| (mistake.clause, mistake.fix.as_deref().unwrap())).collect();
    let expected = [
        (Clause::Projection, "did you mean `id`?"),
        (Clause::Projection, "did you mean `price`?"),
        (Clause::Filter, "add `metadata.list: op_ts` under `source`"),
    ];
    assert_eq!(fixes, expected);
}

#[test]
fn a_difference_is_pointed_at_only_where_it_is_met() {
    let text = "s LIKE 'a%' OR s LIKE 'a.*' OR s LIKE 'b%' ESCAPE '$'";
    assert_eq!(places(text, &Filter::parse(text).unwrap().differences()), ["'a%'"]);
    let met = |filter: &str| places(filter, program("*", Some(filter)).differences());
    assert_eq!(met("(n + 1) * 2 > id + 1"), ["+ 1)"]);
    assert_eq!(met("big = 1 AND n = 1 AND x = 1.5"), ["= 1 "]);
    assert!(met("s <> 'DELETED' AND IFNULL(n, 0) + 1 > 0").is_empty());
    assert!(met("s IS NOT NULL AND UPPER(s) = 'A' OR IF(n IS NULL, 0, n + 1) > 0").is_empty());
    assert_eq!(program("ABS(wide) AS a, ABS(price) AS b", None).differences().len(), 1);
}
