package release

import "sync"

// onceCache computes the value of each key once, without blocking other keys.
type onceCache[K comparable, V any] struct{ results sync.Map }

func (m *onceCache[K, V]) getOrCompute(key K, compute func() (V, error)) (V, error) {
	once, ok := m.results.Load(key)
	if !ok {
		once, _ = m.results.LoadOrStore(key, sync.OnceValues(compute))
	}
	return once.(func() (V, error))()
}
