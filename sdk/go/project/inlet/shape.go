package inlet

import (
	"slices"
	"strings"
)

// Shape is a table's columns after a transform. It starts as the input's.
type Shape struct {
	Input *Table
	// Previous is the table before a change to its schema, or nil.
	Previous   *Table
	Columns    []OutputColumn
	PrimaryKey []string
}

// OutputColumn is a column of a [Shape].
type OutputColumn struct {
	Name string
	// Type is as in Flink SQL: `BIGINT`, `DECIMAL(10, 2)`.
	Type     string
	Nullable bool
}

// Add appends a column. It's nullable unless the type ends with NOT NULL.
func (s *Shape) Add(name, typeName string) {
	if s.index(name) != absent {
		failf("%s already has a column `%s`", s.Input, name)
	}
	typeName, notNull := cutNotNull(typeName)
	s.Columns = append(s.Columns, OutputColumn{name, typeName, !notNull})
}

// Drop removes a column. Its values can still be read.
func (s *Shape) Drop(name string) {
	index := s.existing(name)
	s.Columns = slices.Delete(s.Columns, index, index+1)
}

// Retype changes a column's type, so its values must be set. A nullable one stays so unless the type ends with NOT NULL.
func (s *Shape) Retype(name, typeName string) {
	column := &s.Columns[s.existing(name)]
	typeName, notNull := cutNotNull(typeName)
	column.Type, column.Nullable = typeName, column.Nullable && !notNull
}

// ExtendKey appends a column to the primary key, and makes it NOT NULL.
func (s *Shape) ExtendKey(name string) {
	s.Columns[s.existing(name)].Nullable = false
	if !slices.Contains(s.PrimaryKey, name) {
		s.PrimaryKey = append(s.PrimaryKey, name)
	}
}

func (s *Shape) index(name string) int {
	return slices.IndexFunc(s.Columns, func(column OutputColumn) bool { return column.Name == name })
}

func (s *Shape) existing(name string) int {
	index := s.index(name)
	if index == absent {
		failf("%s has no column `%s`", s.Input, name)
	}
	return index
}

func cutNotNull(typeName string) (string, bool) {
	const suffix = " NOT NULL"
	typeName = strings.TrimSpace(typeName)
	if end := len(typeName) - len(suffix); end > 0 && strings.EqualFold(typeName[end:], suffix) {
		return typeName[:end], true
	}
	return typeName, false
}

func (p *Plugin) reshape(input, previous *Table) (*Shape, error) {
	shape := &Shape{Input: input, Previous: previous, PrimaryKey: slices.Clone(input.PrimaryKey)}
	for _, column := range input.Columns {
		shape.Columns = append(shape.Columns, OutputColumn{column.Name, column.Type.Name, column.Nullable})
	}
	if p.Reshape == nil {
		return shape, nil
	}
	return shape, p.Reshape(shape)
}
