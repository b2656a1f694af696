package kubelet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

const (
	// tokenLife is the lifetime that we ask for. A token is renewed after a sixth of its lifetime, so scrapes go on
	// through an outage of kube-apiserver of 50 minutes.
	tokenLife    = time.Hour
	tokenRetry   = 5 * time.Second
	tokenTimeout = 10 * time.Second
	// reviewInterval is the least time between two TokenReviews, even if a kubelet rejects every token.
	reviewInterval = time.Minute
)

// IssueToken asks kube-apiserver for a token, whose life may be shorter than wanted.
type IssueToken func(ctx context.Context, wanted time.Duration) (token string, life time.Duration, _ error)

// IsRevoked reports whether kube-apiserver says that a token is no longer valid.
type IsRevoked func(ctx context.Context, token string) bool

// Tokens keeps one short-lived token current. It is safe for concurrent use.
//
// client-go's cached token source does not fit. It drops the token when any one kubelet answers 401. And while
// kube-apiserver is down, it makes each scrape wait for a token request that fails.
type Tokens struct {
	issue     IssueToken
	isRevoked IsRevoked
	// tried is closed after the first request.
	tried chan struct{}

	mu    sync.Mutex
	token string
	// These times are on our clock, which may differ from kube-apiserver's.
	confirmed, renewal, expiry time.Time
	// wasRejected is whether a kubelet has rejected the token since it was last confirmed.
	wasRejected bool
	failure     error
}

// NewTokens has no token until Run is called.
func NewTokens(issue IssueToken, isRevoked IsRevoked) *Tokens {
	return &Tokens{issue: issue, isRevoked: isRevoked, tried: make(chan struct{})}
}

// Run renews the token until ctx ends.
func (t *Tokens) Run(ctx context.Context) {
	t.renewIfDue(ctx)
	close(t.tried)
	for tick := time.Tick(tokenRetry); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			t.renewIfDue(ctx)
		}
	}
}

func (t *Tokens) renewIfDue(ctx context.Context) {
	now := time.Now()
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	t.review(ctx, now)
	t.mu.Lock()
	due := !now.Before(t.renewal)
	t.mu.Unlock()
	if !due {
		return
	}
	token, life, err := t.issue(ctx, tokenLife)

	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		t.token, t.renewal, t.expiry = token, now.Add(life/6), now.Add(life)
		t.confirmed, t.wasRejected = now, false
	} else if t.failure == nil {
		klog.ErrorS(err, "Cannot get a token for kubelets", "timeLeft", max(0, time.Until(t.expiry)).Round(time.Second),
			"advice", reason.NoKubeletToken.Advice())
	}
	t.failure = err
}

// review asks kube-apiserver about a token that a kubelet has rejected. If it is revoked, for example because its
// account was created again, it is renewed at once. A rejection alone is not enough, because a new token makes every
// kubelet ask kube-apiserver again.
func (t *Tokens) review(ctx context.Context, now time.Time) {
	t.mu.Lock()
	token := t.token
	due := t.wasRejected && now.Sub(t.confirmed) >= reviewInterval
	if due {
		t.confirmed, t.wasRejected = now, false
	}
	t.mu.Unlock()
	if due && t.isRevoked(ctx, token) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.renewal = now
	}
}

func (t *Tokens) current(ctx context.Context) (string, error) {
	select {
	case <-t.tried:
	case <-ctx.Done():
		return "", ctx.Err()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().Before(t.expiry) {
		return t.token, nil
	}
	cause := t.failure
	if cause == nil {
		cause = errors.New("the last one has expired")
	}
	return "", &Error{
		Reason: reason.NoKubeletToken, NoConnection: true, Err: fmt.Errorf("requesting a token: %w", cause),
	}
}

func (t *Tokens) rejected() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wasRejected = true
}

// tokenTransport adds the token to each request. If there is no token, the request is not sent.
type tokenTransport struct {
	tokens *Tokens
	next   http.RoundTripper
}

func (t tokenTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := t.tokens.current(request.Context())
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := t.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		t.tokens.rejected()
	}
	return response, err
}
