package secretsfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"

	"github.com/kubekiln/kubekiln/cluster"
)

// The environment variables that contain the age key or the path of its file.
const (
	ageKeyVariable     = "KUBEKILN_AGE_KEY"
	ageKeyFileVariable = "KUBEKILN_AGE_KEY_FILE"
)

func isEncrypted(data []byte) bool { return bytes.HasPrefix(data, []byte(armor.Header)) }

// formatRecipientsHeader returns the first line of the plaintext. It allows detecting changed recipients: an age file does not
// identify them, and encrypting again on every build would change its bytes.
func formatRecipientsHeader(recipients []string) []byte {
	return fmt.Appendf(nil, "# Encrypted to %s\n", strings.Join(slices.Sorted(slices.Values(recipients)), " "))
}

// CheckRecipients returns a cluster.Problem for each entry of secrets.ageRecipients that is not an age public key.
func CheckRecipients(c *cluster.Cluster) error {
	_, err := parseAgeRecipients(c)
	return err
}

func parseAgeRecipients(c *cluster.Cluster) ([]age.Recipient, error) {
	var recipients []age.Recipient
	var problems []error
	for i, text := range c.Secrets.AgeRecipients {
		parsed, err := age.ParseRecipients(strings.NewReader(text))
		if err != nil {
			problems = append(problems, c.Problemf(fmt.Sprintf("secrets.ageRecipients[%d]", i),
				"is not an age public key; copy the age1... line that age-keygen prints"))
		}
		recipients = append(recipients, parsed...)
	}
	return recipients, errors.Join(problems...)
}

func encryptSecrets(c *cluster.Cluster, plaintext []byte) ([]byte, error) {
	recipients, err := parseAgeRecipients(c)
	if err != nil {
		return nil, err
	}
	var ciphertext bytes.Buffer
	text := armor.NewWriter(&ciphertext)
	w, err := age.Encrypt(text, recipients...)
	if err != nil {
		return nil, c.Problemf("secrets.ageRecipients", "%v", err)
	}
	_, err = w.Write(append(formatRecipientsHeader(c.Secrets.AgeRecipients), plaintext...))
	if err := errors.Join(err, w.Close(), text.Close()); err != nil {
		return nil, fmt.Errorf("encrypt the secrets: %w", err)
	}
	return ciphertext.Bytes(), nil
}

func decryptSecrets(ciphertext []byte) ([]byte, error) {
	keys := os.Getenv(ageKeyVariable)
	if path := os.Getenv(ageKeyFileVariable); path != "" {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", ageKeyFileVariable, err)
		}
		keys += "\n" + string(data)
	}
	identities, err := age.ParseIdentities(strings.NewReader(keys))
	if err != nil {
		return nil, fmt.Errorf("set %s to your age key, AGE-SECRET-KEY-..., or %s to its file", ageKeyVariable, ageKeyFileVariable)
	}
	r, err := age.Decrypt(armor.NewReader(bytes.NewReader(ciphertext)), identities...)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}
