package decode

import (
	"bytes"
	"slices"
)

// interfaceKind says whether an interface's bytes are added to the total. We can tell the kind only from the name.
type interfaceKind int

const (
	// virtual is a bridge, bond, VLAN, tunnel or veth. It is not counted, since its bytes also pass another interface.
	virtual interfaceKind = iota
	// synthetic is an interface that may be Hyper-V's adapter, as eth0 is on Azure. It is counted.
	synthetic
	// card is a network card. It is counted unless a synthetic interface is in use, which includes the card's bytes.
	card
	// separate is an interface whose bytes no other includes, such as Wi-Fi or InfiniBand. It is always counted.
	separate
	interfaceKinds
)

func kindOfInterface(name []byte, ofNode bool) interfaceKind {
	// Linux allows no space in a name.
	if ofNode && (bytes.ContainsAny(name, " [") || string(name) == "Ethernet") {
		return kindOfWindowsAdapter(name)
	}
	// A dot marks a VLAN, and a hyphen a bridge or a port made for the interface.
	if bytes.ContainsAny(name, ".-") {
		return virtual
	}
	if bytes.HasPrefix(name, []byte("enx")) || bytes.HasPrefix(name, []byte("wlx")) {
		return separate
	}
	// These are the names of the kernel, systemd and biosdevname, up to their first digit.
	switch string(name[:max(0, bytes.IndexAny(name, "0123456789"))]) {
	case "eth":
		return synthetic
	case "eno", "enp", "ens", "enP", "enX", "end", "enc", "env", "em", "p":
		return card
	case "wlan", "wlo", "wlp", "wls", "wlP", "wld", "wwan", "wwp", "ib", "ibo", "ibp", "ibs", "ibP":
		return separate
	case "net":
		// Multus gives such names to a pod's additional interfaces.
		if !ofNode {
			return separate
		}
	}
	return virtual
}

// kindOfWindowsAdapter takes the driver's description as the name. Cards have too many names to list, so every adapter
// that is not known to be virtual counts as one.
func kindOfWindowsAdapter(name []byte) interfaceKind {
	has := func(part string) bool { return bytes.Contains(name, []byte(part)) }
	switch {
	case has("Microsoft Hyper-V Network Adapter"):
		return synthetic
	case slices.ContainsFunc([]string{
		"Hyper-V Virtual", "vEthernet", "Multiplexor", "Loopback", "Pseudo-Interface", "6to4", "IP-HTTPS", "ISATAP",
		"Kernel Debug", "WAN Miniport", "Tunnel", "TAP-",
	}, has):
		return virtual
	}
	return card
}
