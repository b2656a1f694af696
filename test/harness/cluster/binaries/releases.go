package binaries

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// releases is where the Kubernetes and Helm projects publish their builds for one platform.
type releases struct {
	kubernetesURL, helmURL string
	os, arch               string
}

func (r releases) source() source {
	return source{name: "the official release downloads", fetch: r.fetch}
}

func (r releases) fetch(ctx context.Context, program Program, v *version.Version, staging string) (string, error) {
	content, err := r.executable(ctx, program, v)
	if err != nil {
		return "", err
	}
	return staging, os.WriteFile(filepath.Join(staging, string(program)), content, 0o755)
}

func (r releases) executable(ctx context.Context, program Program, v *version.Version) ([]byte, error) {
	if program == Helm {
		url := fmt.Sprintf("%s/helm-v%s-%s-%s.tar.gz", r.helmURL, v, r.os, r.arch)
		archive, err := getVerified(ctx, url, url+".sha256sum")
		if err != nil {
			return nil, err
		}
		return extract(archive, fmt.Sprintf("%s-%s/helm", r.os, r.arch))
	}
	if program == Prometheus {
		return nil, errors.New("it is not downloaded; install your system's package, such as Debian's prometheus")
	}
	if r.os != "linux" && program != Kubectl {
		return nil, fmt.Errorf("the Kubernetes project does not publish %s for %s", program, r.os)
	}
	url := fmt.Sprintf("%s/v%s/bin/%s/%s/%s", r.kubernetesURL, v, r.os, r.arch, program)
	return getVerified(ctx, url, url+".sha256")
}

func getVerified(ctx context.Context, url, checksumURL string) ([]byte, error) {
	checksum, err := get(ctx, checksumURL)
	if err != nil {
		return nil, err
	}
	content, err := get(ctx, url)
	if err != nil {
		return nil, err
	}
	want, _, _ := strings.Cut(strings.TrimSpace(string(checksum)), " ") // A file name may follow.
	sum := sha256.Sum256(content)
	if have := hex.EncodeToString(sum[:]); have != want {
		return nil, fmt.Errorf("%s has SHA-256 checksum %s, but %.64q is published", url, have, want)
	}
	return content, nil
}

func get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", url, err)
	}
	return content, nil
}

func extract(archive []byte, name string) ([]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, fmt.Errorf("opening the archive: %w", err)
	}
	files := tar.NewReader(unzipped)
	for {
		header, err := files.Next()
		if err != nil {
			return nil, fmt.Errorf("looking for %s in the archive: %w", name, err)
		}
		if header.Name == name {
			return io.ReadAll(files)
		}
	}
}
