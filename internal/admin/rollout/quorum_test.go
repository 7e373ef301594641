package rollout

import (
	"fmt"
	"testing"

	"github.com/kubekiln/kubekiln/internal/admin/etcdadmin"
)

// parseMembers returns m0, m1... from letters: o for healthy, x for unreachable, ! for an alarm, l for a learner, - for absent.
func parseMembers(letters string) (members []etcdadmin.Member) {
	for i, letter := range letters {
		m := map[rune]etcdadmin.Member{
			'o': {State: etcdadmin.Follower}, 'x': {State: etcdadmin.Unreachable}, '!': {State: etcdadmin.Leader, Problem: "NOSPACE"},
			'l': {State: etcdadmin.Learner}, '-': {State: etcdadmin.Absent},
		}[letter]
		m.Name = fmt.Sprint("m", i)
		members = append(members, m)
	}
	return members
}

func TestCheckQuorumWithoutFirstMember(t *testing.T) {
	for letters, expected := range map[string][2]bool{ // Without and with --allow-outage.
		"ooo": {true, true}, "xoo": {true, true}, "ooo--": {true, true}, "oooox": {true, true},
		"oox": {}, "oo!": {}, "ooox": {}, "oooxx": {}, "ox": {},
		"o": {false, true}, "oo": {false, true}, "ool": {false, true},
	} {
		for i, allow := range []bool{false, true} {
			if err := checkQuorumWithout(parseMembers(letters), "m0", allow); (err == nil) != expected[i] {
				t.Errorf("%s, allowOutage=%t: got %v, expected success=%t", letters, allow, err, expected[i])
			}
		}
	}
}

func TestOnlyLastMemberPinsEtcd(t *testing.T) {
	n := newTestNode("m0", cp, 36, 37, true)
	s := Step{Node: n, To: n.Desired}
	for third, expected := range map[string]bool{"3.6.18": false, "3.7.4": true, "": true} {
		members := []etcdadmin.Member{{Name: "m0", Version: "3.6.18"}, {Name: "m1", Version: "3.7.4"}, {Name: "m2", Version: third}}
		if actual := completesMinorUpgrade(members, s); actual != expected {
			t.Errorf("with a third member at %q: got %v, expected %v", third, actual, expected)
		}
	}
	if s.To = &n.Status.Running.Release; completesMinorUpgrade(nil, s) {
		t.Error("etcd is pinned although its version does not change")
	}
}
