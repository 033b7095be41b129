package inlet

import (
	"fmt"
	"maps"
	"slices"
	"unsafe"
)

// answer runs an export, and gives the address of its result<T, string>.
// There's no cabi_post, in which the collector couldn't run either: the next call lets go of the answer.
func answer[T any](run func() (T, error)) uint32 {
	clear(lent)
	lent = lent[:0]
	var value T
	err := guard(func() (err error) {
		value, err = run()
		return err
	})
	if err != nil {
		return lend([]rawResult[list[byte]]{{true, lendString(err.Error())}}).address
	}
	return lend([]rawResult[T]{{false, value}}).address
}

//go:wasmexport inlet:plugin/process@1.1.0#open
func exportOpen(optionsAddress, optionCount uint32) uint32 {
	options := liftOptions(list[rawOption]{optionsAddress, optionCount})
	emptyInbox()
	return answer(func() (rawOpened, error) {
		err := open(options)
		functions := slices.Sorted(maps.Keys(opened.Functions))
		return rawOpened{opened.Stateful, lend(mapSlice(functions, lendString))}, err
	})
}

//go:wasmexport inlet:plugin/process@1.1.0#apply
func exportApply(handle uint32) uint32 {
	defer importDropBatch(handle)
	return answer(func() (rawEdit, error) {
		batch := newBatch(batchHandle(handle))
		if err := opened.apply(batch); err != nil {
			return rawEdit{}, err
		}
		edit := batch.finish()
		var columns []rawColumnEdit
		for index, buffers := range edit.columns {
			if buffers != nil {
				columns = append(columns, rawColumnEdit{uint32(index), lendBuffers(*buffers)})
			}
		}
		return rawEdit{lendOptional(edit.rows), lendOptional(edit.kinds), lend(columns)}, nil
	})
}

//go:wasmexport inlet:plugin/schema@1.1.0#reshape
func exportReshape(parameters unsafe.Pointer) uint32 {
	raw := (*struct {
		input    rawTable
		previous rawOptional[rawTable]
	})(parameters)
	input := raw.input.lift()
	var previous *Table
	if raw.previous.present {
		previous = raw.previous.value.lift()
	}
	emptyInbox()
	return answer(func() (rawShape, error) {
		shape, err := opened.reshape(input, previous)
		columns := mapSlice(shape.Columns, func(column OutputColumn) rawOutputColumn {
			return rawOutputColumn{lendString(column.Name), lendString(column.Type), column.Nullable}
		})
		return rawShape{lend(columns), lend(mapSlice(shape.PrimaryKey, lendString))}, err
	})
}

//go:wasmexport inlet:plugin/functions@1.1.0#resolve
func exportResolve(nameAddress, nameLength, typesAddress, typeCount uint32) uint32 {
	name := liftString(list[byte]{nameAddress, nameLength})
	types := mapSlice(list[rawDataType]{typesAddress, typeCount}.view(), rawDataType.lift)
	emptyInbox()
	return answer(func() (list[byte], error) {
		typeName, err := opened.resolve(name, types)
		return lendString(typeName), err
	})
}

//go:wasmexport inlet:plugin/functions@1.1.0#call
func exportCall(
	nameAddress, nameLength, argumentsAddress, argumentCount,
	kind, size, scale, typeNameAddress, typeNameLength, rows uint32,
) uint32 {
	name := liftString(list[byte]{nameAddress, nameLength})
	returns := rawDataType{TypeKind(kind), size, uint8(scale), list[byte]{typeNameAddress, typeNameLength}}.lift()
	var arguments []*Values
	for index, raw := range (list[rawArgument]{argumentsAddress, argumentCount}).view() {
		label := fmt.Sprintf("argument %d of %s", index+1, name)
		arguments = append(arguments, &Values{raw.data.lift(), raw.dataType.lift(), label, int(rows)})
	}
	emptyInbox()
	return answer(func() (rawColumnData, error) {
		results, err := opened.call(name, arguments, returns, int(rows))
		return lendBuffers(results), err
	})
}
