// An Inlet converter: it drops deletes, so the sink keeps every row that the source ever had.
package main

import "inletplugin/inlet"

func open(options inlet.Options) (inlet.Plugin, error) {
	return inlet.Plugin{Row: func(row *inlet.Row) error {
		if row.Kind() == inlet.Delete {
			row.Drop()
		}
		return nil
	}}, nil
}

func init() { inlet.Register(open) }

// Go requires main, but it never runs.
func main() {}
