package inlet

// RowKind says what a row does to its key.
type RowKind uint8

// An UpdateBefore is always followed by its UpdateAfter, in the same batch. Copied rows are inserts.
const (
	Insert RowKind = iota
	UpdateBefore
	UpdateAfter
	Delete
)

// String gives +I, -U, +U or -D.
func (k RowKind) String() string { return [...]string{"+I", "-U", "+U", "-D"}[k] }

// Batch is changes to one table, in the source's order, and your edit of them. Only what you ask for is copied in.
//
// Reading always gives the input. Kinds and columns that you set have an entry for each row that KeepRows leaves.
type Batch struct {
	host        hostBatch
	schema      *schema
	rows        int
	kinds       []RowKind
	commitTimes []int64
	columns     []*Values
	edit        edit
}

type edit struct {
	// rows and kinds are nil to keep the input's.
	rows  []uint32
	kinds []RowKind
	// columns are by their index in the output, and nil for those that are kept.
	columns []*Buffers
}

func newBatch(host hostBatch) *Batch {
	schema := schemaOf(host)
	return &Batch{
		host:    host,
		schema:  schema,
		rows:    host.rowCount(),
		columns: make([]*Values, len(schema.input.Columns)),
		edit:    edit{columns: make([]*Buffers, len(schema.output.Columns))},
	}
}

// Table is the input table.
func (b *Batch) Table() *Table { return b.schema.input }

// Output is the table after Reshape.
func (b *Batch) Output() *Table { return b.schema.output }

// Len is the number of input rows.
func (b *Batch) Len() int { return b.rows }

// Kinds gives each row's kind.
func (b *Batch) Kinds() []RowKind {
	if b.kinds == nil {
		b.kinds = b.host.kinds()
	}
	return b.kinds
}

// CommitTimes gives when each row was committed, in milliseconds since 1970, or 0 for a copied row.
func (b *Batch) CommitTimes() []int64 {
	if b.commitTimes == nil {
		b.commitTimes = b.host.commitTimes()
	}
	return b.commitTimes
}

// Column gives an input column.
func (b *Batch) Column(name string) *Values {
	f := b.schema.field(name)
	if f.input == absent {
		failf("`%s` is a new column, so the input doesn't have it", name)
	}
	return b.column(f.input)
}

func (b *Batch) column(index int) *Values {
	if b.columns[index] == nil {
		column := &b.schema.input.Columns[index]
		b.columns[index] = &Values{b.host.column(index), column.Type, column.Name, b.rows}
	}
	return b.columns[index]
}

// KeepRows gives, for each output row, the input row that it comes from, in ascending order. A transform may repeat one.
func (b *Batch) KeepRows(rows []uint32) {
	if b.edit.rows = rows; rows == nil {
		b.edit.rows = []uint32{}
	}
}

// SetKinds gives each output row's kind.
func (b *Batch) SetKinds(kinds []RowKind) {
	if b.edit.kinds = kinds; kinds == nil {
		b.edit.kinds = []RowKind{}
	}
}

// SetColumn replaces an output column with what you append to the result.
func (b *Batch) SetColumn(name string) *Builder {
	f := b.schema.outputField(name)
	builder := b.builder(f)
	b.edit.columns[f.output] = &builder.values.Buffers
	return builder
}

// SetBuffers replaces an output column with its raw buffers.
func (b *Batch) SetBuffers(name string, buffers Buffers) {
	b.edit.columns[b.schema.outputField(name).output] = &buffers
}

// SetNumbers replaces a fixed-width output column, with no copy. The validity is nil when no row is NULL.
func SetNumbers[T Number](batch *Batch, name string, numbers []T, validity []byte) {
	checkHeldAs[T](name, batch.Output().Columns[batch.schema.outputField(name).output].Type)
	batch.SetBuffers(name, Buffers{Validity: validity, Data: reinterpret[byte](numbers)})
}

func (b *Batch) builder(f *field) *Builder {
	return newBuilder(f.name, b.schema.output.Columns[f.output].Type, b.rows)
}

// appendUnset adds what an output column holds for an input row when nothing was set.
func (b *Batch) appendUnset(builder *Builder, f *field, row int) {
	if f.input == absent {
		builder.AppendNull()
		return
	}
	value := b.column(f.input).At(row)
	if f.retyped && !value.IsNull() {
		failf("Reshape retyped `%s`, so each of its values must be set", f.name)
	}
	builder.appendSameType(value)
}

// finish completes the edit with the columns that the host can't take from the input.
func (b *Batch) finish() edit {
	for _, f := range b.schema.unfilled {
		if b.edit.columns[f.output] != nil {
			continue
		}
		builder := b.SetColumn(f.name)
		if b.edit.rows == nil {
			for row := range b.rows {
				b.appendUnset(builder, f, row)
			}
		}
		for _, row := range b.edit.rows {
			b.appendUnset(builder, f, int(row))
		}
	}
	return b.edit
}
