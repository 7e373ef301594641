package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/kubekiln/kubekiln/internal/lib/retry"
)

// relistBackoff spreads the lists of all clients that lost the same API server, so its jitter is wider than that of
// package retry. It restarts once a watch has lasted for relistBackoffReset.
var relistBackoff = wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 10, Cap: 5 * time.Second}

const relistBackoffReset = time.Minute

// StartWatch returns a cache of the collection that is updated until ctx ends. The watch reconnects after any API outage.
func (r Resource[T]) StartWatch(ctx context.Context) *WatchCache[T] {
	watchCache := newWatchCache[T]()
	// Callers report Snapshot's error, so the reflector's log would only repeat it on the console.
	go r.runReflector(klog.NewContext(ctx, klog.Logger{}), watchCache)
	return watchCache
}

// runReflector replaces Reflector.Run, which exposes no errors and delays a boot by up to a minute.
func (r Resource[T]) runReflector(ctx context.Context, watchCache *WatchCache[T]) {
	source := &listWatcher[T]{resource: r}
	listWatch := &cache.ListWatch{ListWithContextFunc: source.list, WatchFuncWithContext: source.watch}
	reflector := cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(listWatch, source),
		new(T), reflectorStore[T]{watchCache}, cache.ReflectorOptions{Name: r.path})
	backoff := relistBackoff
	for failingSince := time.Now(); ; {
		attempt := time.Now()
		source.watchedSince, source.lastError = time.Time{}, nil
		err := reflector.ListAndWatchWithContext(ctx)
		if ctx.Err() != nil {
			return
		}
		watchCache.update(func() { watchCache.err = cmp.Or(source.lastError, err, fmt.Errorf("the watch of %s ended", r.path)) })
		if !source.watchedSince.IsZero() {
			failingSince, attempt = time.Now(), time.Now()
			if time.Since(source.watchedSince) > relistBackoffReset {
				backoff = relistBackoff
			}
		}
		delay := retry.Adaptive().Delay(retry.Failure{Elapsed: time.Since(failingSince), Latency: time.Since(attempt)})
		if reflector.LastSyncResourceVersion() != "" {
			delay = max(delay, backoff.Step())
		}
		if !retry.Sleep(ctx, delay) {
			return
		}
	}
}

// listWatcher sends the requests of one reflector.
type listWatcher[T any] struct {
	resource Resource[T]
	// watchedSince is when the first watch after the last list was opened.
	watchedSince time.Time
	// lastError is the error of a failed request, without the reflector's prefix.
	lastError error
}

// IsWatchListSemanticsUnSupported makes the reflector use paginated lists, which every API server serves.
func (*listWatcher[T]) IsWatchListSemanticsUnSupported() bool { return true }

// list ignores the reflector's resourceVersion: with "0" the server neither paginates nor guarantees current data.
func (s *listWatcher[T]) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	all, err := s.resource.listAll(ctx)
	if s.lastError = err; err != nil {
		return nil, err
	}
	result := &internalversion.List{ListMeta: all.Metadata}
	for _, item := range all.Items {
		result.Items = append(result.Items, any(item).(runtime.Object))
	}
	return result, nil
}

// errWatchFailed is never retriable, so the reflector lists again. A resumed watch does not signal when it
// has caught up, and until then Snapshot must report an error.
var errWatchFailed = errors.New("the watch request failed")

func (s *listWatcher[T]) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(*options.TimeoutSeconds)*time.Second+stallTimeout)
	stream, err := s.resource.newListRequest().Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", options.ResourceVersion).Param("timeoutSeconds", fmt.Sprint(*options.TimeoutSeconds)).Stream(ctx)
	if err != nil {
		cancel()
		s.lastError = err
		return nil, errWatchFailed
	}
	if s.watchedSince.IsZero() {
		s.watchedSince = time.Now()
	}
	decoder := eventDecoder[T]{events: json.NewDecoder(stream), stream: stream, cancel: cancel}
	return watch.NewStreamWatcherWithLogger(klog.FromContext(ctx), decoder, apierrors.NewClientErrorReporter(0, "GET", "")), nil
}

// eventDecoder is a watch.Decoder that needs no scheme.
type eventDecoder[T any] struct {
	events *json.Decoder
	stream io.Closer
	cancel context.CancelFunc
}

func (d eventDecoder[T]) Decode() (watch.EventType, runtime.Object, error) {
	var event metav1.WatchEvent
	if err := d.events.Decode(&event); errors.Is(err, io.EOF) {
		return "", nil, io.EOF
	} else if err != nil {
		// StreamWatcher would treat a broken connection as a normal end, and the watch would be resumed.
		return watch.Error, &metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}, nil //nolint:nilerr // The event carries err.
	}
	eventType, object := watch.EventType(event.Type), any(new(T)).(runtime.Object)
	if eventType == watch.Error {
		object = &metav1.Status{}
	}
	return eventType, object, json.Unmarshal(event.Object.Raw, object)
}

func (d eventDecoder[T]) Close() {
	d.cancel()
	_ = d.stream.Close()
}
