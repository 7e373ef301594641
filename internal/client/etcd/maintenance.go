package etcd

import (
	"context"
	"slices"
	"strings"
)

// DefaultQuota is etcd's database size limit when --quota-backend-bytes is 0 or unset.
const DefaultQuota = 2 << 30

const noSpaceAlarm = "NOSPACE"

// HasNoSpaceAlarm reports whether any member has raised NOSPACE. While it is active, every member
// rejects puts and lease grants, and still serves reads, deletes and compactions.
func (s Status) HasNoSpaceAlarm() bool {
	return slices.ContainsFunc(s.Errors, func(text string) bool { return strings.Contains(text, noSpaceAlarm) })
}

// Compact discards the history before revision on all members, and waits until this member has
// freed the pages. A revision that is already compacted is not an error.
func (c Client) Compact(ctx context.Context, revision int64) error {
	_, err := Call[struct{}](ctx, c, "kv/compaction", struct {
		Revision int64 `json:"revision,string"`
		Physical bool  `json:"physical"`
	}{revision, true})
	if err != nil && strings.HasSuffix(err.Error(), "required revision has been compacted") {
		return nil
	}
	return err
}

// Defragment rewrites this member's database file without its free pages. The member blocks reads and
// writes meanwhile, and needs disk space for the copy.
func (c Client) Defragment(ctx context.Context) error {
	_, err := Call[struct{}](ctx, c, "maintenance/defragment", struct{}{})
	return err
}

type alarm struct {
	Action   string `json:"action"`
	MemberID ID     `json:"memberID,omitzero"`
	Type     string `json:"alarm,omitzero"`
}

// ClearNoSpaceAlarms deactivates the NOSPACE alarm of every member, including removed ones. Other
// alarm types stay active.
func (c Client) ClearNoSpaceAlarms(ctx context.Context) error {
	response, err := Call[struct{ Alarms []alarm }](ctx, c, "maintenance/alarm", alarm{Action: "GET"})
	if err != nil {
		return err
	}
	for _, active := range response.Alarms {
		if active.Type != noSpaceAlarm {
			continue
		}
		active.Action = "DEACTIVATE"
		if _, err := Call[struct{}](ctx, c, "maintenance/alarm", active); err != nil {
			return err
		}
	}
	return nil
}

// IsNearQuota reports whether a database is too large for its NOSPACE alarm to be cleared: at least
// 95% of quota. A negative quota is disabled.
func IsNearQuota(databaseSize, quota int64) bool {
	return quota > 0 && databaseSize >= quota-quota/20
}
