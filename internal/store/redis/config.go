package redis

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	goredis "github.com/redis/go-redis/v9"
)

// Config is the `redis` section of the configuration. Only URL is required.
type Config struct {
	// URL is redis://[user:password@]host[:port][/db], or rediss:// for TLS. With SentinelMaster the host is a
	// sentinel's, while the credentials and the database remain those of the master.
	URL string `json:"url" yaml:"url"`
	// SentinelMaster is the name by which the sentinels know the master. It selects Sentinel.
	SentinelMaster string `json:"sentinel_master" yaml:"sentinel_master"`
	// SentinelPassword is for sentinels that ask for one.
	SentinelPassword string `json:"sentinel_password" yaml:"sentinel_password"`
	// Cluster selects Redis Cluster.
	Cluster bool `json:"cluster" yaml:"cluster"`
	// Addrs lists more sentinels or cluster nodes, as host:port, for when the one in URL is away.
	Addrs []string `json:"addrs" yaml:"addrs"`
	// CAFile holds the PEM certificates to trust in place of the system's.
	CAFile string `json:"ca_file" yaml:"ca_file"`
	// KeyPrefix starts every key and the notification channel. It defaults to "pdp:".
	KeyPrefix string `json:"key_prefix" yaml:"key_prefix"`
	// MinReplicas is how many Redis replicas must hold a commit before it is acknowledged. It defaults to all
	// that the master has had since Open, and to at least 1 with Sentinel or Cluster.
	MinReplicas *int `json:"min_replicas" yaml:"min_replicas"`
	// AllowDataLoss accepts a Redis that can forget a spend. It is for trials.
	AllowDataLoss bool `json:"allow_data_loss" yaml:"allow_data_loss"`
}

// Validate reports the first mistake in c. It does no I/O, and never quotes the URL.
func (c Config) Validate() error {
	server, err := c.parseURL()
	if err != nil {
		return err
	}
	switch {
	case c.Cluster && c.SentinelMaster != "":
		return errors.New("redis.cluster and redis.sentinel_master exclude each other: remove one")
	case c.Cluster && server.DB != 0:
		return errors.New("redis.url names a database, but a cluster has only database 0: remove the path")
	case c.SentinelPassword != "" && c.SentinelMaster == "":
		return errors.New("redis.sentinel_password needs redis.sentinel_master")
	case len(c.Addrs) > 0 && !c.failsOver():
		return errors.New("redis.addrs needs redis.sentinel_master or redis.cluster")
	case c.CAFile != "" && server.TLSConfig == nil:
		return errors.New("redis.ca_file needs TLS: start redis.url with rediss://")
	case strings.ContainsAny(c.KeyPrefix, "{}"):
		return errors.New("redis.key_prefix must not contain { or }, which mark a hash tag")
	case c.minReplicas() < 0:
		return errors.New("redis.min_replicas must not be negative")
	}
	for i, addr := range c.Addrs {
		if host, port, err := net.SplitHostPort(addr); err != nil || host == "" || port == "" || strings.ContainsAny(addr, "@/") {
			return fmt.Errorf("redis.addrs[%d] must be host:port", i)
		}
	}
	return nil
}

// parseURL drops the parsers' own errors, which quote their input and so the password.
func (c Config) parseURL() (*goredis.Options, error) {
	malformed := errors.New("redis.url must be redis://[user:password@]host[:port][/db], or rediss:// for TLS, " +
		"with no query; percent-encode special characters in the password")
	// A query could turn client retries back on.
	if u, err := url.Parse(c.URL); err != nil || u.Hostname() == "" || strings.ContainsAny(c.URL, "?#") {
		return nil, malformed
	}
	server, err := goredis.ParseURL(c.URL)
	if err != nil || server.Network != "tcp" || server.DB < 0 {
		return nil, malformed
	}
	return server, nil
}

func (c Config) failsOver() bool { return c.Cluster || c.SentinelMaster != "" }

// minReplicas is the fewest replicas that a commit waits for.
func (c Config) minReplicas() int {
	switch {
	case c.MinReplicas != nil:
		return *c.MinReplicas
	case c.failsOver():
		return 1
	default:
		return 0
	}
}

func (c Config) keyPrefix() string { return cmp.Or(c.KeyPrefix, "pdp:") }
