package inlet

// draft is a column that a row function has set. Values are only ever appended, so those that were read stay valid.
type draft struct {
	batch    *Batch
	field    *field
	written  *Builder
	setInRow int
	// picks has each output row's index into written.
	picks []uint32
}

// newDraft starts with the rows that were output before the column was first set.
func newDraft(batch *Batch, f *field, sources []uint32) *draft {
	d := &draft{batch, f, batch.builder(f), absent, make([]uint32, 0, batch.rows)}
	for _, source := range sources {
		d.emit(int(source))
	}
	return d
}

func (d *draft) last() Value {
	return Value{&d.written.values, d.written.values.rows - 1}
}

func (d *draft) emit(row int) {
	if d.setInRow != row {
		d.batch.appendUnset(d.written, d.field, row)
	}
	d.picks = append(d.picks, uint32(d.last().row))
}

func (d *draft) buffers() *Buffers {
	written := &d.written.values
	if isEachOnce(d.picks, written.rows) {
		return &written.Buffers
	}
	picked := d.batch.builder(d.field)
	for _, pick := range d.picks {
		picked.appendSameType(Value{written, int(pick)})
	}
	return &picked.values.Buffers
}

func isEachOnce(indexes []uint32, count int) bool {
	for position, index := range indexes {
		if int(index) != position {
			return false
		}
	}
	return len(indexes) == count
}
