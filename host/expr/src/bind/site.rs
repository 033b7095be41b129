//! One call being typed: its arguments, and the tools with which a function checks and uses them.

use std::mem;

use inlet_core::{DataType, Zone};

use super::types::{Family, family, is_integer};
use super::{Binder, bare_null};
use crate::Remark;
use crate::eval::{Compute, Node, Nulls, Values};
use crate::functions::{converted, is_not_zero};
use crate::remark::Checked;
use crate::syntax::Expr;

#[derive(Clone, Copy)]
pub(crate) enum Want {
    Boolean,
    Integer,
    Number,
    /// Numbers, dates and the like are cast to it.
    Text,
    Binary,
    Timestamp,
    DateOrTimestamp,
    AnyTime,
}

pub(crate) struct Site<'a, 'b> {
    pub binder: &'a mut Binder<'b>,
    pub name: &'static str,
    pub offset: usize,
    pub exprs: &'a [Expr],
    pub arguments: Vec<Node>,
}

impl Site<'_, '_> {
    pub fn type_of(&self, index: usize) -> DataType {
        self.arguments[index].data_type
    }

    pub fn family_of(&self, index: usize) -> Family {
        family(self.type_of(index))
    }

    /// A remark at an argument, or at the call for one that was left out.
    pub fn remark(&self, index: usize, message: impl Into<String>) -> Remark {
        self.binder.remark(self.exprs.get(index).map_or(self.offset, |expr| expr.offset), message)
    }

    pub fn note_difference(&mut self, message: impl Into<String>, fix: impl Into<String>) {
        let difference = self.binder.remark(self.offset, message).with_fix(fix);
        self.binder.differences.push(difference);
    }

    /// For a call whose result in Flink CDC contradicts it. `former` is a way to write what that gave.
    pub fn note_correction(&mut self, meaning: &str, former: &str) {
        self.binder.formula.former_meanings.push(format!("{meaning}, which is written {former}"));
        self.note_difference(
            format!("this means what it says; in Flink CDC, {meaning}"),
            format!("for that result, write {former}"),
        );
    }

    /// For a call that stops where its result leaves the range of its integer type.
    pub fn note_overflow(&mut self) {
        self.binder.formula.may_overflow |=
            self.arguments.iter().any(|argument| argument.constant().is_none());
    }

    /// The pipeline's zone, for a TIMESTAMP_LTZ that Flink CDC reads in UTC.
    pub fn zone_of_instant(&mut self) -> Zone {
        let zone = self.zone();
        if !zone.agrees_with("UTC") {
            let meaning =
                format!("`{}` read a TIMESTAMP_LTZ in UTC, and not in `local-time-zone`", self.name);
            self.note_correction(&meaning, "CAST(DATE_FORMAT_TZ(t, 'yyyy-MM-dd''T''HH:mm:ss.SSSSSS', 'UTC') AS TIMESTAMP(6)) for the time t");
        }
        zone
    }

    /// Makes a TIMESTAMP_LTZ the TIMESTAMP that the pipeline's clocks show.
    pub fn localize(&mut self, index: usize) {
        let DataType::TimestampLtz(precision) = self.type_of(index) else { return };
        let zone = self.zone_of_instant();
        self.replace(index, |node| {
            Node::apply(DataType::Timestamp(precision), node.nulls, vec![node], true, move |call| {
                let instant = call.arguments[0].micros();
                call.longs(|row| Ok(Some(zone.to_local(instant(row)))))
            })
        });
    }

    pub fn wrong_type(&self, index: usize, wanted: &str) -> Box<Remark> {
        let message = format!("`{}` needs {wanted} here, but this is {}", self.name, self.type_of(index));
        Box::new(self.remark(index, message).with_fix("convert it, with CAST, TO_DATE or TO_TIMESTAMP"))
    }

    /// Checks each argument that is there. The last want stands for all further ones.
    pub fn expect(&mut self, wants: &[Want]) -> Checked<()> {
        (0..self.arguments.len())
            .try_for_each(|index| self.expect_at(index, wants[index.min(wants.len() - 1)]))
    }

    pub fn expect_at(&mut self, index: usize, want: Want) -> Checked<()> {
        use Family::*;
        let (wanted, families, usual): (_, &[_], _) = match want {
            Want::Boolean => ("a BOOLEAN", &[Boolean], DataType::Boolean),
            Want::Integer => ("an integer", &[Number], DataType::Int),
            Want::Number => ("a number", &[Number], DataType::Int),
            Want::Text => {
                ("a string", &[Text, Number, Boolean, Date, Time, Timestamp, Instant], DataType::STRING)
            }
            Want::Binary => ("a binary value", &[Binary], DataType::VarBinary(1)),
            Want::Timestamp => ("a timestamp", &[Timestamp, Instant], DataType::Timestamp(3)),
            Want::DateOrTimestamp => {
                ("a date or a timestamp", &[Date, Timestamp, Instant], DataType::Timestamp(3))
            }
            Want::AnyTime => ("a date or a time", &[Date, Time, Timestamp, Instant], DataType::Timestamp(3)),
        };
        match (want, self.type_of(index)) {
            // A TINYINT(1) is either, by the values that it has held.
            (Want::Boolean, from) if is_integer(from) => self.replace(index, is_not_zero),
            (Want::Integer | Want::Number, DataType::Boolean) => self.convert(index, DataType::TinyInt),
            _ => {}
        }
        let is_null = self.arguments[index].is_bare_null();
        let suits = families.contains(&self.family_of(index))
            && (!matches!(want, Want::Integer) || is_integer(self.type_of(index)));
        if !suits && !is_null {
            return Err(self.wrong_type(index, wanted));
        }
        if is_null || matches!(want, Want::Text) {
            self.convert(index, usual);
        }
        Ok(())
    }

    pub fn convert(&mut self, index: usize, target: DataType) {
        if family(target) == Family::Text {
            self.localize(index);
        }
        self.replace(index, |node| converted(node, target));
    }

    pub fn replace(&mut self, index: usize, change: impl FnOnce(Node) -> Node) {
        self.arguments[index] = change(mem::replace(&mut self.arguments[index], bare_null()));
    }

    /// The types of these arguments, bare NULLs aside.
    pub fn known_types(&self, indexes: &[usize]) -> Vec<(usize, DataType)> {
        let known = indexes.iter().filter(|&&index| !self.arguments[index].is_bare_null());
        known.map(|&index| (index, self.type_of(index))).collect()
    }

    /// Converts these arguments to their common type, and gives it.
    pub fn unify(&mut self, indexes: &[usize]) -> Checked<DataType> {
        let known = self.known_types(indexes);
        let mut common = known.first().map_or(DataType::STRING, |first| first.1);
        for (index, data_type) in known {
            common = self
                .binder
                .common_type(common, data_type)
                .ok_or_else(|| self.wrong_type(index, &common.to_string()))?;
        }
        indexes.iter().for_each(|&index| self.convert(index, common));
        Ok(common)
    }

    /// Supplies the argument at `index` if the call stops short of it.
    pub fn default_text(&mut self, index: usize, text: &str) {
        if self.arguments.len() == index {
            self.arguments.push(Node::of_constant(DataType::STRING, Values::text(text)));
        }
    }

    /// The value of an argument that is the same for every row, and not NULL.
    pub fn constant(&self, index: usize) -> Option<&Values> {
        self.arguments.get(index)?.constant().filter(|value| value.array.is_valid(0))
    }

    /// The pipeline's zone, on which the result now depends.
    pub fn zone(&mut self) -> Zone {
        self.binder.formula.uses_zone = true;
        self.binder.settings.zone.clone()
    }

    /// Notes that Flink CDC fails when an argument from `first` on is NULL, if one can be.
    pub fn upstream_fails_on_null(&mut self, first: usize) {
        let mut is_reached = false;
        for argument in self.arguments.iter_mut().skip(first) {
            is_reached |= argument.nulls == Nulls::Anywhere;
            argument.nulls = argument.nulls.min(Nulls::OnlyInInlet);
        }
        if is_reached {
            self.note_difference(
                format!("`{}` gives NULL when it meets NULL; Flink CDC fails there", self.name),
                "for another value than NULL, use IFNULL",
            );
        }
    }

    pub fn any_nulls(&self) -> Nulls {
        self.arguments.iter().map(|argument| argument.nulls).max().unwrap_or(Nulls::Never)
    }

    /// A call that is NULL exactly when an argument is.
    pub fn strict(self, data_type: DataType, kernel: impl Compute) -> Checked<Node> {
        let nulls = self.any_nulls();
        Ok(Node::apply(data_type, nulls, self.arguments, true, kernel))
    }

    /// A call that is NULL when an argument is, and at other times too.
    pub fn partial(self, data_type: DataType, kernel: impl Compute) -> Checked<Node> {
        Ok(Node::apply(data_type, Nulls::Anywhere, self.arguments, true, kernel))
    }

    /// A call whose kernel has its own rules for NULL.
    pub fn null_aware(self, data_type: DataType, nulls: Nulls, kernel: impl Compute) -> Checked<Node> {
        Ok(Node::apply(data_type, nulls, self.arguments, false, kernel))
    }
}
