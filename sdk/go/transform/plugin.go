// An Inlet transform: it upper-cases the text columns that its option `columns` names.
package main

import (
	"strings"

	"inletplugin/inlet"
)

func open(options inlet.Options) (inlet.Plugin, error) {
	columns, err := options.List("columns")
	if err != nil {
		return inlet.Plugin{}, err
	}
	return inlet.Plugin{Row: func(row *inlet.Row) error {
		for _, name := range columns {
			// ok is false for NULL. A column that's missing or isn't text stops the run, by name.
			if text, ok := row.Get(name).Text(); ok {
				row.Set(name, strings.ToUpper(text))
			}
		}
		return nil
	}}, nil
}

func init() { inlet.Register(open) }

// Go requires main, but it never runs.
func main() {}
