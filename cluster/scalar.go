package cluster

import (
	"fmt"
	"io/fs"
	"math"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// newScalarParser returns the function that sets v from text, or nil when v is not a scalar.
func newScalarParser(v reflect.Value, key *Key) func(string) error {
	switch p := v.Addr().Interface().(type) {
	case *bool:
		return newSetter(p, parseBool)
	case *int:
		return newSetter(p, func(s string) (int, error) { return parseInt(s, key.Range) })
	case *time.Duration:
		return newSetter(p, parseDuration)
	case *fs.FileMode:
		return newSetter(p, parseMode)
	case *netip.Addr:
		return newSetter(p, parseIP)
	case *netip.Prefix:
		return newSetter(p, parseCIDR)
	case *Address:
		return newSetter(p, parseAddress)
	case *MAC:
		return newSetter(p, parseMAC)
	case *HostPort:
		return newSetter(p, parseHostPort)
	case *PortRange:
		return newSetter(p, parsePortRange)
	case *Ports:
		return newSetter(p, parsePorts)
	case *Version:
		return newSetter(p, ParseVersion)
	case *Taint:
		return newSetter(p, parseTaint)
	case *SizeMatch:
		return newSetter(p, parseSizeMatch)
	}
	if v.Kind() != reflect.String {
		return nil
	}
	return func(s string) (err error) {
		switch {
		case s == "" && key.Default != "":
			s = key.Default
		case len(key.OneOf) > 0 && s != "":
			s, err = parseEnum(s, key.OneOf...)
		case s != "":
			s, err = checkFormat(key.format, s)
		}
		if err == nil {
			v.SetString(s)
		}
		return err
	}
}

// newSetter returns a function that stores parse's result in p. It ignores empty strings, which templates often produce.
func newSetter[T any](p *T, parse func(string) (T, error)) func(string) error {
	return func(s string) error {
		if s = strings.TrimSpace(s); s == "" {
			return nil
		}
		value, err := parse(s)
		if err == nil {
			*p = value
		}
		return err
	}
}

func parseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%s is neither true nor false; write one of those", quoteRedacted(s))
}

func parseInt(s string, bounds []string) (int, error) {
	minimum, _ := strconv.Atoi(bounds[0])
	maximum, _ := strconv.Atoi(bounds[1])
	n, err := strconv.Atoi(s)
	switch {
	case err == nil && n >= minimum && n <= maximum:
		return n, nil
	case minimum == maximum:
		return 0, fmt.Errorf("%s is not supported by this kubekiln; write %d, or upgrade kubekiln", quoteRedacted(s), minimum)
	}
	return 0, fmt.Errorf("%s is not allowed; write an integer from %d to %d", quoteRedacted(s), minimum, maximum)
}

func parseDuration(s string) (time.Duration, error) {
	d, err := time.ParseDuration(s)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%s is not a duration; write hours, minutes or seconds, such as 24h or 4m30s", quoteRedacted(s))
	}
	return d, nil
}

func parseMode(s string) (fs.FileMode, error) {
	mode, err := strconv.ParseUint(strings.TrimPrefix(s, "0o"), 8, 9)
	if err != nil {
		return 0, fmt.Errorf("%s is not a file mode; write octal permissions up to 0777, such as 0644", quoteRedacted(s))
	}
	return fs.FileMode(mode), nil
}

func parseTaint(s string) (Taint, error) {
	pair, effect, ok := strings.Cut(s, ":")
	if !ok {
		return Taint{}, fmt.Errorf("%s has no effect; write key=value:NoSchedule", quoteRedacted(s))
	}
	key, value, _ := strings.Cut(pair, "=")
	if err := checkQualifiedName(key); err != nil {
		return Taint{}, err
	}
	if _, err := checkFormat("label value", value); err != nil {
		return Taint{}, err
	}
	effect, err := parseEnum(effect, "NoSchedule", "PreferNoSchedule", "NoExecute")
	return Taint{Key: key, Value: value, Effect: effect}, err
}

// sizeTolerance is the allowed relative deviation of a disk's size from its nominal size.
const sizeTolerance = 0.02

func parseSizeMatch(s string) (SizeMatch, error) {
	amount := strings.TrimLeft(s, "<>=")
	operator := s[:len(s)-len(amount)]
	amount = strings.ToLower(strings.TrimSpace(amount))
	number := strings.TrimRight(amount, "kmgtpib")
	unit := amount[len(number):]
	size, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	isValidUnit := unit == "b"
	for i, prefix := range []string{"k", "m", "g", "t", "p"} {
		switch strings.TrimSuffix(unit, "b") {
		case prefix:
			size, isValidUnit = size*math.Pow(1000, float64(i+1)), true
		case prefix + "i":
			size, isValidUnit = size*math.Pow(1024, float64(i+1)), true
		}
	}
	if err == nil && isValidUnit && size >= 512 && size < 1<<62 {
		switch n := int64(size); operator {
		case "", "=":
			return SizeMatch{Min: int64(size * (1 - sizeTolerance)), Max: int64(size * (1 + sizeTolerance))}, nil
		case ">=":
			return SizeMatch{Min: n}, nil
		case ">":
			return SizeMatch{Min: n + 1}, nil
		case "<=":
			return SizeMatch{Max: n}, nil
		case "<":
			return SizeMatch{Max: n - 1}, nil
		}
	}
	return SizeMatch{}, fmt.Errorf(`%s is not a disk size; write 480GB, ">=1TB" or "<100GiB"`, quoteRedacted(s))
}
