package api

import (
	"context"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/metricsserver/metrics-server/test/harness/must"
)

func TestSelectorsAreReviewedOnlyForUsersWhoNeedThem(t *testing.T) {
	for name, c := range map[string]struct {
		selector    string
		granted     []string
		wantAsked   []string
		wantAllowed bool
	}{
		"the user may list everything": {
			selector: "app=web", granted: []string{""}, wantAsked: []string{""}, wantAllowed: true,
		},
		"the user may list only with this selector": {
			selector: "app=web", granted: []string{"app=web"}, wantAsked: []string{"", "app=web"}, wantAllowed: true,
		},
		"the user may list only with another selector": {
			selector: "app=web", granted: []string{"app=db"}, wantAsked: []string{"", "app=web"},
		},
		"the user needs a selector, and gives none": {
			selector: "", granted: []string{"app=web"}, wantAsked: []string{""},
		},
	} {
		var asked []string
		rules := authorizer.AuthorizerFunc(
			func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
				selector := labels.NewSelector().Add(must.Get(a.GetLabelSelector())...).String()
				asked = append(asked, selector)
				if a.GetNamespace() == "ns" && slices.Contains(c.granted, selector) {
					return authorizer.DecisionAllow, "", nil
				}
				return authorizer.DecisionNoOpinion, "", nil
			})
		request := authorizer.AttributesRecord{
			Namespace: "ns", LabelSelectorRequirements: must.Get(labels.ParseToRequirements(c.selector)),
		}
		decision, _, err := BroadestFirst{rules}.Authorize(t.Context(), request)
		if err != nil || (decision == authorizer.DecisionAllow) != c.wantAllowed || !slices.Equal(asked, c.wantAsked) {
			t.Errorf("%s: got %v, %v after asking for %q", name, decision, err, asked)
		}
	}
}
