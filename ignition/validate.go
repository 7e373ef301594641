package ignition

import (
	"github.com/coreos/ignition/v2/config/shared/errors"
	"github.com/coreos/ignition/v2/config/v3_3/types"
	"github.com/coreos/vcontext/path"
	"github.com/coreos/vcontext/report"
)

// validateConfig calls the Ignition validators for the fields that Render can make invalid. Ignition discovers validators by
// reflection, which takes longer than the rest of a build.
func validateConfig(c types.Config) (r report.Report) {
	type entryID struct{ list, key string }
	seen := map[entryID]bool{}
	registerEntry := func(list, key string) path.ContextPath {
		p := path.New("json", list, key)
		if seen[entryID{list, key}] {
			r.AddOnError(p, errors.ErrDuplicate)
		}
		seen[entryID{list, key}] = true
		return p
	}
	r.Merge(c.Validate(path.New("json")))
	r.Merge(c.Storage.Validate(path.New("json", "storage")))
	r.Merge(c.Systemd.Validate(path.New("json", "systemd")))
	for _, f := range c.Storage.Files {
		r.Merge(f.Node.Validate(registerEntry("files", f.Path)))
	}
	for _, l := range c.Storage.Links {
		r.Merge(l.Validate(registerEntry("files", l.Path)))
	}
	for _, u := range c.Systemd.Units {
		r.Merge(u.Validate(registerEntry("units", u.Name)))
	}
	for _, u := range c.Passwd.Users {
		registerEntry("users", u.Name)
		for _, key := range u.SSHAuthorizedKeys {
			registerEntry(u.Name+"'s keys", string(key))
		}
	}
	return r
}
