package inlet

import (
	"fmt"
)

// Function is a scalar function, for a rule's `projection` and `filter`.
type Function struct {
	// Takes is the kind of each argument.
	Takes []TypeKind
	// Returns is the result's type, as in Flink SQL.
	Returns string
	// Resolve, in place of Takes and Returns, gives the result's type for some arguments, or says why they don't suit.
	Resolve func(arguments []DataType) (string, error)
	// Call gets one row's arguments, NULLs too, in a slice that's reused. It gives what [Builder.Append] takes.
	Call func(arguments []Value) (any, error)
}

func (p *Plugin) function(name string) Function {
	function, found := p.Functions[name]
	if !found {
		failf("there's no function `%s`", name)
	}
	return function
}

func (p *Plugin) resolve(name string, arguments []DataType) (string, error) {
	function := p.function(name)
	if function.Resolve != nil {
		return function.Resolve(arguments)
	}
	if len(arguments) != len(function.Takes) {
		return "", fmt.Errorf("%s takes %d argument(s), not %d", name, len(function.Takes), len(arguments))
	}
	for index, kind := range function.Takes {
		if given := arguments[index]; given.Kind != kind {
			return "", fmt.Errorf("argument %d of %s must be %s, not %s", index+1, name, kind, given.Name)
		}
	}
	return function.Returns, nil
}

func (p *Plugin) call(name string, arguments []*Values, returns DataType, rows int) (Buffers, error) {
	function := p.function(name)
	results := newBuilder(name+"()", returns, rows)
	values := make([]Value, len(arguments))
	for row := range rows {
		for index, argument := range arguments {
			values[index] = Value{argument, row}
		}
		result, err := function.Call(values)
		if err != nil {
			return Buffers{}, err
		}
		results.Append(result)
	}
	return results.values.Buffers, nil
}
