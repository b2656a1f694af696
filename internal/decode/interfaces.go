package decode

import (
	"bytes"
	"slices"
)

// interfaceKind says whether a network interface's bytes count. The Summary has only names to go by.
type interfaceKind int

const (
	// virtual is a bridge, bond, VLAN, tunnel or a pod's end on the node: its bytes pass through another too.
	virtual interfaceKind = iota
	// synthetic is a name that Hyper-V's adapter has, as on Azure. It counts.
	synthetic
	// card counts unless a synthetic one is in use, which includes the bytes of the card behind it.
	card
	// separate always counts.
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
		// Multus names a pod's further interfaces so.
		if !ofNode {
			return separate
		}
	}
	return virtual
}

// kindOfWindowsAdapter goes by the driver's description, so it is the virtual ones that can be listed.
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
