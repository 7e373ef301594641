// Package bootstraptoken replaces and revokes the bootstrap tokens of a running cluster. The agent and kubekiln token both
// use it, so that they order their changes by the same generation record.
package bootstraptoken

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubekiln/kubekiln/internal/client/apply"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// recordName is the ConfigMap in kube-system that stores the cluster's generation and the names of that
// generation's token Secrets.
const recordName = "kubekiln-bootstrap"

// ErrSuperseded means that the cluster's tokens are of a later generation than the caller's.
var ErrSuperseded = errors.New("the cluster's tokens are newer")

// Set replaces all tokens that have config.TokenLabel with secrets, which must cover all roles. If the cluster has
// a later generation, it adds nothing and returns ErrSuperseded.
func Set(ctx context.Context, c *kube.Client, generation int, secrets []*kube.Object) error {
	if err := RecordGeneration(ctx, c, generation, secrets); err != nil {
		return err
	}
	if err := denyReplacedTokens(ctx, c, secrets); err != nil {
		return err
	}
	var failures []error
	for _, secret := range secrets {
		failures = append(failures, apply.Object(ctx, c, secret))
	}
	return errors.Join(append(failures, revokeUnlisted(ctx, c))...)
}

// denyReplacedTokens denies the pending requests of each token that keeps its ID and gets another secret.
// A request names only the ID, so the approver cannot distinguish the two.
func denyReplacedTokens(ctx context.Context, c *kube.Client, secrets []*kube.Object) error {
	present, err := c.Secrets(metav1.NamespaceSystem).WithLabels(config.TokenLabel).List(ctx)
	if err != nil {
		return fmt.Errorf("list the tokens: %w", err)
	}
	for _, old := range present {
		if slices.ContainsFunc(secrets, func(secret *kube.Object) bool {
			value, _, _ := unstructured.NestedString(secret.Object, "stringData", "token-secret")
			return secret.GetName() == old.Name && value != string(old.Data["token-secret"])
		}) {
			if err := denyPendingRequests(ctx, c, old.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// RecordGeneration records generation and the names of its secrets. It returns ErrSuperseded if the cluster has a later one.
func RecordGeneration(ctx context.Context, c *kube.Client, generation int, secrets []*kube.Object) error {
	names := make([]string, len(secrets))
	for i, secret := range secrets {
		names[i] = secret.GetName()
	}
	data := map[string]string{"generation": strconv.Itoa(generation), "tokens": strings.Join(names, " ")}
	records := c.ConfigMaps(metav1.NamespaceSystem)
	for {
		record, err := records.Get(ctx, recordName)
		if apierrors.IsNotFound(err) {
			_, err = records.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: recordName}, Data: data})
		} else if err == nil {
			if err := checkNotSuperseded(record, generation); err != nil {
				return err
			}
			record.Data = data
			_, err = records.Update(ctx, recordName, record)
		}
		if err == nil {
			return nil
		}
		if !apierrors.IsAlreadyExists(err) && !apierrors.IsConflict(err) {
			return fmt.Errorf("record the tokens' generation: %w", err)
		}
	}
}

func checkNotSuperseded(record *corev1.ConfigMap, generation int) error {
	current, err := strconv.Atoi(record.Data["generation"])
	if err != nil {
		return fmt.Errorf("read the generation in the ConfigMap kube-system/%s: %w", recordName, err)
	}
	if current > generation {
		return fmt.Errorf("%w: the cluster has generation %d, and the local generation is %d", ErrSuperseded, current, generation)
	}
	return nil
}

// revokeUnlisted uses the current record, not the caller's list, so that when two generations race, the one that
// finishes last deletes the older generation's tokens.
func revokeUnlisted(ctx context.Context, c *kube.Client) error {
	secrets := c.Secrets(metav1.NamespaceSystem)
	present, err := secrets.WithLabels(config.TokenLabel).List(ctx)
	if err != nil {
		return fmt.Errorf("list the tokens: %w", err)
	}
	record, err := c.ConfigMaps(metav1.NamespaceSystem).Get(ctx, recordName)
	if err != nil {
		return fmt.Errorf("read the list of tokens: %w", err)
	}
	listed := strings.Fields(record.Data["tokens"])
	for _, secret := range present {
		if !slices.Contains(listed, secret.Name) {
			if err := secrets.Delete(ctx, secret.Name); err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("revoke %s: %w", secret.Name, err)
			}
			if err := denyPendingRequests(ctx, c, secret.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// IsTokenSecret reports whether object is the Secret of a token that kubekiln manages.
func IsTokenSecret(object *kube.Object) bool {
	_, labelled := object.GetLabels()[config.TokenLabel]
	return labelled && object.GetKind() == "Secret"
}
