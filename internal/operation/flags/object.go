package flags

import (
	"errors"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Object is a pflag.Value of the form NAMESPACE/NAME or NAME. The zero value is unset.
type Object struct{ Namespace, Name string }

// IsSet reports whether an object is named.
func (f *Object) IsSet() bool { return f.Name != "" }

// Type implements pflag.Value.
func (f *Object) Type() string { return "string" }

func (f *Object) String() string { return path.Join(f.Namespace, f.Name) }

// Set implements pflag.Value.
func (f *Object) Set(text string) error {
	namespace, name, qualified := strings.Cut(text, "/")
	if !qualified {
		namespace, name = "", text
	}
	if qualified && len(validation.IsDNS1123Label(namespace)) > 0 ||
		text != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		return errors.New("it must be NAMESPACE/NAME or NAME, in lower case")
	}
	f.Namespace, f.Name = namespace, name
	return nil
}
