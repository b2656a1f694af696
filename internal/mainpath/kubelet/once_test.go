package kubelet

import (
	"io"
	"net/http"
	"testing"
	"time"
)

func TestARequestOnItsOwnConnectionHoldsUpNoOther(t *testing.T) {
	ca, closed := newAuthority(), make(chan struct{})
	server := serve(t, servingAs(ca, "127.0.0.1"), func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "ok")
		if r.URL.Path == "/endless" {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			close(closed)
		}
	})
	node := nodeAt(t, trusting(ca), server.address())
	expect(t, node, "ok")
	request := Request{
		Node: node.name, Addresses: node.addresses, Path: "/endless", Deadline: time.Now().Add(time.Minute), Once: true,
	}
	if _, err := node.client.Get(t.Context(), request,
		func(io.Reader) error { expect(t, node, "ok"); return nil }); err != nil {
		t.Fatal(err)
	}
	<-closed
	expect(t, node, "ok")
	if server.connections.Load() != 2 {
		t.Errorf("got %d connections, want the kept one and one more", server.connections.Load())
	}
}
