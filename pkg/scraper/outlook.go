package scraper

import (
	"slices"
	"strings"
	"time"

	"github.com/metricsserver/metrics-server/internal/reason"
)

// Outlook returns what costs no value yet, for whoever diagnoses the cluster.
func (s *Scraper) Outlook() reason.Outlook {
	outlook := reason.Outlook{Traffic: s.trafficWarning()}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.targets {
		if valid := t.last.certificate; !valid.NotAfter.IsZero() && time.Until(valid.NotAfter) < reason.NearExpiry {
			outlook.Certificates = append(outlook.Certificates, reason.Certificate{Name: t.name, NotBefore: valid.NotBefore, NotAfter: valid.NotAfter})
		}
	}
	slices.SortFunc(outlook.Certificates, func(a, b reason.Certificate) int { return strings.Compare(a.Name, b.Name) })
	return outlook
}
