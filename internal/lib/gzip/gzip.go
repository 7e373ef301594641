// Package gzip compresses and decompresses user data.
package gzip

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"sync"
)

// MaxSize limits the decompressed size, so that a decompression bomb cannot exhaust memory.
const MaxSize = 64 << 20

// Writers are pooled because each has a megabyte of tables, too much to allocate for each of thousands of machines.
var writers = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestCompression)
	return w
}}

// Compress gzips data deterministically: the header contains no file name and no timestamp.
func Compress(data []byte) []byte {
	var out bytes.Buffer
	w := writers.Get().(*gzip.Writer)
	defer writers.Put(w)
	w.Reset(&out)
	// Writing to memory does not fail.
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

// Decompress is the inverse of Compress.
func Decompress(data []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	data, err = io.ReadAll(io.LimitReader(r, MaxSize+1))
	if len(data) > MaxSize {
		return nil, fmt.Errorf("the data decompresses to more than %d MiB", MaxSize>>20)
	}
	return data, err
}
