package inlet

import "time"

// Row is one change. Unless you drop it or emit copies of it, it goes on as you leave it.
type Row struct {
	batch *Batch
	index int
	kind  RowKind
	// kindSet says that kind overrides the input's, and anyKindSet that it did for some row.
	kindSet, anyKindSet bool
	// settled says that the row was dropped or emitted.
	settled bool
	// sources has the input row of each output row so far, and kinds, once anyKindSet, its kind.
	sources []uint32
	kinds   []RowKind
	// drafts are by their index in the output, and nil until they're set. started lists the others.
	drafts, started []*draft
}

// Table is the input table.
func (r *Row) Table() *Table { return r.batch.Table() }

// Output is the table after Reshape.
func (r *Row) Output() *Table { return r.batch.Output() }

// Get gives a column's value: the last that was set in this row, or else the input's. A new column starts as NULL.
func (r *Row) Get(name string) Value {
	f := r.batch.schema.field(name)
	if f.output != absent {
		if d := r.drafts[f.output]; d != nil && d.setInRow == r.index {
			return d.last()
		}
	}
	if f.input == absent {
		r.Set(name, nil)
		return r.drafts[f.output].last()
	}
	return Value{r.batch.column(f.input), r.index}
}

// Set changes a column's value. It takes what [Builder.Append] does.
func (r *Row) Set(name string, value any) {
	f := r.batch.schema.outputField(name)
	d := r.drafts[f.output]
	if d == nil {
		d = newDraft(r.batch, f, r.sources)
		r.drafts[f.output], r.started = d, append(r.started, d)
	}
	d.written.Append(value)
	d.setInRow = r.index
}

// Kind is the row's kind.
func (r *Row) Kind() RowKind {
	if r.kindSet {
		return r.kind
	}
	return r.batch.Kinds()[r.index]
}

// SetKind changes the row's kind.
func (r *Row) SetKind(kind RowKind) {
	if !r.anyKindSet {
		r.kinds = make([]RowKind, 0, r.batch.rows)
		for _, source := range r.sources {
			r.kinds = append(r.kinds, r.batch.Kinds()[source])
		}
	}
	r.kind, r.kindSet, r.anyKindSet = kind, true, true
}

// CommitTime is when the change was committed, or false for a copied row.
func (r *Row) CommitTime() (time.Time, bool) {
	millis := r.batch.CommitTimes()[r.index]
	if millis == 0 {
		return time.Time{}, false
	}
	return time.UnixMilli(millis).UTC(), true
}

// Image is an input row, as it came.
type Image struct {
	batch *Batch
	index int
}

// Get gives an input column's value.
func (i Image) Get(name string) Value { return i.batch.Column(name).At(i.index) }

// Other is the other half of an update, or false for an insert or a delete.
func (r *Row) Other() (Image, bool) {
	switch r.batch.Kinds()[r.index] {
	case UpdateBefore:
		return Image{r.batch, r.index + 1}, true
	case UpdateAfter:
		return Image{r.batch, r.index - 1}, true
	}
	return Image{}, false
}

// Drop leaves the row out. Copies that were emitted stay.
func (r *Row) Drop() { r.settled = true }

// Emit outputs a copy of the row as it is now. Once it's called, only such copies go on. A converter may emit one.
func (r *Row) Emit() {
	r.settled = true
	r.sources = append(r.sources, uint32(r.index))
	if r.anyKindSet {
		r.kinds = append(r.kinds, r.Kind())
	}
	for _, d := range r.started {
		d.emit(r.index)
	}
}

func eachRow(batch *Batch, handle func(*Row) error) error {
	row := &Row{batch: batch, sources: make([]uint32, 0, batch.rows), drafts: make([]*draft, len(batch.edit.columns))}
	for index := range batch.rows {
		row.index, row.kindSet, row.settled = index, false, false
		if err := handle(row); err != nil {
			return err
		}
		if !row.settled {
			row.Emit()
		}
	}
	if !isEachOnce(row.sources, batch.rows) {
		batch.KeepRows(row.sources)
	}
	if row.anyKindSet {
		batch.SetKinds(row.kinds)
	}
	for _, d := range row.started {
		batch.edit.columns[d.field.output] = d.buffers()
	}
	return nil
}
