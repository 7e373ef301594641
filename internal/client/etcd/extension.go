package etcd

import "context"

// AdminCommonName is the subject of the workstation's client certificate. For that client only,
// kubekiln-node relays the gateway's methods to its local member.
const AdminCommonName = "kubekiln-admin"

// Methods that kubekiln-node serves in addition to the relayed ones.
const (
	// MaintenanceStateMethod returns a MaintenanceState to any client of the etcd CA.
	MaintenanceStateMethod = "kubekiln/maintenance-state"
	// SetQuotaMethod takes a QuotaRequest from the workstation.
	SetQuotaMethod = "kubekiln/set-quota"
)

// MaintenanceState is the response of MaintenanceStateMethod.
type MaintenanceState struct {
	// Defragmenting is set from before the member queries its peers until its defragmentation ends.
	Defragmenting bool `json:"defragmenting"`
}

// QuotaRequest is the request of SetQuotaMethod.
type QuotaRequest struct {
	Bytes int64 `json:"bytes"`
}

// GetMaintenanceState requires that c.URL is that of kubekiln-node.
func (c Client) GetMaintenanceState(ctx context.Context) (MaintenanceState, error) {
	return Call[MaintenanceState](ctx, c, MaintenanceStateMethod, struct{}{})
}

// SetQuota restarts the member with a new quota, unless it has that quota already. It requires that
// c.URL is that of kubekiln-node.
func (c Client) SetQuota(ctx context.Context, bytes int64) error {
	_, err := Call[struct{}](ctx, c, SetQuotaMethod, QuotaRequest{bytes})
	return err
}
