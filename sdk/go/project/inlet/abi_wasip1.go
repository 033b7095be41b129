package inlet

import (
	"slices"
	"strings"
	"unsafe"
)

// The records of wit/plugin.wit, as the canonical ABI lays them out.

// list is also a string. Its address hides from the collector, so what it points to is in the inbox or in lent.
type list[T any] struct{ address, length uint32 }

type rawDataType struct {
	kind  TypeKind
	size  uint32
	scale uint8
	name  list[byte]
}

type rawColumn struct {
	name     list[byte]
	dataType rawDataType
	nullable bool
	comment  list[byte]
}

type rawOption struct{ key, value list[byte] }

type rawTable struct {
	database, name            list[byte]
	columns                   list[rawColumn]
	primaryKey, partitionKeys list[uint32]
	comment                   list[byte]
	options                   list[rawOption]
}

type rawColumnData struct{ validity, offsets, values list[byte] }

type rawArgument struct {
	dataType rawDataType
	data     rawColumnData
}

type rawOptional[T any] struct {
	present bool
	value   T
}

type rawResult[T any] struct {
	failed bool
	value  T
}

type rawOpened struct {
	stateful  bool
	functions list[list[byte]]
}

type rawColumnEdit struct {
	index uint32
	data  rawColumnData
}

type rawEdit struct {
	rows, kinds rawOptional[list[byte]]
	columns     list[rawColumnEdit]
}

type rawOutputColumn struct {
	name, typeName list[byte]
	nullable       bool
}

type rawShape struct {
	columns    list[rawOutputColumn]
	primaryKey list[list[byte]]
}

func (l list[T]) view() []T {
	if l.length == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Add(nil, l.address)), l.length)
}

func (l list[T]) clone() []T { return slices.Clone(l.view()) }

func liftString(raw list[byte]) string { return string(raw.view()) }

func mapSlice[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for index, item := range items {
		converted[index] = convert(item)
	}
	return converted
}

func liftOptions(raw list[rawOption]) map[string]string {
	options := make(map[string]string, raw.length)
	for _, option := range raw.view() {
		options[liftString(option.key)] = liftString(option.value)
	}
	return options
}

func (raw rawDataType) lift() DataType {
	return DataType{raw.kind, raw.size, int(raw.scale), liftString(raw.name)}
}

func (raw rawColumn) lift() Column {
	return Column{liftString(raw.name), raw.dataType.lift(), raw.nullable, liftString(raw.comment)}
}

func (raw rawTable) lift() *Table {
	columns := mapSlice(raw.columns.view(), rawColumn.lift)
	columnName := func(index uint32) string { return columns[index].Name }
	return &Table{
		Database:      liftString(raw.database),
		Name:          liftString(raw.name),
		Columns:       columns,
		PrimaryKey:    mapSlice(raw.primaryKey.view(), columnName),
		PartitionKeys: mapSlice(raw.partitionKeys.view(), columnName),
		Comment:       liftString(raw.comment),
		Options:       liftOptions(raw.options),
	}
}

func (raw rawColumnData) lift() Buffers {
	return Buffers{raw.validity.clone(), reinterpret[int32](raw.offsets.clone()), raw.values.clone()}
}

// lent keeps an answer alive until the next call, since the host reads it after the export returns.
var lent []unsafe.Pointer

func lend[T any](items []T) list[T] {
	if len(items) == 0 {
		return list[T]{}
	}
	address := unsafe.Pointer(&items[0])
	lent = append(lent, address)
	return list[T]{uint32(uintptr(address)), uint32(len(items))}
}

func lendString(text string) list[byte] { return lend([]byte(validUTF8(text))) }

func lendBuffers(buffers Buffers) rawColumnData {
	return rawColumnData{lend(buffers.Validity), lend(reinterpret[byte](buffers.Offsets)), lend(buffers.Data)}
}

func lendOptional[T any](items []T) rawOptional[list[byte]] {
	return rawOptional[list[byte]]{items != nil, lend(reinterpret[byte](items))}
}

// validUTF8 keeps a message with stray bytes from becoming a trap.
func validUTF8(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
