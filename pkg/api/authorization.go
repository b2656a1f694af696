package api

import (
	"context"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

// BroadestFirst saves SubjectAccessReviews. It first asks whether the user may make the request without its selectors.
// If so, every selector is allowed too, and that one answer is cached for all of them. Otherwise each HPA's selector
// would need a review of its own, and the library sends at most 200 a second. BroadestFirst decides and caches nothing
// itself: every answer comes from the library.
type BroadestFirst struct{ authorizer.Authorizer }

// Authorize implements authorizer.Authorizer.
func (b BroadestFirst) Authorize(
	ctx context.Context, request authorizer.Attributes,
) (authorizer.Decision, string, error) {
	byLabel, _ := request.GetLabelSelector()
	byField, _ := request.GetFieldSelector()
	if len(byLabel)+len(byField) > 0 {
		decision, why, err := b.Authorizer.Authorize(ctx, withoutSelectors{request})
		if decision == authorizer.DecisionAllow || err != nil {
			return decision, why, err
		}
	}
	return b.Authorizer.Authorize(ctx, request)
}

type withoutSelectors struct{ authorizer.Attributes }

func (withoutSelectors) GetLabelSelector() (labels.Requirements, error) { return nil, nil }
func (withoutSelectors) GetFieldSelector() (fields.Requirements, error) { return nil, nil }
