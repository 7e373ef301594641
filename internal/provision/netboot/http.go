package netboot

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/pxe"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

const (
	configPath    = "config.ign"
	reportPath    = "report"
	maxReportSize = 1024
	// installIDParameter is the query parameter in which an installer sends back the install ID that it was started with.
	installIDParameter = "install-id"
	// clientTimeout limits the time for a client to send a request, or to receive one chunk of a response.
	clientTimeout = 30 * time.Second
)

// exitScript returns control to the firmware. It exits with 1, because UEFI tries its next boot device only after a failure.
var exitScript = "#!ipxe\necho " + console.Sprintf(console.NetbootInstalled, "this node is installed") + "\nexit 1\n"

// forbiddenError is an error whose message is sent to the client with status 403.
type forbiddenError string

func (e forbiddenError) Error() string { return string(e) }

func (s *Server) serveHTTP(ctx context.Context, l net.Listener) error {
	server := &http.Server{
		Handler: s.newHandler(), ReadTimeout: clientTimeout, WriteTimeout: clientTimeout, MaxHeaderBytes: 8 << 10,
		ErrorLog: log.New(io.Discard, "", 0),
	}
	context.AfterFunc(ctx, func() { server.Close() })
	return server.Serve(l)
}

func (s *Server) newHandler() http.Handler {
	mux := http.NewServeMux()
	route := func(pattern string, handle func(http.ResponseWriter, *http.Request, client) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			c, err := s.findClient(r.PathValue("mac"))
			if err == nil {
				err = handle(w, r, c)
			}
			switch {
			case err == nil:
			case errors.Is(err, errNotFound):
				http.NotFound(w, r)
			case errors.As(err, new(forbiddenError)):
				s.logClientStatus(c.String(), "rejected request from %s: %v", getRemoteAddress(r), err)
				http.Error(w, err.Error(), http.StatusForbidden)
			default:
				s.logClientStatus(c.String(), "%v", err)
				http.Error(w, "see the output of kubekiln serve", http.StatusInternalServerError)
			}
		})
	}
	route("GET /{mac}/{file}", s.getFile)
	route("GET /{mac}/"+configPath, s.getConfig)
	route("POST /{mac}/"+reportPath, s.postReport)
	return mux
}

func (s *Server) getFile(w http.ResponseWriter, r *http.Request, c client) error {
	name := r.PathValue("file")
	entry, err := s.State.GetEntry(c.getIdentity())
	if err != nil {
		return err
	}
	if name == pxe.Script && entry.Status == Installed {
		s.logClientStatus(c.String(), "is installed, so it boots from its disk (--rearm %s serves it again)", c)
		sendContent(w, r, extent.FromBytes([]byte(exitScript)))
		return nil
	}
	serverIP := s.sockets.IPv4
	if c.Name != "" && !slices.ContainsFunc(c.Addresses, netip.Addr.Is4) && s.sockets.IPv6.IsValid() {
		serverIP = s.sockets.IPv6
	}
	url, query := s.sockets.URL(serverIP)+"/", "?"+installIDParameter+"="+entry.InstallID.String()
	content, err := s.loadFile(c, name, Installer{url + c.getFilePath(configPath) + query, url + c.getFilePath(reportPath) + query, entry})
	if err != nil {
		return err
	}
	s.logClientStatus(c.String(), "fetching %s", name)
	sendContent(w, r, content)
	return nil
}

func (s *Server) loadFile(c client, name string, installer Installer) (extent.Map, error) {
	files, err := c.Files(installer)
	if err == nil && files[name].Size == 0 {
		err = errNotFound
	}
	return files[name], err
}

func (s *Server) getConfig(w http.ResponseWriter, r *http.Request, c client) error {
	if err := c.authorizeRequest(r); err != nil {
		return err
	}
	entry, err := s.State.GetEntry(c.getIdentity())
	if err != nil {
		return err
	}
	if entry.Status == Installed {
		return forbiddenError("the node is installed: `kubekiln serve --rearm " + c.String() + "` serves its config again")
	}
	installID, err := parseInstallID(r)
	if err != nil {
		return err
	}
	// The installer fetches the config before it writes, so this stops the erase.
	if installID != nil && *installID != uuid.Nil && *installID != entry.InstallID {
		return forbiddenError("this reinstall request was cancelled or replaced: restart the machine")
	}
	config, err := c.Config()
	if err != nil {
		return err
	}
	if query := r.URL.Query(); query.Has(slot.PublicKeyParameter) {
		if config, err = slot.EncryptConfig(query.Get(slot.PublicKeyParameter), config); err != nil {
			return forbiddenError(slot.PublicKeyParameter + " is invalid: " + err.Error())
		}
	}
	s.logClientStatus(c.String(), "config sent to %s", getRemoteAddress(r))
	w.Header().Set("Cache-Control", "no-store")
	sendContent(w, r, extent.FromBytes(config))
	return nil
}

func (s *Server) postReport(_ http.ResponseWriter, r *http.Request, c client) error {
	if err := c.authorizeRequest(r); err != nil {
		return err
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxReportSize))
	if err != nil {
		return err
	}
	report := strings.TrimSpace(string(body))
	if report == slot.ReportInstalled {
		installID, err := parseInstallID(r)
		if err != nil {
			return err
		}
		// Ignore request cancellation, so that a client timeout does not lose the report.
		recorded, err := s.State.recordInstalled(context.WithoutCancel(r.Context()), c.getIdentity(), installID)
		if err != nil {
			return err
		}
		if !recorded {
			report += ", by an installer that started before --reinstall: that request is still pending"
		}
	}
	s.logClientStatus(c.String(), "%s", report)
	return nil
}

// parseInstallID returns the request's installIDParameter, or nil if it has none.
func parseInstallID(r *http.Request) (*uuid.UUID, error) {
	query := r.URL.Query()
	if !query.Has(installIDParameter) {
		return nil, nil
	}
	id, err := uuid.Parse(query.Get(installIDParameter))
	if err != nil {
		return nil, forbiddenError(installIDParameter + " is not a UUID")
	}
	return &id, nil
}

// authorizeRequest rejects a request for a named node unless its source address is one of the node's Addresses.
func (c client) authorizeRequest(r *http.Request) error {
	if c.Name != "" && !slices.Contains(c.Addresses, getRemoteAddress(r)) {
		return forbiddenError("the source address is not a declared address of the node")
	}
	return nil
}

func getRemoteAddress(r *http.Request) netip.Addr {
	from, _ := netip.ParseAddrPort(r.RemoteAddr)
	return from.Addr().Unmap()
}
