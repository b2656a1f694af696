package server

import (
	"errors"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// objectFlag is NAMESPACE/NAME, or NAME for one in the server's own namespace. The zero value is unset.
type objectFlag struct{ namespace, name string }

func (f *objectFlag) isSet() bool    { return f.name != "" }
func (f *objectFlag) Type() string   { return "string" }
func (f *objectFlag) String() string { return path.Join(f.namespace, f.name) }

func (f *objectFlag) Set(text string) error {
	namespace, name, qualified := strings.Cut(text, "/")
	if !qualified {
		namespace, name = "", text
	}
	if qualified && len(validation.IsDNS1123Label(namespace)) > 0 ||
		text != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		return errors.New("it must be NAMESPACE/NAME or NAME, in lower case")
	}
	f.namespace, f.name = namespace, name
	return nil
}
