package inlet

import (
	"reflect"
	"unsafe"
)

// Buffers are a column as Apache Arrow lays it out. wit/plugin.wit describes each kind's.
type Buffers struct {
	// Validity has a bit for each row, least significant first; 0 is NULL. It's empty when no row is NULL.
	Validity []byte
	// Offsets, for text, binary and nested values: row N is Data[Offsets[N]:Offsets[N+1]].
	Offsets []int32
	Data    []byte
}

// Values are one column's values. Don't change their buffers: strings that were read from them share that memory.
type Values struct {
	Buffers
	Type DataType
	name string
	rows int
}

// Len is the number of rows.
func (v *Values) Len() int { return v.rows }

// At gives one row's value.
func (v *Values) At(row int) Value {
	if uint(row) >= uint(v.rows) {
		v.failNoRow(row)
	}
	return Value{v, row}
}

//go:noinline
func (v *Values) failNoRow(row int) {
	failf("`%s` has %d rows, so none at %d", v.name, v.rows, row)
}

// Number is how a fixed-width kind is held. Dates and times are int32, and timestamps int64.
type Number interface {
	int8 | int16 | int32 | int64 | float32 | float64
}

// Numbers gives a fixed-width column as a slice, with no copy. A NULL row's number means nothing.
func Numbers[T Number](values *Values) []T {
	checkHeldAs[T](values.name, values.Type)
	return reinterpret[T](values.Data)
}

func checkHeldAs[T Number](name string, dataType DataType) {
	held := reflect.TypeFor[T]()
	isFloat := held.Kind() == reflect.Float32 || held.Kind() == reflect.Float64
	kind := dataType.Kind
	if kindWidths[kind] != int(held.Size()) || isFloat != (kind == Float || kind == Double) {
		failf("`%s` is %s, which isn't held as %s", name, dataType.Name, held)
	}
}

// reinterpret relies on WebAssembly being little-endian, like the interface, and allowing any alignment.
func reinterpret[To, From any](items []From) []To {
	var from From
	var to To
	length := uintptr(len(items)) * unsafe.Sizeof(from) / unsafe.Sizeof(to)
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(items))), length)
}

func bitAt(bits []byte, index int) bool {
	return bits[index>>3]>>(index&7)&1 == 1
}

func appendBit(bits []byte, index int, bit bool) []byte {
	if index&7 == 0 {
		bits = append(bits, 0)
	}
	if bit {
		bits[index>>3] |= 1 << (index & 7)
	}
	return bits
}
