use crate::{Batch, Edit, Result, RowKind, Table, ToValue, Value, ValuesBuilder};

/// One change. Reading gives the row as it came in, whatever has been set since.
pub struct Row<'a> {
    batch: &'a Batch<'a>,
    index: usize,
    /// Whether the row is still to go out when the function returns.
    is_pending: bool,
    /// For each row that has gone out, its input row.
    emitted: Vec<usize>,
    /// Output rows whose kind was set, in order.
    new_kinds: Vec<(usize, RowKind)>,
    /// By output column. Each may lag behind `emitted`, and catches up when it's next set.
    builders: Vec<Option<ValuesBuilder>>,
}

impl<'a> Row<'a> {
    pub(crate) fn first(batch: &'a Batch<'a>) -> Self {
        Self {
            batch,
            index: 0,
            is_pending: true,
            emitted: Vec::with_capacity(batch.row_count()),
            new_kinds: Vec::new(),
            builders: batch.output().columns.iter().map(|_| None).collect(),
        }
    }

    /// The table as it comes in.
    pub fn table(&self) -> &'a Table {
        self.batch.table()
    }

    pub fn kind(&self) -> RowKind {
        self.batch.kinds()[self.index]
    }

    /// Milliseconds since 1970; `None` for a copied row.
    pub fn commit_time(&self) -> Option<i64> {
        Some(self.batch.commit_times()[self.index]).filter(|&millis| millis != 0)
    }

    #[inline(always)]
    pub fn get(&self, column: &str) -> Result<Value<'a>> {
        Ok(self.batch.column(column)?.get(self.index))
    }

    /// `None` for NULL. Fails when the value isn't text.
    #[inline(always)]
    pub fn text(&self, column: &str) -> Result<Option<&'a str>> {
        self.get(column)?.text().map_err(|_| self.is_not(column, "text"))
    }

    /// `None` for NULL. Fails when the value isn't an integer.
    #[inline(always)]
    pub fn int(&self, column: &str) -> Result<Option<i64>> {
        self.get(column)?.int().map_err(|_| self.is_not(column, "an integer"))
    }

    #[cold]
    fn is_not(&self, column: &str, wanted: &str) -> Box<dyn std::error::Error> {
        format!("the column `{column}` of {} isn't {wanted}", self.table().full_name()).into()
    }

    /// A value in an update's other image; `None` for an insert or a delete.
    pub fn other(&self, column: &str) -> Result<Option<Value<'a>>> {
        let partner = match self.kind() {
            RowKind::UpdateBefore => self.index + 1,
            RowKind::UpdateAfter => self.index - 1,
            RowKind::Insert | RowKind::Delete => return Ok(None),
        };
        Ok(Some(self.batch.column(column)?.get(partner)))
    }

    /// Sets a column of the output.
    #[inline(always)]
    pub fn set(&mut self, column: &str, value: impl ToValue) -> Result<()> {
        let index = self.batch.schema.output.index(column)?;
        let builder = self.builders[index].get_or_insert_with(|| self.batch.builder_at(index));
        if builder.len() != self.emitted.len() {
            align(self.batch, builder, &self.emitted)?;
        }
        builder.push(value)
    }

    pub fn set_kind(&mut self, kind: RowKind) {
        self.new_kinds.push((self.emitted.len(), kind));
    }

    /// Drops the row, but not the copies that were emitted.
    pub fn discard(&mut self) {
        self.is_pending = false;
    }

    /// Sends out a copy with what has been set, and starts again from the input's values. After that, only
    /// emitted copies go out. A converter may emit a row once at most.
    pub fn emit(&mut self) {
        self.emitted.push(self.index);
        self.is_pending = false;
    }

    #[inline(always)]
    pub(crate) fn advance(&mut self) {
        if self.is_pending {
            self.emitted.push(self.index);
        } else {
            self.forget_unsent();
        }
        self.index += 1;
        self.is_pending = true;
    }

    fn forget_unsent(&mut self) {
        let sent = self.emitted.len();
        self.builders.iter_mut().flatten().for_each(|builder| builder.truncate(sent));
        while self.new_kinds.pop_if(|(row, _)| *row == sent).is_some() {}
    }

    pub(crate) fn into_edit(self) -> Result<Edit> {
        let mut edit = Edit::new();
        for mut builder in self.builders.into_iter().flatten() {
            align(self.batch, &mut builder, &self.emitted)?;
            edit = edit.set_column(builder);
        }
        if !self.new_kinds.is_empty() {
            let before = self.batch.kinds();
            let mut kinds: Vec<_> = self.emitted.iter().map(|&row| before[row]).collect();
            for (row, kind) in self.new_kinds {
                kinds[row] = kind;
            }
            edit = edit.set_kinds(kinds);
        }
        let keeps_all = self.emitted.iter().copied().eq(0..self.batch.row_count());
        Ok(if keeps_all { edit } else { edit.keep_rows(self.emitted) })
    }
}

/// Leaves the builder with exactly one value for each emitted row.
fn align(batch: &Batch, builder: &mut ValuesBuilder, emitted: &[usize]) -> Result<()> {
    builder.truncate(emitted.len());
    let behind = &emitted[builder.len()..];
    batch.carry_over(builder, behind.iter().copied())
}
