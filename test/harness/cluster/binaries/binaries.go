// Package binaries finds the programs that tests run, and fetches those that are missing.
//
// A program on PATH is used if it runs and its version fits. Otherwise it comes from the
// cache, which is filled from conda-forge when micromamba, mamba or conda is installed, and
// failing that from the official release downloads, checked against their checksums.
// Prometheus comes only from PATH or conda-forge.
//
// It supports this project's tests and is not a stable API.
package binaries

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/version"
)

const (
	// VersionVariable names the environment variable that chooses the Kubernetes version.
	VersionVariable = "TEST_KUBERNETES_VERSION"
	// CacheVariable names the environment variable that moves the cache.
	CacheVariable = "TEST_BINARY_CACHE"

	defaultKubernetesVersion = "1.34.3"
	helmVersion              = "4.2.0"
	// prometheusVersion is the newest that conda-forge has.
	prometheusVersion = "2.34.0"
)

// Paths holds the absolute path of each program.
type Paths map[Program]string

// CacheDir returns the absolute path of the directory that holds the fetched programs.
func CacheDir() (string, error) {
	if dir := os.Getenv(CacheVariable); dir != "" {
		return filepath.Abs(dir)
	}
	userCache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no place to cache Kubernetes binaries; set %s: %w", CacheVariable, err)
	}
	return filepath.Abs(filepath.Join(userCache, "metrics-server-test"))
}

// Find returns the given programs, and tells progress, which may be nil, about any that it
// fetches. Several processes may call it at once.
func Find(ctx context.Context, progress io.Writer, programs ...Program) (Paths, error) {
	cache, err := CacheDir()
	if err != nil {
		return nil, err
	}
	if progress == nil {
		progress = io.Discard
	}
	f := finder{
		cache:     cache,
		requested: os.Getenv(VersionVariable),
		progress:  progress,
		releases: releases{
			kubernetesURL: "https://dl.k8s.io/release", helmURL: "https://get.helm.sh",
			os: runtime.GOOS, arch: runtime.GOARCH,
		},
	}
	return f.find(ctx, programs)
}

type finder struct {
	cache     string
	requested string // The Kubernetes version that the user chose, if any.
	progress  io.Writer
	releases  releases
}

func (f finder) find(ctx context.Context, programs []Program) (Paths, error) {
	kubernetes, err := f.kubernetesVersion(ctx)
	if err != nil {
		return nil, err
	}
	paths := Paths{}
	for _, program := range programs {
		want := kubernetes
		if program == Helm {
			want = version.MustParseGeneric(helmVersion)
		}
		if program == Prometheus {
			want = version.MustParseGeneric(prometheusVersion)
		}
		if path, have, err := onPath(ctx, program); err == nil && program.fits(have, want, f.requested != "") {
			paths[program] = path
		} else if paths[program], err = f.cached(ctx, program, want); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// kubernetesVersion is the user's choice, else that of a kube-apiserver on PATH, else the default.
func (f finder) kubernetesVersion(ctx context.Context) (*version.Version, error) {
	if f.requested != "" {
		v, err := version.ParseSemantic(f.requested)
		if err != nil {
			return nil, fmt.Errorf("%s must be a full version such as %s: %w", VersionVariable,
				defaultKubernetesVersion, err)
		}
		return v, nil
	}
	if _, v, err := onPath(ctx, APIServer); err == nil {
		return v, nil
	}
	return version.MustParseGeneric(defaultKubernetesVersion), nil
}

func onPath(ctx context.Context, program Program) (string, *version.Version, error) {
	path, err := exec.LookPath(string(program))
	if err != nil {
		return "", nil, err
	}
	v, err := program.versionAt(ctx, path)
	return path, v, err
}

// cached returns the program's place in the cache, and fills it if need be. A file appears
// there only by a rename, after it has run, so one that exists is whole.
func (f finder) cached(ctx context.Context, program Program, v *version.Version) (string, error) {
	dir := filepath.Join(f.cache, fmt.Sprintf("%s-%s-%s-%s", program.project(), v, f.releases.os, f.releases.arch))
	path := filepath.Join(dir, string(program))
	if exists(path) {
		return path, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	unlock, err := lock(ctx, filepath.Join(f.cache, "lock"))
	if err != nil {
		return "", fmt.Errorf("locking the cache %s: %w", f.cache, err)
	}
	defer unlock()
	if exists(path) {
		return path, nil
	}

	var failures []error
	for _, source := range append(condaSources(), f.releases.source()) {
		_, _ = fmt.Fprintf(f.progress, "Fetching %s %s from %s into %s\n", program, v, source.name, dir)
		err := install(ctx, source, program, v, dir)
		if err == nil {
			return path, nil
		}
		failures = append(failures, fmt.Errorf("from %s: %w", source.name, err))
	}
	return "", fmt.Errorf("cannot get %s %s; put it on PATH, or install micromamba:\n%w", program, v,
		errors.Join(failures...))
}

// A source puts a program into the empty directory staging, perhaps with others of its
// release, and returns the directory that holds them.
type source struct {
	name  string
	fetch func(ctx context.Context, program Program, v *version.Version, staging string) (string, error)
}

func install(ctx context.Context, from source, program Program, v *version.Version, dir string) error {
	staging, err := os.MkdirTemp(dir, "staging-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staging) }()
	bin, err := from.fetch(ctx, program, v, staging)
	if err != nil {
		return err
	}
	for _, p := range slices.Concat([]Program{program}, program.companions()) {
		fetched := filepath.Join(bin, string(p))
		if p != program && !exists(fetched) {
			continue
		}
		have, err := p.versionAt(ctx, fetched)
		if err != nil {
			return err
		}
		if !sameRelease(have, v) {
			return fmt.Errorf("the fetched %s is version %s", p, have)
		}
		if err := os.Rename(fetched, filepath.Join(dir, string(p))); err != nil {
			return err
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// lock takes a lock that the kernel drops if this process dies.
func lock(ctx context.Context, path string) (unlock func(), err error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = file.Close() }
	for {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return unlock, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) {
			unlock()
			return nil, err
		}
		select {
		case <-ctx.Done():
			unlock()
			return nil, ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
}
