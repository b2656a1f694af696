package kubelet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

// Error is a failure to get a response, with its reason.
type Error struct {
	Reason reason.Reason
	// Status is the HTTP status, if the kubelet answered with one other than 200.
	Status int
	// NoConnection is set if no request could be sent.
	NoConnection bool
	Err          error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// ReasonOf returns the reason for an error of Client.Get, or reason.None for nil.
func ReasonOf(err error) reason.Reason {
	if err == nil {
		return reason.None
	}
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Reason
	}
	if ofReader, ok := errors.AsType[*reason.Error](err); ok {
		return ofReader.Reason
	}
	return reason.BadReply
}

// classify finds the reason for an error. If the error shows none, it gets the fallback.
func classify(err error, fallback reason.Reason) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	why := fallback
	network, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case isExhaustion(err):
		why = reason.OutOfResources
	case isNetwork && network.Op == "remote error" && strings.Contains(network.Error(), "certificate"):
		// The kubelet's alert about our client certificate has no exported type.
		why = reason.Unauthorized
	case isNetwork && network.Op == "remote error" && strings.Contains(network.Error(), "internal error"):
		// This is how a kubelet ends the handshake while its CSR waits for approval.
		why = reason.NoServingCertificate
	case fallback == reason.KubeletUnreachable:
		// We were still connecting, so even a timeout means that the kubelet is unreachable.
	case errors.Is(err, context.DeadlineExceeded):
		why = reason.KubeletTimeout
	case strings.Contains(err.Error(), "response headers exceeded"):
		// net/http has no type for this.
		return tooLarge("the response's header is over 64 KiB")
	case isNetwork, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		why = reason.KubeletUnreachable
	}
	return &Error{Reason: why, Err: err}
}

// isExhaustion reports whether this process, or its machine, has run out of something.
func isExhaustion(err error) bool {
	lookUp, isLookUp := errors.AsType[*net.DNSError](err)
	return slices.ContainsFunc([]syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM},
		func(lack syscall.Errno) bool {
			// The resolver keeps only the text of its cause.
			return errors.Is(err, lack) || isLookUp && strings.HasSuffix(lookUp.Err, lack.Error())
		})
}

const maxQuotedBody = 200

func statusError(path string, response *http.Response) *Error {
	// Reading a short body to its end also keeps the connection usable.
	body, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10))
	said, why := reason.Printable(string(body), maxQuotedBody), reason.KubeletError
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		why = reason.Unauthorized
	case response.StatusCode == http.StatusForbidden:
		why = reason.Forbidden
	case response.StatusCode == http.StatusInternalServerError && strings.HasPrefix(said, "Authorization error"):
		// A kubelet gives this answer when its SubjectAccessReview fails.
		why = reason.ControlPlaneUnavailable
	}
	if response.StatusCode/100 == 3 {
		said = "redirects are not followed"
	}
	return &Error{
		Reason: why, Status: response.StatusCode,
		Err: fmt.Errorf("GET %s: status %d: %s", path, response.StatusCode, said),
	}
}

func tooLarge(what string) *Error {
	return &Error{Reason: reason.ReplyTooLarge, Err: errors.New(what)}
}
