// An Inlet transform that only offers a scalar function: `projection: "*, email_domain(email) AS domain"`.
package main

import (
	"strings"

	"inletplugin/inlet"
)

// emailDomain gives the part after the last @, in lower case, or NULL when there's no @.
func emailDomain(arguments []inlet.Value) (any, error) {
	address, ok := arguments[0].Text()
	at := strings.LastIndexByte(address, '@')
	if !ok || at < 0 {
		return nil, nil
	}
	return strings.ToLower(address[at+1:]), nil
}

func open(inlet.Options) (inlet.Plugin, error) {
	return inlet.Plugin{Functions: map[string]inlet.Function{
		"email_domain": {Takes: []inlet.TypeKind{inlet.Text}, Returns: "STRING", Call: emailDomain},
	}}, nil
}

func init() { inlet.Register(open) }

// Go requires main, but it never runs.
func main() {}
