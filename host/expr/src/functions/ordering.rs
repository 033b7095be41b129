//! How two values compare: numbers by value, strings by UTF-16 unit, and NULL with nothing.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{AsArray, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;

use crate::decimal::power_of_ten;
use crate::eval::{Outcome, Values};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Relation {
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Relation {
    #[inline]
    fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

/// Both sides are numbers, or are of one Arrow type.
pub(crate) fn rows_where(
    relation: Relation,
    left: &Values,
    right: &Values,
    rows: usize,
) -> Outcome<BooleanBuffer> {
    let (left_type, right_type) = (left.array.data_type(), right.array.data_type());
    let is_plain = left_type == right_type && !left_type.is_floating() && !left_type.is_nested();
    let holding = if is_plain && (relation == Relation::Equal || !is_out_of_byte_order(left, right)) {
        let compare = match relation {
            Relation::Equal => cmp::eq,
            Relation::Less => cmp::lt,
            Relation::LessOrEqual => cmp::lt_eq,
            Relation::Greater => cmp::gt,
            Relation::GreaterOrEqual => cmp::gt_eq,
        };
        let verdicts =
            Values { array: Arc::new(compare(left, right)?), is_scalar: left.is_scalar && right.is_scalar };
        return Ok(verdicts.rows_that_are(true, rows));
    } else if left_type.is_integer() && right_type.is_integer() {
        let (left, right) = (left.integers(), right.integers());
        BooleanBuffer::collect_bool(rows, |row| relation.holds(left(row).cmp(&right(row))))
    } else {
        let compare = comparator(left, right)?;
        BooleanBuffer::collect_bool(rows, |row| relation.holds(compare(row, row)))
    };
    Ok(&(&holding & &left.present(rows)) & &right.present(rows))
}

type Comparator<'a> = Box<dyn Fn(usize, usize) -> Ordering + 'a>;

/// Compares a row of the left with a row of the right. Its answer for a NULL means nothing.
pub(super) fn comparator<'a>(left: &'a Values, right: &'a Values) -> Outcome<Comparator<'a>> {
    let (left_type, right_type) = (left.array.data_type(), right.array.data_type());
    Ok(if left_type.is_floating() || right_type.is_floating() {
        let (left, right) = (left.doubles(), right.doubles());
        Box::new(move |ours, theirs| {
            let (left, right) = (left(ours), right(theirs));
            // As in Java, NaN equals itself and is above all else.
            left.partial_cmp(&right).unwrap_or_else(|| left.is_nan().cmp(&right.is_nan()))
        })
    } else if left_type.is_numeric() {
        let factor = |from: &Values, to: &Values| power_of_ten(to.scale() - from.scale()).unwrap_or(1);
        let (left_factor, right_factor) = (factor(left, right), factor(right, left));
        let (left, right) = (left.decimals(), right.decimals());
        // Only one side is scaled up, so one that saturates is rightly beyond the other.
        Box::new(move |ours, theirs| {
            left(ours)
                .unscaled
                .saturating_mul(left_factor)
                .cmp(&right(theirs).unscaled.saturating_mul(right_factor))
        })
    } else if is_out_of_byte_order(left, right) {
        let (left, right) = (left.texts(), right.texts());
        Box::new(move |ours, theirs| left(ours).encode_utf16().cmp(right(theirs).encode_utf16()))
    } else {
        let compare = make_comparator(&left.array, &right.array, Default::default())?;
        Box::new(move |ours, theirs| compare(left.index(ours), right.index(theirs)))
    })
}

/// UTF-8 and UTF-16 disagree only between characters from U+E000 on.
fn is_out_of_byte_order(left: &Values, right: &Values) -> bool {
    let mut sides = [left, right];
    sides.sort_by_key(|side| side.array.len());
    sides.iter().all(|side| {
        side.array
            .as_string_opt::<i32>()
            .is_some_and(|texts| texts.value_data().iter().any(|&byte| byte >= 0xEE))
    })
}
