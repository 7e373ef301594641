package cluster

import (
	"fmt"
	"strconv"
)

// EtcdQuotaFlag is the etcd flag that limits the size of the database.
const EtcdQuotaFlag = "quota-backend-bytes"

// ParseQuota returns the value of EtcdQuotaFlag in Args. 0 selects etcd's default, and a negative
// value disables the quota.
func (e *Etcd) ParseQuota() (int64, error) {
	text := e.Args[EtcdQuotaFlag]
	if text == nil {
		return 0, nil
	}
	// Base 0 matches the flag package, which etcd uses.
	quota, err := strconv.ParseInt(*text, 0, 64)
	if err != nil {
		return 0, fmt.Errorf("%s is %q, expected an integer byte count such as 4294967296", EtcdQuotaFlag, *text)
	}
	return quota, nil
}
