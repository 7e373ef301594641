#!/usr/bin/env bash
# Checks the cluster that $KUBECONFIG selects: every node is Ready, a pod runs on each schedulable node, the pods reach
# each other, a Service responds at its DNS name, and logs and exec work.
set -euo pipefail
image=${SMOKE_IMAGE:-registry.test/busybox:lab}

# wait_until DESCRIPTION COMMAND... retries the command until it succeeds, for at most ten minutes.
wait_until() {
  local description=$1 output deadline=$((SECONDS + 600))
  shift
  until output=$("$@" 2>&1); do
    if ((SECONDS > deadline)); then
      echo "FAILED: $description: $output" >&2
      kubectl get nodes,pods --all-namespaces -o wide >&2
      exit 1
    fi
    sleep 2
  done
  echo "ok: $description"
}

apply_workload() {
  kubectl apply --server-side --validate=false -f - <<EOF
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: smoke}
spec:
  selector: {matchLabels: {app: smoke}}
  template:
    metadata: {labels: {app: smoke}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: web
          image: $image
          command: [sh, -c, 'hostname >/tmp/index.html; echo "serving on \$(hostname)"; exec httpd -f -p 8080 -h /tmp']
---
apiVersion: v1
kind: Service
metadata: {name: smoke}
spec:
  selector: {app: smoke}
  ports: [{port: 80, targetPort: 8080}]
EOF
}

# output_contains TEXT COMMAND... succeeds if the command's output contains TEXT.
output_contains() {
  local text=$1 output
  shift
  output=$("$@") && echo "$output" && [[ $output == *"$text"* ]]
}
fetch_from_pod() { kubectl exec "$1" -- timeout 20 wget -q -O - "$2"; }

wait_until "every node is Ready" kubectl wait --for=condition=Ready nodes --all --timeout=30s
wait_until "the workload is accepted" apply_workload
wait_until "a pod runs on each schedulable node" kubectl rollout status daemonset/smoke --timeout=30s

pods=$(kubectl get pods -l app=smoke -o jsonpath='{range .items[*]}{.metadata.name} {.status.podIP}{"\n"}{end}')
[ -n "$pods" ] || { echo "FAILED: no node is schedulable" >&2; exit 1; }
while read -r from _; do
  wait_until "kubectl logs $from" output_contains "serving on $from" kubectl logs "$from"
  while read -r to address; do
    [ "$to" != "$from" ] || continue
    [[ $address != *:* ]] || address="[$address]"
    wait_until "$from reaches $to at $address" output_contains "$to" fetch_from_pod "$from" "http://$address:8080/"
  done <<<"$pods"
  wait_until "$from reaches the Service by its DNS name" output_contains smoke- fetch_from_pod "$from" http://smoke.default.svc/
done <<<"$pods"

kubectl get nodes -o wide
kubectl get pods --all-namespaces -o wide
