package kubelet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

// issuer gives tokens that count up, unless it is down.
type issuer struct {
	issued, reviews atomic.Int32
	down, revoking  atomic.Bool
}

func (i *issuer) run(t *testing.T) *Tokens {
	tokens := NewTokens(func(_ context.Context, wanted time.Duration) (string, time.Duration, error) {
		if i.down.Load() {
			return "", 0, errors.New("kube-apiserver is down")
		}
		return fmt.Sprint("token-", i.issued.Add(1)), wanted, nil
	}, func(context.Context, string) bool {
		i.reviews.Add(1)
		return i.revoking.Load()
	})
	go tokens.Run(t.Context())
	return tokens
}

func TestATokenOutlastsAnOutageOf50Minutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var i issuer
		tokens := i.run(t)
		after := func(pause time.Duration, want string) {
			t.Helper()
			time.Sleep(pause)
			synctest.Wait()
			if token, err := tokens.current(t.Context()); !strings.Contains(fmt.Sprint(token, err), want) {
				t.Fatalf("got %q and %v, want %s", token, err, want)
			}
		}
		after(0, "token-1")
		after(10*time.Minute, "token-2")
		// The worst time for an outage is just before a renewal.
		after(10*time.Minute-time.Second, "token-2")
		i.down.Store(true)
		after(50*time.Minute, "token-2")
		after(time.Second, "kube-apiserver is down")
		i.down.Store(false)
		after(tokenRetry, "token-3")
	})
}

type answering int

func (status answering) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: int(status), Body: http.NoBody}, nil
}

func TestARejectedTokenIsReplacedOnlyIfItIsRevoked(t *testing.T) {
	for _, c := range []struct {
		status                  answering
		revoked                 bool
		wantTokens, wantReviews int32
	}{
		{status: http.StatusUnauthorized, revoked: false, wantTokens: 1, wantReviews: 4},
		{status: http.StatusUnauthorized, revoked: true, wantTokens: 5, wantReviews: 4},
		{status: http.StatusForbidden, revoked: true, wantTokens: 1, wantReviews: 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			var i issuer
			i.revoking.Store(c.revoked)
			transport := tokenTransport{i.run(t), c.status}
			for range 5*60 - 1 {
				response, err := transport.RoundTrip(
					must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, "https://node", nil)))
				if err != nil || response.Body.Close() != nil {
					t.Fatal(err)
				}
				time.Sleep(time.Second)
			}
			if i.issued.Load() != c.wantTokens || i.reviews.Load() != c.wantReviews {
				t.Errorf("%+v: got %d tokens and %d reviews", c, i.issued.Load(), i.reviews.Load())
			}
		})
	}
}

func TestWithTokensNoOtherCredentialIsSent(t *testing.T) {
	ca := newAuthority()
	kubelet := serve(t, servingAs(ca, "node-a"), echoCredentials)
	own := must.Get(ca.Client("metrics-server"))
	config := trusting(ca)
	config.REST.CertData, config.REST.KeyData = own.CertPEM, own.KeyPEM

	var failing issuer
	failing.down.Store(true)
	config.Tokens = failing.run(t)
	if _, why := get(t, nodeAt(t, config, kubelet.address())); why != reason.NoKubeletToken ||
		kubelet.connections.Load() > 0 {
		t.Errorf("without a token: got %s, and %d connections", why, kubelet.connections.Load())
	}
	config.Tokens = new(issuer).run(t)
	expect(t, nodeAt(t, config, kubelet.address()), "Bearer token-1")
}
