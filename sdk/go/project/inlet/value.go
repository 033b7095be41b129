package inlet

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"math/big"
	"time"
	"unsafe"
)

const secondsInDay = 24 * 60 * 60

// Value is one cell. Each typed method gives false for NULL, and panics when the column is of another type.
type Value struct {
	column *Values
	row    int
}

// Type is the column's type.
func (v Value) Type() DataType { return v.column.Type }

// IsNull says whether it's NULL.
func (v Value) IsNull() bool {
	return len(v.column.Validity) != 0 && !bitAt(v.column.Validity, v.row)
}

// Bool reads a BOOLEAN.
func (v Value) Bool() (value, ok bool) {
	if !v.has(v.kind() == Boolean, "a boolean") {
		return false, false
	}
	return bitAt(v.column.Data, v.row), true
}

// Int reads an integer of any size.
func (v Value) Int() (int64, bool) {
	if !v.has(v.kind().isInteger(), "an integer") {
		return 0, false
	}
	return v.integer(), true
}

// Float reads a FLOAT or a DOUBLE.
func (v Value) Float() (float64, bool) {
	if !v.has(v.kind() == Float || v.kind() == Double, "a float") {
		return 0, false
	}
	if v.kind() == Float {
		return float64(math.Float32frombits(uint32(v.integer()))), true
	}
	return math.Float64frombits(uint64(v.integer())), true
}

// Decimal reads a DECIMAL, exactly.
func (v Value) Decimal() (*big.Rat, bool) {
	if !v.has(v.kind() == Decimal, "a decimal") {
		return nil, false
	}
	return decodeDecimal(v.fixed(), v.column.Type.Scale), true
}

// Text reads a CHAR, a VARCHAR or a STRING. It shares the column's memory: use strings.Clone to keep it in a cache.
func (v Value) Text() (string, bool) {
	if !v.has(v.kind() == Text, "text") {
		return "", false
	}
	text := v.variable()
	return unsafe.String(unsafe.SliceData(text), len(text)), true
}

// Bytes reads a copy of a binary value.
func (v Value) Bytes() ([]byte, bool) {
	if !v.has(v.kind() == Binary, "binary") {
		return nil, false
	}
	// Never nil, which would be set as NULL.
	return append([]byte{}, v.variable()...), true
}

// Time reads a DATE, a TIMESTAMP or a TIMESTAMP_LTZ, in UTC.
func (v Value) Time() (time.Time, bool) {
	if !v.has(v.kind() == Date || v.kind() == Timestamp || v.kind() == TimestampLTZ, "a date or a timestamp") {
		return time.Time{}, false
	}
	if v.kind() == Date {
		return time.Unix(v.integer()*secondsInDay, 0).UTC(), true
	}
	return time.UnixMicro(v.integer()).UTC(), true
}

// Duration reads a TIME, as the time since midnight.
func (v Value) Duration() (time.Duration, bool) {
	if !v.has(v.kind() == Time, "a time of day") {
		return 0, false
	}
	return time.Duration(v.integer()) * time.Millisecond, true
}

// JSON reads a copy of an ARRAY, a MAP or a ROW.
func (v Value) JSON() (json.RawMessage, bool) {
	if !v.has(v.kind() == Nested, "an array, a map or a row") {
		return nil, false
	}
	return bytes.Clone(v.variable()), true
}

// Any gives what the typed method for its column does, or nil for NULL.
func (v Value) Any() any {
	switch v.kind() {
	case Boolean:
		return OrNull(v.Bool())
	case Float, Double:
		return OrNull(v.Float())
	case Decimal:
		return OrNull(v.Decimal())
	case Text:
		return OrNull(v.Text())
	case Binary:
		return OrNull(v.Bytes())
	case Date, Timestamp, TimestampLTZ:
		return OrNull(v.Time())
	case Time:
		return OrNull(v.Duration())
	case Nested:
		return OrNull(v.JSON())
	default:
		return OrNull(v.Int())
	}
}

// OrNull gives the value when ok, and otherwise nil.
func OrNull[T any](value T, ok bool) any {
	if !ok {
		return nil
	}
	return value
}

func (v Value) kind() TypeKind { return v.column.Type.Kind }

func (v Value) has(suits bool, wanted string) bool {
	if !suits {
		failf("`%s` is %s, not %s", v.column.name, v.column.Type.Name, wanted)
	}
	return !v.IsNull()
}

func (v Value) variable() []byte {
	return v.column.Data[v.column.Offsets[v.row]:v.column.Offsets[v.row+1]]
}

func (v Value) fixed() []byte {
	width := kindWidths[v.kind()]
	return v.column.Data[v.row*width:][:width]
}

func (v Value) integer() int64 {
	switch data := v.fixed(); len(data) {
	case 1:
		return int64(int8(data[0]))
	case 2:
		return int64(int16(binary.LittleEndian.Uint16(data)))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(data)))
	default:
		return int64(binary.LittleEndian.Uint64(data))
	}
}
