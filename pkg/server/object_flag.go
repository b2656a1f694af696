package server

import (
	"errors"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// objectFlag is NAMESPACE/NAME. The zero value is unset.
type objectFlag struct{ namespace, name string }

func (f *objectFlag) isSet() bool    { return f.name != "" }
func (f *objectFlag) Type() string   { return "string" }
func (f *objectFlag) String() string { return path.Join(f.namespace, f.name) }

func (f *objectFlag) Set(text string) error {
	namespace, name, _ := strings.Cut(text, "/")
	if text != "" && len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return errors.New("it must be NAMESPACE/NAME, in lower case")
	}
	f.namespace, f.name = namespace, name
	return nil
}
