package kubelet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/metricsserver/metrics-server/internal/reason"
)

const (
	// tokenLife is asked for. A token is renewed after a sixth of it, so the rest is the outage that it outlasts.
	tokenLife    = time.Hour
	tokenRetry   = 5 * time.Second
	tokenTimeout = 10 * time.Second
	// minTokenAge keeps a kubelet that rejects every token from causing more than one request in this time.
	minTokenAge = time.Minute
)

// IssueToken asks kube-apiserver for a token, whose life may be shorter than wanted.
type IssueToken func(ctx context.Context, wanted time.Duration) (token string, life time.Duration, _ error)

// Tokens keeps one short-lived token current. It is safe for concurrent use.
type Tokens struct {
	issue IssueToken
	// tried is closed after the first request.
	tried chan struct{}

	mu    sync.Mutex
	token string
	// These are by our clock, which need not agree with kube-apiserver's.
	issued, renewal, expiry time.Time
	failure                 error
}

// NewTokens has no token until Run is called.
func NewTokens(issue IssueToken) *Tokens {
	return &Tokens{issue: issue, tried: make(chan struct{})}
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
	t.mu.Lock()
	due := !now.Before(t.renewal)
	t.mu.Unlock()
	if !due {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	token, life, err := t.issue(ctx, tokenLife)

	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		t.token, t.issued, t.renewal, t.expiry = token, now, now.Add(life/6), now.Add(life)
	} else if t.failure == nil {
		klog.ErrorS(err, "Cannot get a token for kubelets", "timeLeft", max(0, time.Until(t.expiry)).Round(time.Second), "advice", reason.NoKubeletToken.Advice())
	}
	t.failure = err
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
	return "", &Error{Reason: reason.NoKubeletToken, NoConnection: true, Err: fmt.Errorf("requesting a token: %w", cause)}
}

// rejected brings the renewal forward, since the account may have been made anew.
func (t *Tokens) rejected() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if soon := t.issued.Add(minTokenAge); soon.Before(t.renewal) {
		t.renewal = soon
	}
}

// tokenTransport sends nothing without a token.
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
