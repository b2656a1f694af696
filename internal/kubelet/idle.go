package kubelet

// takeIdle returns the node's kept connection, if it suits the request.
func (c *Client) takeIdle(r Request, files *tlsFiles) *connection {
	conn := c.swapIdle(r.Node, nil)
	if conn != nil && (len(r.Addresses) == 0 || conn.address != r.Addresses[0] || conn.files != files) {
		conn.abort()
		return nil
	}
	return conn
}

func (c *Client) putIdle(node string, conn *connection) {
	if replaced := c.swapIdle(node, conn); replaced != nil {
		replaced.abort()
	}
}

// Disconnect closes the connection that is kept for a node, if there is one.
func (c *Client) Disconnect(node string) { c.putIdle(node, nil) }

func (c *Client) swapIdle(node string, conn *connection) (previous *connection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	previous = c.idle[node]
	if c.idle[node] = conn; conn == nil {
		delete(c.idle, node)
	}
	return previous
}
