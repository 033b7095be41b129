package inlet

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"math/big"
	"reflect"
	"slices"
	"time"
)

// Builder takes a column's new values, row by row.
type Builder struct {
	values Values
}

func newBuilder(name string, dataType DataType, rows int) *Builder {
	b := &Builder{Values{name: name, Type: dataType}}
	b.values.Data = make([]byte, 0, rows*kindWidths[dataType.Kind]+8) // appendFixed writes 8 bytes.
	if dataType.Kind.hasOffsets() {
		b.values.Offsets = make([]int32, 1, rows+1)
	}
	return b
}

// Append adds nil for NULL, a [Value], or anything that a Value's methods give. It also takes Go's other integers
// and floats, an integer or a string for a DECIMAL, and a string of JSON for an ARRAY, a MAP or a ROW.
// It panics when the value is of another type than the column, or doesn't fit.
func (b *Builder) Append(value any) {
	switch value := value.(type) {
	case nil:
		b.AppendNull()
	case string:
		b.AppendText(value)
	case int64:
		b.AppendInt(value)
	case int, int8, int16, int32:
		b.AppendInt(reflect.ValueOf(value).Int())
	case uint, uint8, uint16, uint32, uint64:
		if number := reflect.ValueOf(value).Uint(); number <= math.MaxInt64 {
			b.AppendInt(int64(number))
		} else {
			b.appendDecimal(new(big.Rat).SetUint64(number), "an integer so large")
		}
	case float64:
		b.AppendFloat(value)
	case float32:
		b.AppendFloat(float64(value))
	case bool:
		b.require(b.kind() == Boolean, "a bool")
		b.appendBool(value)
	case []byte:
		b.require(b.kind() == Binary, "a []byte")
		b.appendBytes(value)
	case json.RawMessage:
		b.require(b.kind() == Nested || b.kind() == Text, "JSON")
		b.appendBytes(value)
	case *big.Rat:
		b.appendDecimal(value, "a *big.Rat")
	case time.Time:
		b.appendTime(value)
	case time.Duration:
		b.require(b.kind() == Time, "a time.Duration")
		b.require(value >= 0 && value < 24*time.Hour, "a duration that's outside the day")
		b.require(value%time.Millisecond == 0, "part of a millisecond: use Truncate")
		b.appendFixed(uint64(value.Milliseconds()))
	case Value:
		b.appendValue(value)
	default:
		b.require(false, "a "+reflect.TypeOf(value).String())
	}
}

// AppendNull adds a NULL.
func (b *Builder) AppendNull() {
	v := &b.values
	if len(v.Validity) == 0 {
		for row := range v.rows {
			v.Validity = appendBit(v.Validity, row, true)
		}
	}
	v.Validity = appendBit(v.Validity, v.rows, false)
	switch kind := b.kind(); {
	case kind == Boolean:
		v.Data = appendBit(v.Data, v.rows, false)
	case kind.hasOffsets():
		v.Offsets = append(v.Offsets, int32(len(v.Data)))
	default:
		v.Data = append(v.Data, make([]byte, kindWidths[kind])...)
	}
	v.rows++
}

// AppendText is Append for a string, and faster.
func (b *Builder) AppendText(text string) {
	if b.kind() == Decimal {
		number, valid := new(big.Rat).SetString(text)
		b.require(valid, "a string that isn't a number")
		b.appendDecimal(number, "a string")
		return
	}
	b.require(b.kind() == Text || b.kind() == Nested, "a string")
	b.reserve(len(text))
	b.values.Data = append(b.values.Data, text...)
	b.endVariable()
}

// AppendInt is Append for an integer, and faster.
func (b *Builder) AppendInt(number int64) {
	switch kind := b.kind(); {
	case kind.isInteger():
		b.appendSigned(number)
	case kind == Float || kind == Double:
		b.AppendFloat(float64(number))
	default:
		b.appendDecimal(big.NewRat(number, 1), "an integer")
	}
}

// AppendFloat is Append for a float, and faster.
func (b *Builder) AppendFloat(number float64) {
	if b.kind() == Float {
		narrow := float32(number)
		b.require(!math.IsInf(float64(narrow), 0) || math.IsInf(number, 0), "a value so large")
		b.appendFixed(uint64(math.Float32bits(narrow)))
		return
	}
	b.require(b.kind() == Double, "a float")
	b.appendFixed(math.Float64bits(number))
}

func (b *Builder) appendValue(value Value) {
	switch {
	case value.IsNull():
		b.AppendNull()
	case value.column.Type == b.values.Type:
		b.appendSameType(value)
	default:
		b.Append(value.Any())
	}
}

func (b *Builder) appendSameType(value Value) {
	switch {
	case value.IsNull():
		b.AppendNull()
	case b.kind() == Boolean:
		b.appendBool(bitAt(value.column.Data, value.row))
	case b.kind().hasOffsets():
		b.reserve(len(value.variable()))
		b.values.Data = append(b.values.Data, value.variable()...)
		b.endVariable()
	default:
		b.values.Data = append(b.values.Data, value.fixed()...)
		b.endValid()
	}
}

func (b *Builder) appendBool(value bool) {
	b.values.Data = appendBit(b.values.Data, b.values.rows, value)
	b.endValid()
}

func (b *Builder) appendBytes(data []byte) {
	if data == nil {
		b.AppendNull()
		return
	}
	b.reserve(len(data))
	b.values.Data = append(b.values.Data, data...)
	b.endVariable()
}

func (b *Builder) appendDecimal(number *big.Rat, given string) {
	b.require(b.kind() == Decimal, given)
	if number == nil {
		b.AppendNull()
		return
	}
	data, exact := encodeDecimal(number, b.values.Type)
	b.require(exact, "so many digits: FloatString rounds a *big.Rat")
	b.values.Data = append(b.values.Data, data[:]...)
	b.endValid()
}

func (b *Builder) appendTime(moment time.Time) {
	if b.kind() == Date {
		year, month, day := moment.Date()
		b.appendSigned(time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / secondsInDay)
		return
	}
	b.require(b.kind() == Timestamp || b.kind() == TimestampLTZ, "a time.Time")
	b.require(moment.Nanosecond()%1000 == 0, "part of a microsecond: use Truncate")
	micros := moment.UnixMicro()
	b.require(time.UnixMicro(micros).Equal(moment), "a time so far off")
	if b.kind() == Timestamp {
		_, offset := moment.Zone()
		micros += int64(offset) * 1e6
	}
	b.appendFixed(uint64(micros))
}

func (b *Builder) appendSigned(number int64) {
	spareBits := 64 - 8*kindWidths[b.kind()]
	b.require(number<<spareBits>>spareBits == number, "a value so large")
	b.appendFixed(uint64(number))
}

func (b *Builder) appendFixed(bits uint64) {
	v := &b.values
	v.Data = binary.LittleEndian.AppendUint64(v.Data, bits)[:len(v.Data)+kindWidths[b.kind()]]
	b.endValid()
}

// reserve doubles the room, where append would add a quarter and leave much more garbage.
func (b *Builder) reserve(size int) {
	if data := b.values.Data; cap(data)-len(data) < size {
		b.values.Data = slices.Grow(data, len(data)+size+1024)
	}
}

func (b *Builder) endVariable() {
	b.values.Offsets = append(b.values.Offsets, int32(len(b.values.Data)))
	b.endValid()
}

func (b *Builder) endValid() {
	v := &b.values
	if len(v.Validity) != 0 {
		v.Validity = appendBit(v.Validity, v.rows, true)
	}
	v.rows++
}

func (b *Builder) kind() TypeKind { return b.values.Type.Kind }

func (b *Builder) require(suits bool, given string) {
	if !suits {
		b.refuse(given)
	}
}

// refuse leaves the value out of the message, as it may be one that's meant to be masked.
func (b *Builder) refuse(given string) {
	failf("`%s` is %s, and can't hold %s", b.values.name, b.values.Type.Name, given)
}
