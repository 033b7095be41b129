package inlet

const (
	absent           = -1
	maxCachedSchemas = 256
)

// field is a column's name, with its places in the input and the output table.
type field struct {
	name          string
	input, output int
	retyped       bool
}

// schema is what batches with one schema-id share.
type schema struct {
	input, output *Table
	fields        map[string]*field
	// unfilled are the new and retyped columns, which the host can't take from the input.
	unfilled []*field
	// A row function often reads a column and then sets it.
	lastFound *field
}

var schemas = map[uint64]*schema{}

func schemaOf(batch hostBatch) *schema {
	id := batch.schemaID()
	if schemas[id] == nil {
		if len(schemas) == maxCachedSchemas {
			// Any one will do, and beats the oldest when more tables than this take turns.
			for evicted := range schemas {
				delete(schemas, evicted)
				break
			}
		}
		schemas[id] = newSchema(batch.table(), batch.output())
	}
	return schemas[id]
}

func newSchema(input, output *Table) *schema {
	s := &schema{input: input, output: output, fields: make(map[string]*field, len(input.Columns))}
	for index, column := range input.Columns {
		s.fields[column.Name] = &field{name: column.Name, input: index, output: absent}
	}
	for index, column := range output.Columns {
		f := s.fields[column.Name]
		if f == nil {
			f = &field{name: column.Name, input: absent}
			s.fields[column.Name] = f
		}
		f.output = index
		f.retyped = f.input != absent && input.Columns[f.input].Type != column.Type
		if f.input == absent || f.retyped {
			s.unfilled = append(s.unfilled, f)
		}
	}
	return s
}

func (s *schema) field(name string) *field {
	if s.lastFound == nil || s.lastFound.name != name {
		if s.lastFound = s.fields[name]; s.lastFound == nil {
			failf("%s has no column `%s`", s.input, name)
		}
	}
	return s.lastFound
}

func (s *schema) outputField(name string) *field {
	f := s.field(name)
	if f.output == absent {
		failf("`%s` can't be set, as Reshape dropped it from %s", name, s.input)
	}
	return f
}
