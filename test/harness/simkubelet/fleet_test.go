package simkubelet

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"
)

type testFleet struct {
	*Fleet
	t         *testing.T
	transport *http.Transport
}

func startFleet(t *testing.T, addressPerNode bool, allowed ...Subresource) testFleet {
	authority, err := NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	fleet, err := Start(
		Options{Certificate: authority.Issue, Check: BearerToken("secret", allowed...), AddressPerNode: addressPerNode})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(fleet.Close)
	return testFleet{fleet, t, &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authority.CA.Pool()}}}
}

func (f testFleet) add(name string) *Node {
	node, err := f.AddNode(NodeSpec{Name: name, Pods: []Pod{webPod()}})
	if err != nil {
		f.t.Fatal(err)
	}
	return node
}

type answer struct {
	*http.Response
	body []byte
	err  error
}

func (f testFleet) get(ctx context.Context, node *Node, path, token string) (a answer) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+node.Address().String()+path, nil)
	if err != nil {
		f.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := f.transport.RoundTrip(request)
	a.Response, a.err = response, err
	if err == nil {
		a.body, a.err = io.ReadAll(response.Body)
		_ = response.Body.Close()
	}
	return a
}

func (a answer) has(status int) bool { return a.err == nil && a.StatusCode == status }

func TestEachNodeAnswersForItselfInBothProtocols(t *testing.T) {
	for _, addressPerNode := range []bool{false, runtime.GOOS == "linux"} {
		for _, major := range []int{1, 2} {
			f := startFleet(t, addressPerNode, Stats)
			f.transport.ForceAttemptHTTP2 = major == 2
			for _, node := range []*Node{f.add("a"), f.add("b")} {
				a := f.get(t.Context(), node, "/stats/summary", "secret")
				if a.err != nil {
					t.Fatal(a.err)
				}
				if name := decode(t, a.body).Node.NodeName; name != node.Name() || a.ProtoMajor != major ||
					node.Connections() != 1 {
					t.Errorf("%s answered as %s over %s, with %d connections", node.Name(), name,
						a.Proto, node.Connections())
				}
				f.RemoveNode(node.Name())
				if f.get(t.Context(), node, "/stats/summary", "secret").err == nil {
					t.Errorf("%s answers after its removal", node.Name())
				}
			}
		}
	}
}

func TestCredentialsAndCompression(t *testing.T) {
	f := startFleet(t, false, Metrics)
	node := f.add("a")
	if a := f.get(t.Context(), node, "/metrics/resource", "wrong"); !a.has(http.StatusUnauthorized) {
		t.Errorf("a wrong token got %+v", a)
	}
	if a := f.get(t.Context(), node, "/stats/summary", "secret"); !a.has(http.StatusForbidden) {
		t.Errorf("a missing right got %+v", a)
	}
	a := f.get(t.Context(), node, "/metrics/resource", "secret")
	if responses, sent := f.Traffic(); !a.has(http.StatusOK) || !a.Uncompressed || responses != 1 || sent == 0 ||
		sent >= uint64(len(a.body)) {
		t.Errorf("%d responses with %d bytes gave %+v", responses, sent, a)
	}
}

func TestFaultsShowAndEnd(t *testing.T) {
	f := startFleet(t, false, Stats, Metrics)
	node := f.add("a")
	status := func(want int) func(answer) bool { return func(a answer) bool { return a.has(want) } }
	timedOut := func(a answer) bool { return errors.Is(a.err, context.DeadlineExceeded) }
	for fault, shows := range map[Fault]func(answer) bool{
		Down:             func(a answer) bool { return a.err != nil },
		Hanging:          timedOut,
		Dripping:         timedOut,
		ServerError:      status(http.StatusInternalServerError),
		FullSummaryFails: status(http.StatusInternalServerError),
		SummaryFails:     status(http.StatusInternalServerError),
		SummaryHangs:     timedOut,
		NoCertificate: func(a answer) bool {
			return a.err != nil && strings.Contains(a.err.Error(), "remote error: tls: internal error")
		},
		SummaryForbidden: status(http.StatusForbidden),
		SummaryMissing:   status(http.StatusNotFound),
		Garbage:          func(a answer) bool { return a.has(http.StatusOK) && !json.Valid(a.body) },
		Oversize:         func(a answer) bool { return a.has(http.StatusOK) && len(a.body) > 40<<20 },
		SelfSigned:       func(a answer) bool { return errors.As(a.err, new(*tls.CertificateVerificationError)) },
		ZeroContainers: func(a answer) bool {
			return *decode(t, a.body).Pods[0].Containers[0].Memory.WorkingSetBytes == 0
		},
		DuplicateInstances: func(a answer) bool { return len(decode(t, a.body).Pods[0].Containers) == 2 },
	} {
		node.SetFault(fault)
		patience := time.Minute
		if fault == Hanging || fault == SummaryHangs || fault == Dripping {
			patience = 200 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		if a := f.get(ctx, node, "/stats/summary", "secret"); !shows(a) {
			t.Errorf("%s gave %d bytes and the error %v", fault, len(a.body), a.err)
		}
		cancel()
		node.SetFault(Healthy)
		if a := f.get(t.Context(), node, "/stats/summary", "secret"); !a.has(http.StatusOK) {
			t.Errorf("after %s: %v", fault, a.err)
		}
	}
}

func TestFaultsOfTheSummarySpareTheOtherEndpoint(t *testing.T) {
	f := startFleet(t, false, Stats, Metrics)
	node := f.add("a")
	for _, fault := range []Fault{SummaryForbidden, SummaryMissing, SummaryFails, SummaryEmpty, SummaryHangs} {
		node.SetFault(fault)
		if a := f.get(t.Context(), node, "/metrics/resource", "secret"); !a.has(http.StatusOK) ||
			!strings.Contains(string(a.body), `container="app"`) {
			t.Errorf("%s gave %q and the error %v", fault, a.body, a.err)
		}
	}
}
