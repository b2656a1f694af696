package inventory

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
)

const (
	pageSize = 5000
	// maxSilence is how long a list may send nothing. It is longer than kube-apiserver's request timeout. We need it
	// because lists use HTTP/1.1, which has no pings to find a dead connection.
	maxSilence = 75 * time.Second
)

// list replaces all records. If it fails, it changes none, and the next list is read in pages.
func (f *feed[Object]) list(ctx context.Context) error {
	start, count := time.Now(), 0
	err := f.replace(func(add func(*Object)) error {
		return f.readAllPages(ctx, func(object *Object) {
			count++
			add(object)
		})
	})
	f.paged = err != nil
	if err != nil {
		return err
	}
	klog.V(1).InfoS("Listed", "resource", f.resource, "count", count, "took", time.Since(start))
	return nil
}

func (f *feed[Object]) readAllPages(ctx context.Context, each func(*Object)) error {
	// With a resource version the list comes from kube-apiserver's cache, which may ignore a limit.
	options := metav1.ListOptions{ResourceVersion: cmp.Or(f.version, "0")}
	if f.paged {
		options = metav1.ListOptions{Limit: pageSize}
	}
	for {
		meta, err := f.readPage(ctx, options, each)
		if err != nil {
			return err
		}
		if meta.Continue == "" {
			f.version = meta.ResourceVersion
			f.freshness.confirm()
			return nil
		}
		options = metav1.ListOptions{Limit: pageSize, Continue: meta.Continue}
	}
}

func (f *feed[Object]) readPage(
	ctx context.Context, options metav1.ListOptions, each func(*Object),
) (metav1.ListMeta, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	alarm := time.AfterFunc(maxSilence, func() { cancel(fmt.Errorf("kube-apiserver sent nothing for %s", maxSilence)) })
	defer alarm.Stop()
	body, err := f.request(f.lists, options).Stream(ctx)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer func() { _ = body.Close() }()
	meta, err := readList(watchedReader{body, alarm}, f.listKind, pruning(f.mask, f.unmarshal), each)
	if err != nil {
		return meta, fmt.Errorf("reading the list of %s: %w", f.resource, err)
	}
	return meta, nil
}

// watchedReader resets the alarm at each read, so the alarm fires only if one read takes maxSilence.
type watchedReader struct {
	io.Reader
	alarm *time.Timer
}

func (r watchedReader) Read(p []byte) (int, error) {
	r.alarm.Reset(maxSilence)
	return r.Reader.Read(p)
}
