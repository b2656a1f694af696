// Package charts gives Go programs the data that they share with the chart, which can read nothing outside itself.
//
// A distribution is a way to install Kubernetes that runs its own metrics server, such as k3s.
package charts

import (
	_ "embed"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

//go:embed metrics-server/distributions.yaml
var distributionsFile string

// Distribution is an entry of distributions.yaml.
type Distribution struct {
	Name string `json:"name"`
	// Mark is the label or annotation on its objects: KEY=VALUE, or the start of a key.
	Mark string `json:"mark"`
	// TurnOff says in a sentence how to turn its server off.
	TurnOff string `json:"turnOff"`
}

// Distributions returns the whole list.
func Distributions() []Distribution {
	var all []Distribution
	if err := yaml.UnmarshalStrict([]byte(distributionsFile), &all); err != nil {
		panic("distributions.yaml: " + err.Error())
	}
	return all
}

// DistributionOf returns the distribution that owns an object. Its Mark is then the whole mark that was found.
func DistributionOf(object metav1.Object) (_ Distribution, found bool) {
	marks := map[string]string{}
	maps.Copy(marks, object.GetAnnotations())
	maps.Copy(marks, object.GetLabels())
	for _, distribution := range Distributions() {
		for _, key := range slices.Sorted(maps.Keys(marks)) {
			if key+"="+marks[key] == distribution.Mark {
				return distribution, true
			}
			if strings.HasPrefix(key, distribution.Mark) {
				distribution.Mark = key
				return distribution, true
			}
		}
	}
	return Distribution{}, false
}
