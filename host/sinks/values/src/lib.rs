//! `sink.type: values`: prints the events as Flink CDC's sink of that name does, for a dry run.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;

use inlet_config::{Form, Key, Options, Report};
use inlet_connector::{
    BuiltSink, Capabilities, Committer, PendingWork, SchemaApplier, Sink, SinkConnector, TableHistory, Writer,
};
use inlet_core::java_text::write_value;
use inlet_core::{
    Alteration, ChangeBatch, Column, Context, Error, Position, Result, RowKind, Table, TableName, visible,
};

const KEYS: &[Key] = &[
    Key::new("print.enabled", Form::Switch, "Whether events are printed.").or("true"),
    Key::new("error.on.schema.change", Form::Switch, "Refuse every change to a table, to try a policy out.")
        .or("false"),
    Key::needless("materialized.in.memory", Form::Switch, "nothing could read the rows"),
    Key::needless("sink.api", Form::Text, "there are no Flink operators"),
];

pub const SINK: SinkConnector = SinkConnector {
    name: "values",
    keys: KEYS,
    is_dry_run: true,
    takes_memory: false,
    build: |section, setup| BuiltSink {
        sink: Some(Box::new(ValuesSink::new(section, setup.source.has_op_ts))),
        rules: Arc::new(()),
        capabilities: Capabilities { has_catalog: true, discards_rows: true, ..Capabilities::default() },
    },
    storage: None,
};

struct ValuesSink {
    tables: HashMap<TableName, Table>,
    prints: bool,
    refuses_changes: bool,
    shows_op_ts: bool,
    /// Printed with the next rows or checkpoint, so that `check` prints none.
    waiting: String,
}

impl ValuesSink {
    fn new(options: Options, shows_op_ts: bool) -> Self {
        let options = options.checked(KEYS);
        let (prints, refuses_changes) =
            (options.is_on("print.enabled"), options.is_on("error.on.schema.change"));
        Self { tables: HashMap::new(), prints, refuses_changes, shows_op_ts, waiting: String::new() }
    }

    fn event(&mut self, kind: &str, table: &TableName, details: &str) {
        self.waiting += &(visible(&format!("{kind}Event{{tableId={table}{details}}}")) + "\n");
    }

    fn print(&mut self) -> Result<()> {
        let text = std::mem::take(&mut self.waiting);
        let shown = if self.prints { text.as_bytes() } else { &[] };
        io::stdout().write_all(shown).context(|| "can't print the events")
    }

    fn write_row(&mut self, batch: &ChangeBatch, row: Option<usize>) {
        self.waiting.push('[');
        for (index, (values, column)) in batch.columns.iter().zip(&batch.table.columns).enumerate() {
            let Some(row) = row else { break };
            self.waiting.push_str(if index == 0 { "" } else { ", " });
            let mut value = String::new();
            write_value(&mut value, values, column.data_type, row);
            self.waiting += &visible(&value);
        }
        self.waiting.push(']');
    }
}

fn column_text(column: &Column) -> String {
    let not_null = if column.nullable { "" } else { " NOT NULL" };
    let comment =
        column.comment.as_ref().map_or(String::new(), |text| format!(" '{}'", text.replace('\'', "''")));
    format!("`{}` {}{not_null}{comment}", column.name.replace('`', "``"), column.data_type.flink_name())
}

fn position_text(position: &Position) -> String {
    match position {
        Position::First => "position=FIRST, existedColumnName=null".to_owned(),
        Position::After(name) => format!("position=AFTER, existedColumnName={name}"),
        Position::Last => "position=LAST, existedColumnName=null".to_owned(),
    }
}

impl SchemaApplier for ValuesSink {
    fn open_table(&mut self, _: &Table, _: TableHistory, _: &Report) -> Result<Option<Table>> {
        Ok(None)
    }

    fn create_table(&mut self, table: &Table, _: &Report) -> Result<()> {
        let columns: Vec<_> = table.columns.iter().map(column_text).collect();
        let key = |columns: &[usize]| table.column_names(columns).join(";");
        let mut schema =
            format!(", schema=columns={{{}}}, primaryKeys={}", columns.join(","), key(&table.primary_key));
        schema.extend(
            (!table.partition_keys.is_empty())
                .then(|| format!(", partitionKeys={}", key(&table.partition_keys))),
        );
        schema.extend(table.comment.as_ref().map(|comment| format!(", comment={comment}")));
        let options: Vec<_> = table.options.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let options = if options.is_empty() { String::new() } else { format!("{{{}}}", options.join(", ")) };
        self.event("CreateTable", &table.name, &format!("{schema}, options=({options})"));
        self.tables.insert(table.name.clone(), table.clone());
        Ok(())
    }

    fn describe_table(&mut self, name: &TableName) -> Result<Table> {
        self.tables.get(name).cloned().ok_or_else(|| Error::fatal("the table was never created"))
    }

    fn alter_table(&mut self, name: &TableName, alteration: &Alteration) -> Result<()> {
        if self.refuses_changes {
            return Err(Error::unsupported("`sink.error.on.schema.change` is true"));
        }
        let old = self.describe_table(name)?;
        let new = alteration.apply_to(&old)?;
        let type_in = |table: &Table, name: &str| {
            table.column(name).map(|column| format!("{name}={}", column.full_type())).unwrap_or_default()
        };
        let (kind, details) = match alteration {
            Alteration::Add(column, position) => {
                let added = format!(
                    "ColumnWithPosition{{column={}, {}}}",
                    column_text(column),
                    position_text(position)
                );
                ("AddColumn", format!("addedColumns=[{added}]"))
            }
            Alteration::Drop(column) => ("DropColumn", format!("droppedColumnNames=[{column}]")),
            Alteration::Rename { from, to } => ("RenameColumn", format!("nameMapping={{{from}={to}}}")),
            Alteration::Move(column, position) => {
                ("MoveColumn", format!("column={column}, {}", position_text(position)))
            }
            Alteration::CommentTable(text) => {
                ("AlterTableComment", format!("comment='{}'", text.as_deref().unwrap_or_default()))
            }
            Alteration::Retype(column, _)
            | Alteration::AllowNull(column)
            | Alteration::CommentColumn(column, _) => {
                let comment = new
                    .column(column)
                    .and_then(|column| Some(format!("{}={}", column.name, column.comment.as_ref()?)));
                let (now, was, comment) =
                    (type_in(&new, column), type_in(&old, column), comment.unwrap_or_default());
                (
                    "AlterColumnType",
                    format!("typeMapping={{{now}}}, oldTypeMapping={{{was}}}, comments={{{comment}}}"),
                )
            }
        };
        self.event(kind, name, &format!(", {details}"));
        self.tables.insert(name.clone(), new);
        Ok(())
    }

    fn truncate_table(&mut self, name: &TableName) -> Result<()> {
        self.event("TruncateTable", name, "");
        Ok(())
    }

    fn drop_table(&mut self, name: &TableName) -> Result<()> {
        self.tables.remove(name);
        self.event("DropTable", name, "");
        Ok(())
    }
}

impl Writer for ValuesSink {
    fn write(&mut self, batch: ChangeBatch) -> Result<()> {
        let start = format!("DataChangeEvent{{tableId={}, before=", batch.table.name);
        for (row, kind) in batch.kinds.iter().enumerate().take(if self.prints { usize::MAX } else { 0 }) {
            let (before, after, operation) = match kind {
                RowKind::Insert => (None, Some(row), "INSERT"),
                RowKind::UpdateBefore => continue,
                RowKind::UpdateAfter => (row.checked_sub(1), Some(row), "UPDATE"),
                RowKind::Delete => (Some(row), None, "DELETE"),
            };
            self.waiting += &visible(&start);
            self.write_row(&batch, before);
            self.waiting += ", after=";
            self.write_row(&batch, after);
            let meta = if self.shows_op_ts {
                format!("{{op_ts={}}}", batch.commit_times[row])
            } else {
                String::new()
            };
            self.waiting.extend([", op=", operation, ", meta=(", &meta, ")}\n"]);
        }
        self.print()
    }

    fn flush(&mut self) -> Result<Vec<PendingWork>> {
        self.print().map(|()| Vec::new())
    }

    fn awaits_commit(&self, _: &TableName) -> bool {
        false
    }
}

impl Sink for ValuesSink {
    fn committer(&mut self) -> Result<Box<dyn Committer>> {
        Ok(Box::new(()))
    }
}
