//! Which columns a condition shows not to be NULL, so that a guarded use draws no remark.

use crate::syntax::Expr;

/// Adds the columns that aren't NULL wherever this argument of a call is evaluated. Gives how many of
/// `guarded` also hold for the arguments after it.
pub(super) fn add_before_argument(
    name: &str,
    exprs: &[Expr],
    index: usize,
    guarded: &mut Vec<String>,
) -> usize {
    match name {
        "AND" | "OR" if index > 0 => add_implied(&exprs[index - 1], name == "AND", guarded),
        // A CASE with a subject has an even number of parts, and values where the conditions would be.
        "IF" | "CASE" if index > 0 && !exprs.len().is_multiple_of(2) => {
            if index.is_multiple_of(2) {
                add_implied(&exprs[index - 2], false, guarded);
            } else {
                let for_the_rest = guarded.len();
                add_implied(&exprs[index - 1], true, guarded);
                return for_the_rest;
            }
        }
        _ => {}
    }
    guarded.len()
}

/// A condition that ended as NULL counts as FALSE for IF and as TRUE for AND, so only tests that are
/// never NULL are trusted.
fn add_implied(condition: &Expr, outcome: bool, guarded: &mut Vec<String>) {
    match (condition.as_call(), outcome) {
        (Some(("NOT", [inner])), _) if is_never_null(inner) => add_implied(inner, !outcome, guarded),
        (Some(("AND", operands)), true) | (Some(("OR", operands)), false) => {
            operands.iter().for_each(|operand| add_implied(operand, outcome, guarded));
        }
        (Some(("IS NULL" | "<>", operands)), false)
        | (Some(("=" | "<" | "<=" | ">" | ">=", operands)), true) => {
            guarded.extend(operands.iter().filter_map(Expr::as_column).map(str::to_owned));
        }
        _ => {}
    }
}

fn is_never_null(condition: &Expr) -> bool {
    matches!(condition.as_call(), Some(("IS NULL" | "=" | "<>" | "<" | "<=" | ">" | ">=", _)))
}
