package push

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

var errPrivate = errors.New("the host is not a public address; an operator can allow it in gateway.push.allow_hosts")

// guard keeps connections to public addresses, and to the hosts that the operator allows.
type guard struct {
	allowed []string
	lookup  func(ctx context.Context, network, host string) ([]netip.Addr, error)
	connect func(ctx context.Context, network, address string) (net.Conn, error)
}

func canonicalHost(host string) string {
	return strings.TrimSuffix(strings.ToLower(strings.Trim(host, "[]")), ".")
}

func (g *guard) allows(host string) bool {
	return slices.ContainsFunc(g.allowed, func(entry string) bool { return canonicalHost(entry) == canonicalHost(host) })
}

// check refuses a host that is plainly private. It resolves no name, since that would tell a caller which internal names
// exist.
func (g *guard) check(host string) error {
	name := canonicalHost(host)
	last := name[strings.LastIndexByte(name, '.')+1:]
	addr, err := netip.ParseAddr(name)
	// Some resolvers read 127.1 and 0x7f000001 as addresses. No top-level domain starts with a digit.
	if g.allows(host) || err == nil && isPublic(addr) || err != nil && last != "localhost" && strings.IndexAny(last, "0123456789") != 0 {
		return nil
	}
	return errPrivate
}

// dial resolves a name once, and connects to an address that it has judged, so a second answer cannot change where it goes.
func (g *guard) dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	addrs, err := g.lookup(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	err = errPrivate
	for _, addr := range addrs {
		if !isPublic(addr) && !g.allows(host) {
			continue
		}
		var conn net.Conn
		conn, err = g.connect(ctx, network, net.JoinHostPort(addr.Unmap().String(), port))
		if err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// isPublic reports whether an address is one of the Internet's. One that carries an IPv4 address is judged by that.
func isPublic(addr netip.Addr) bool {
	within := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr) })
	}
	switch b := addr.As16(); {
	case addr.Is4In6(), within("64:ff9b::/96"): // NAT64
		return isPublic(netip.AddrFrom4([4]byte(b[12:])))
	case within("2002::/16"): // 6to4
		return isPublic(netip.AddrFrom4([4]byte(b[2:6])))
	case addr.Is4():
		return addr.IsGlobalUnicast() && !addr.IsPrivate() && !within(
			"0.0.0.0/8", "198.18.0.0/15", "240.0.0.0/4",
			"100.64.0.0/10",    // Carrier-grade NAT, and Alibaba's metadata service.
			"192.0.0.0/24",     // Protocol assignments, and Oracle's.
			"168.63.129.16/32", // Azure's host.
		)
	default:
		return within("2000::/3") && !within("2001::/23") // The latter has Teredo's tunnels.
	}
}
