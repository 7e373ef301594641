//go:build linux

package cloudmeta

import (
	"context"
	"encoding/xml"
	"net/http"
)

// WireServerURL is the endpoint of the Azure fabric for guest VMs.
const WireServerURL = "http://168.63.129.16"

// ReportReady reports successful provisioning to Azure, which otherwise marks the machine as failed.
func (m Machine) ReportReady(ctx context.Context, wireServer string) error {
	s := m.newSession(ctx)
	s.header.Set("x-ms-agent-name", "kubekiln")
	s.header.Set("x-ms-version", "2012-11-30")
	var goal struct {
		Incarnation string
		Container   string `xml:"Container>ContainerId"`
		Instance    string `xml:"Container>RoleInstanceList>RoleInstance>InstanceId"`
	}
	responseBody := s.do(http.MethodGet, wireServer+"/machine/?comp=goalstate", "")
	if s.err != nil {
		return s.err
	}
	if err := xml.Unmarshal([]byte(responseBody), &goal); err != nil {
		return err
	}
	report, err := xml.Marshal(struct {
		XMLName     xml.Name `xml:"Health"`
		Incarnation string   `xml:"GoalStateIncarnation"`
		Container   string   `xml:"Container>ContainerId"`
		Instance    string   `xml:"Container>RoleInstanceList>Role>InstanceId"`
		State       string   `xml:"Container>RoleInstanceList>Role>Health>State"`
	}{Incarnation: goal.Incarnation, Container: goal.Container, Instance: goal.Instance, State: "Ready"})
	if err != nil {
		return err
	}
	s.header.Set("Content-Type", "text/xml; charset=utf-8")
	s.do(http.MethodPost, wireServer+"/machine?comp=health", xml.Header+string(report))
	return s.err
}
