package kube

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WatchCache is an in-memory copy of a collection that a watch keeps current.
type WatchCache[T any] struct {
	mu      sync.Mutex
	items   map[string]*T
	err     error
	changed chan struct{}
}

func newWatchCache[T any]() *WatchCache[T] {
	return &WatchCache[T]{err: errors.New("the API server has not responded yet"), changed: make(chan struct{})}
}

// Snapshot returns the objects, sorted by namespace and name, and a channel that is closed at the next change. The
// objects are shared and must not be modified. While the watch is down, err is the cause and items is the last known
// state.
func (c *WatchCache[T]) Snapshot() (items []*T, changed <-chan struct{}, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(c.items)) {
		items = append(items, c.items[key])
	}
	return items, c.changed, c.err
}

// WaitUntil blocks until done returns true for a current snapshot. If ctx ends first, it returns the cause.
func (c *WatchCache[T]) WaitUntil(ctx context.Context, done func([]*T) bool) error {
	for {
		items, changed, err := c.Snapshot()
		if err == nil && done(items) {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return errors.Join(context.Cause(ctx), err)
		}
	}
}

func (c *WatchCache[T]) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	close(c.changed)
	c.changed = make(chan struct{})
}

// reflectorStore is the cache.ReflectorStore that writes to a WatchCache.
type reflectorStore[T any] struct{ watchCache *WatchCache[T] }

func (s reflectorStore[T]) Add(object any) error { return s.Update(object) }

func (s reflectorStore[T]) Update(object any) error {
	s.watchCache.update(func() { s.storeObject(object) })
	return nil
}

func (s reflectorStore[T]) Delete(object any) error {
	s.watchCache.update(func() { delete(s.watchCache.items, getObjectKey(object.(metav1.Object))) })
	return nil
}

func (s reflectorStore[T]) Replace(objects []any, _ string) error {
	s.watchCache.update(func() {
		s.watchCache.items, s.watchCache.err = make(map[string]*T, len(objects)), nil
		for _, object := range objects {
			s.storeObject(object)
		}
	})
	return nil
}

func (reflectorStore[T]) Resync() error { return nil }

// storeObject removes managedFields, which is often half of an object's size.
func (s reflectorStore[T]) storeObject(object any) {
	meta := object.(metav1.Object)
	meta.SetManagedFields(nil)
	s.watchCache.items[getObjectKey(meta)] = object.(*T)
}

func getObjectKey(meta metav1.Object) string { return meta.GetNamespace() + "/" + meta.GetName() }
