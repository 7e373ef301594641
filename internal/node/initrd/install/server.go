package install

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/client/download"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// bootServer is the boot server of a network boot. Its URLs are empty on an ISO.
type bootServer struct{ configURL, reportURL string }

// reportStatus logs a progress message on the console and posts it to the server.
func (s bootServer) reportStatus(ctx context.Context, code console.Code, format string, args ...any) {
	console.Printf(code, format, args...)
	s.postReport(ctx, 1, fmt.Sprintf(format, args...))
}

// postReport posts line to the server, with at most maxAttempts attempts. A failure is logged and does not stop the installation.
func (s bootServer) postReport(ctx context.Context, maxAttempts int, line string) {
	if s.reportURL == "" {
		return
	}
	err := download.Client{Attempts: maxAttempts}.Retry(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.reportURL, strings.NewReader(line))
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode >= http.StatusMultipleChoices {
			return fmt.Errorf("unexpected HTTP status %s", response.Status)
		}
		return nil
	})
	if err != nil {
		console.Printf(console.InstallReportFailed, "cannot post the status to the boot server: %v", err)
	}
}

// fetchConfig fetches the node's config, and retries for as long as the server rejects the request.
func (s bootServer) fetchConfig(ctx context.Context, encrypted bool) ([]byte, error) {
	s.reportStatus(ctx, console.InstallFetchingConfig, "fetching the config")
	client := download.Client{Log: func(format string, args ...any) { console.Printf(console.FetchRetrying, format, args...) }}
	if !encrypted {
		return client.FetchBytes(ctx, s.configURL, "")
	}
	configURL, err := url.Parse(s.configURL)
	if err != nil {
		return nil, err
	}
	key, err := slot.NewConfigKey()
	if err != nil {
		return nil, err
	}
	query := configURL.Query()
	query.Set(slot.PublicKeyParameter, key.EncodePublicKey())
	configURL.RawQuery = query.Encode()
	ciphertext, err := client.FetchBytes(ctx, configURL.String(), "")
	if err != nil {
		return nil, err
	}
	return key.DecryptConfig(ciphertext)
}
