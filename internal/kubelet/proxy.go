package kubelet

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"golang.org/x/net/proxy"
)

func (c *Client) scheme() string {
	if c.config.PlainHTTP {
		return "http"
	}
	return "https"
}

// dialThroughProxy uses the kubeconfig's proxy or the environment's, if one applies.
func (c *Client) dialThroughProxy(ctx context.Context, address Address) (net.Conn, error) {
	target := address.String()
	via, err := c.proxy(&http.Request{URL: &url.URL{Scheme: c.scheme(), Host: target}})
	switch {
	case err != nil:
		return nil, fmt.Errorf("choosing a proxy: %w", err)
	case via == nil:
		return c.dial(ctx, "tcp", target)
	}
	var conn net.Conn
	if via.Scheme == "http" || via.Scheme == "https" {
		conn, err = c.tunnel(ctx, via, target)
	} else {
		conn, err = dialSOCKS(ctx, via, target)
	}
	if err != nil {
		return nil, fmt.Errorf("reaching %s through the proxy %s: %w", target, via.Host, err)
	}
	return conn, nil
}

func dialSOCKS(ctx context.Context, via *url.URL, target string) (net.Conn, error) {
	dialer, err := proxy.FromURL(via, proxy.Direct)
	if err != nil {
		return nil, err
	}
	cancellable, ok := dialer.(proxy.ContextDialer)
	if !ok {
		return nil, errors.New("this kind of proxy is not supported")
	}
	return cancellable.DialContext(ctx, "tcp", target)
}

func (c *Client) tunnel(ctx context.Context, via *url.URL, target string) (net.Conn, error) {
	socket, err := c.dial(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), via.Scheme)))
	if err != nil {
		return nil, err
	}
	conn := socket
	if via.Scheme == "https" {
		// As in client-go, the proxy is verified against the same CA as the server behind it.
		conn = tls.Client(socket, &tls.Config{MinVersion: tls.VersionTLS12, ServerName: via.Hostname(), RootCAs: c.trust.current().roots})
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	err = requestTunnel(conn, via.User, target)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return conn, nil
}

func requestTunnel(conn net.Conn, user *url.Userinfo, target string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// The client speaks first in the tunnel, so the buffer cannot swallow any of it.
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxHeaderBytes)), request) //nolint:bodyclose // its body is the tunnel
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d", response.StatusCode)
	}
	return nil
}
