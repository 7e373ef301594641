# The cloud controller initialises new nodes and deletes those whose instance no longer exists. Services of
# type LoadBalancer need its service controller, and more permissions here and in IAM.
apiVersion: v1
kind: ServiceAccount
metadata: {name: aws-controller, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: aws-controller}
rules:
  - {apiGroups: [""], resources: [nodes, nodes/status], verbs: [get, list, watch, update, patch, delete]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, update, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: aws-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: aws-controller}
subjects: [{kind: ServiceAccount, name: aws-controller, namespace: kube-system}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: aws-controller, namespace: kube-system}
spec:
  selector: {matchLabels: {app: aws-controller}}
  template:
    metadata: {labels: {app: aws-controller}}
    spec:
      serviceAccountName: aws-controller
      hostNetwork: true
      priorityClassName: system-cluster-critical
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations: [{operator: Exists}]
      containers:
        - name: controller
          image: registry.k8s.io/provider-aws/cloud-controller-manager:v1.37.0
          args:
            - --cloud-provider=aws
            - --controllers=cloud-node,cloud-node-lifecycle
            - --secure-port=0
