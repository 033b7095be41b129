package inlet

import "slices"

// TypeKind is a column's type without its sizes.
type TypeKind uint8

// The kinds, in the interface's order.
const (
	Boolean TypeKind = iota
	TinyInt
	SmallInt
	Int
	BigInt
	Float
	Double
	Decimal
	Text
	Binary
	Date
	Time
	Timestamp
	TimestampLTZ
	Nested
)

var kindNames = [...]string{
	"BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL", "STRING", "BYTES",
	"DATE", "TIME", "TIMESTAMP", "TIMESTAMP_LTZ", "ARRAY, MAP or ROW",
}

// The bytes of a value, for the kinds whose values are all of one size.
var kindWidths = [Nested + 1]int{
	TinyInt: 1, SmallInt: 2, Int: 4, BigInt: 8, Float: 4, Double: 8, Decimal: 16,
	Date: 4, Time: 4, Timestamp: 8, TimestampLTZ: 8,
}

func (k TypeKind) String() string { return kindNames[k] }

func (k TypeKind) isInteger() bool { return k >= TinyInt && k <= BigInt }

func (k TypeKind) hasOffsets() bool { return k == Text || k == Binary || k == Nested }

// DataType is a column's type.
type DataType struct {
	Kind TypeKind
	// Size is a decimal's digits, the greatest length of text or binary, or the digits after a time's seconds.
	Size  uint32
	Scale int
	// Name is as in Flink SQL: `BIGINT`, `DECIMAL(10, 2)`, `ARRAY<INT>`.
	Name string
}

// Column describes one of a table's columns.
type Column struct {
	Name     string
	Type     DataType
	Nullable bool
	Comment  string
}

// Table is a source table, as the rule's projection and earlier plugins have made it. It's shared: don't change it.
type Table struct {
	Database      string
	Name          string
	Columns       []Column
	PrimaryKey    []string
	PartitionKeys []string
	Comment       string
	// Options are the rule's `table-options`.
	Options map[string]string
}

// String gives DATABASE.TABLE.
func (t *Table) String() string { return t.Database + "." + t.Name }

// Column finds a column by its name, or gives nil.
func (t *Table) Column(name string) *Column {
	if index := slices.IndexFunc(t.Columns, func(column Column) bool { return column.Name == name }); index >= 0 {
		return &t.Columns[index]
	}
	return nil
}
