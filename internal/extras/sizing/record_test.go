package sizing

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

const (
	scrapeSeconds = 15
	scrapesAnHour = 3600 / scrapeSeconds
	scrapesADay   = 24 * scrapesAnHour
)

// load describes a container's CPU over time.
type load struct {
	cores float64
	// busiestHour is how many times as high the top of the daily cycle is as its bottom.
	busiestHour float64
	// startsAt is the share of a day that has passed since the bottom of the cycle.
	startsAt float64
	// noise is the standard deviation of the logarithm.
	noise float64

	// A burst multiplies the CPU by this factor for burstScrapes. Then there is a pause of burstGap scrapes.
	burst                  float64
	burstScrapes, burstGap int

	// The start-up spike is this many times cores, and lasts for spikeScrapes.
	spike        float64
	spikeScrapes int
}

func (l load) nanoCoresAt(scrape int, random *rand.Rand) int64 {
	cycle := (1 - math.Cos(2*math.Pi*(l.startsAt+float64(scrape)/scrapesADay))) / 2
	cores := l.cores * (1 + (l.busiestHour-1)*cycle)
	if scrape%(l.burstGap+l.burstScrapes) >= l.burstGap {
		cores *= l.burst
	}
	if scrape < l.spikeScrapes {
		cores = l.cores * l.spike
	}
	return int64(1e9 * cores * math.Exp(l.noise*random.NormFloat64()))
}

// simulate returns the error of the percentile after an hour, six hours, a day and three days.
func (l load) simulate(t testing.TB, random *rand.Rand) (errors []float64) {
	t.Helper()
	var r record
	var rates []int64
	var peak int64
	for _, until := range []int{scrapesAnHour, 6 * scrapesAnHour, scrapesADay, 3 * scrapesADay} {
		for len(rates) < until {
			u := usage.Usage{NanoCores: l.nanoCoresAt(len(rates), random), Memory: random.Int64N(1<<24) * pageSize}
			r.add(u, scrapeSeconds)
			rates = append(rates, u.NanoCores)
			peak = max(peak, u.Memory)
		}
		slices.Sort(rates)
		exact := rates[len(rates)*95/100-1]
		got := r.describe()
		errors = append(errors, math.Abs(float64(got.P95NanoCores)/float64(exact)-1))
		if got.PeakBytes != peak || got.Seconds != int64(until*scrapeSeconds) {
			t.Errorf("after %d scrapes, got %+v, and the peak is %d", until, got, peak)
		}
	}
	return errors
}

func TestThePercentileIsWithin15Percent(t *testing.T) {
	for name, l := range map[string]load{
		"a steady load after a start-up spike": {
			cores: 0.01, busiestHour: 1, noise: 0.05, burstGap: 1, spike: 200, spikeScrapes: 8,
		},
		"a web server with rare bursts": {
			cores: 0.1, busiestHour: 5, noise: 0.15, burst: 4, burstScrapes: 4, burstGap: 236,
			spike: 20, spikeScrapes: 4,
		},
		"a worker that is busy a tenth of the time": {
			cores: 0.005, busiestHour: 2, noise: 0.2, burst: 100, burstScrapes: 6, burstGap: 54,
			spike: 400, spikeScrapes: 2,
		},
		"a large service with a deep daily cycle": {
			cores: 2, busiestHour: 15, noise: 0.1, burst: 2, burstScrapes: 2, burstGap: 98, spike: 25, spikeScrapes: 6,
		},
	} {
		worst := 0.0
		for quarter := range 4 {
			l.startsAt = float64(quarter) / 4
			worst = max(worst, slices.Max(l.simulate(t, rand.New(rand.NewPCG(1, uint64(quarter))))))
		}
		t.Logf("%s: the worst error is %.1f%%", name, 100*worst)
		if worst > 0.15 {
			t.Fail()
		}
	}
}

// simulateRandomLoad returns the errors for the load of a seed. Some loads spread over three orders of magnitude, which
// is the hardest case for so few bins.
func simulateRandomLoad(t testing.TB, seed uint64) (errors []float64) {
	t.Helper()
	random := rand.New(rand.NewPCG(2, seed))
	l := load{
		cores: 0.005 * math.Pow(400, random.Float64()), noise: 0.4 * random.Float64(),
		busiestHour: 1 + 20*random.Float64()*random.Float64(), startsAt: random.Float64(),
		burst: 2 + 8*random.Float64(), burstScrapes: 1 + random.IntN(20),
		spike: 60, spikeScrapes: 2 + random.IntN(7),
	}
	l.burstGap = l.burstScrapes * []int{4, 9, 49, 99}[random.IntN(4)]
	return l.simulate(t, random)
}

func TestThePercentileOfRandomLoadsIsWithin15Percent(t *testing.T) {
	for seed := range uint64(100) {
		worst := slices.Max(simulateRandomLoad(t, seed))
		if worst > 0.15 {
			t.Errorf("with seed %d, the error is %.1f%%", seed, 100*worst)
		}
	}
}

// BenchmarkPercentileErrors measures the errors that the docs state. Each iteration is another load.
func BenchmarkPercentileErrors(b *testing.B) {
	var errors []float64
	for seed := uint64(0); b.Loop(); seed++ {
		errors = append(errors, simulateRandomLoad(b, seed)...)
	}
	slices.Sort(errors)
	within, _ := slices.BinarySearch(errors, 0.15)
	b.ReportMetric(100*errors[len(errors)/2], "median-%")
	b.ReportMetric(100*errors[len(errors)*99/100-1], "p99-%")
	b.ReportMetric(100*slices.Max(errors), "worst-%")
	b.ReportMetric(float64(len(errors)-within), "checks-above-15%")
}

func TestAConstantLoadIsOnlyRounded(t *testing.T) {
	for _, nanoCores := range []int64{0, 1e6, 15e8, 2000e9} {
		var h histogram
		h.add(3000e9)
		for range 100 {
			h.add(nanoCores)
		}
		got := h.percentile()
		if math.Abs(float64(got-nanoCores)) > 0.036*float64(nanoCores) {
			t.Errorf("got %d, want about %d", got, nanoCores)
		}
	}
}

func TestOlderLoadFades(t *testing.T) {
	var r record
	run := func(days int, u usage.Usage) {
		for range days * scrapesADay {
			r.add(u, scrapeSeconds)
		}
	}
	busy, quiet := usage.Usage{NanoCores: 1e9, Memory: 1 << 30}, usage.Usage{NanoCores: 1e8, Memory: 1 << 20}
	run(13, busy)
	run(6, quiet)
	if got := r.describe(); got.P95NanoCores < 0.9e9 || got.PeakBytes != busy.Memory {
		t.Errorf("after six quiet days, got %+v", got)
	}
	run(3, quiet)
	if got := r.describe(); got.P95NanoCores > 1.1e8 || got.PeakBytes != quiet.Memory {
		t.Errorf("after nine quiet days, got %+v", got)
	}
}

func TestCountsDoNotOverflowAtAShortResolution(t *testing.T) {
	var r record
	for second := range 2 * halfLife {
		u := usage.Usage{NanoCores: 1e8}
		if second%50 == 0 {
			u.NanoCores = 4e9
		}
		r.add(u, 1)
		if got := r.cpu.percentile(); second > 100 && got > 1.1e8 {
			t.Fatalf("after %d s, got %d", second, got)
		}
	}
}
