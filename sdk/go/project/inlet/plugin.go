// Package inlet is the SDK for Inlet plugins. Pass [Register] a function that makes a [Plugin] from its options.
//
// A misuse, such as naming a column that doesn't exist, panics. A panic, like a returned error, stops the run
// and is shown to the user.
package inlet

import (
	"errors"
	"fmt"
	"strings"
)

// Plugin is your logic. Every field is optional.
type Plugin struct {
	// Row is called for each row. The row is valid only during the call.
	Row func(row *Row) error
	// Batch is called for each batch, in place of Row. The batch is valid only during the call.
	Batch func(batch *Batch) error
	// Reshape says what a table's columns are after a transform. A converter's is never called.
	Reshape func(shape *Shape) error
	// Functions are a transform's scalar functions, by name.
	Functions map[string]Function
	// Stateful permits [GetState], [SetState] and [DeleteState]. The plugin then gets one batch at a time.
	Stateful bool
}

// Options are the `options` of the plugin's entry in the pipeline file.
type Options map[string]string

// Required gives an option, or an error when it's missing or blank.
func (o Options) Required(key string) (string, error) {
	if strings.TrimSpace(o[key]) == "" {
		return "", fmt.Errorf("the option `%s` is required", key)
	}
	return o[key], nil
}

// List gives the items of a required option that's a comma list.
func (o Options) List(key string) ([]string, error) {
	var items []string
	for item := range strings.SplitSeq(o[key], ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	if items == nil {
		return nil, fmt.Errorf("the option `%s` is required: a list with commas between its items", key)
	}
	return items, nil
}

var (
	registered func(Options) (Plugin, error)
	opened     Plugin
)

// Register names the function that opens the plugin, once in each instance. Call it from init: main never runs.
func Register(open func(Options) (Plugin, error)) {
	registered = open
}

func open(options Options) (err error) {
	if registered == nil {
		return errors.New("call inlet.Register from init: main never runs")
	}
	if opened, err = registered(options); err != nil {
		return err
	}
	if opened.Row != nil && opened.Batch != nil {
		return errors.New("a plugin has Row or Batch, not both")
	}
	for name, function := range opened.Functions {
		if function.Call == nil || (function.Returns == "") == (function.Resolve == nil) {
			return fmt.Errorf("the function `%s` needs Call, and either Returns or Resolve", name)
		}
	}
	return nil
}

func (p *Plugin) apply(batch *Batch) error {
	switch {
	case p.Row != nil:
		return eachRow(batch, p.Row)
	case p.Batch != nil:
		return p.Batch(batch)
	}
	return nil
}
