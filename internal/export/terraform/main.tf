# Written by kubekiln export terraform. This file is the same for every cluster; cluster.json has the rest.

terraform {
  required_version = ">= 1.4"
}

variable "machine_ids" {
  description = "The IDs of the machines that you create, by node name. If it is not empty, id and kubeconfig wait until every named node is Ready, and again whenever a machine is replaced."
  type        = map(string)
  default     = {}
}

variable "wait_command" {
  description = "The command that waits for the cluster. --secrets and the cluster file are appended."
  type        = list(string)
  default     = ["kubekiln", "wait"]
}

locals {
  cluster = jsondecode(file("${path.module}/cluster.json"))

  user_data = {
    for kind in ["nodes", "roles"] : kind => {
      for name, machine in local.cluster[kind] : name => {
        text           = machine.binary ? null : file("${path.module}/${kind}/${name}/${machine.file}")
        base64         = filebase64("${path.module}/${kind}/${name}/${machine.file}")
        meta_data      = file("${path.module}/${kind}/${name}/meta-data")
        network_config = try(file("${path.module}/${kind}/${name}/network-config"), null)
      }
    }
  }
}

resource "terraform_data" "ready" {
  count            = length(var.machine_ids) > 0 ? 1 : 0
  triggers_replace = [local.cluster.id, var.machine_ids]

  # No shell is involved, so a path may contain any character.
  provisioner "local-exec" {
    interpreter = concat(var.wait_command, ["--secrets", abspath("${path.module}/${local.cluster.secrets_file}")])
    command     = abspath("${path.module}/${local.cluster.cluster_file}")
  }
}

output "name" {
  description = "The cluster's name."
  value       = local.cluster.name
}

output "id" {
  description = "The cluster's ID. Resources that depend on it wait for the cluster, if machine_ids is given."
  value       = local.cluster.id
  depends_on  = [terraform_data.ready]
}

output "nodes" {
  description = "Each named node: its id, role, addresses and more. Replace a machine when its id changes, and only then."
  value       = local.cluster.nodes
}

output "roles" {
  description = "Each role, with the same attributes as a node."
  value       = local.cluster.roles
}

output "node_user_data" {
  description = "Each node's user data as text (null when it is compressed) and in base64, with meta_data and network_config."
  value       = local.user_data.nodes
  sensitive   = true
}

output "role_user_data" {
  description = "Each role's user data, with the same attributes as a node's."
  value       = local.user_data.roles
  sensitive   = true
}

output "artifacts" {
  description = "The local path of each file to upload, by its name under artifacts.mirror."
  value       = { for name in fileset("${path.module}/../artifacts", "**") : name => "${path.module}/../artifacts/${name}" }
}

output "configs" {
  description = "The local path of each file to upload, by its name under configURL. They contain private keys."
  value       = { for name in fileset("${path.module}/../configs", "*") : name => "${path.module}/../configs/${name}" }
}

output "kubeconfig" {
  description = "The admin's kubeconfig. Resources that depend on it wait for the cluster, if machine_ids is given."
  value       = file("${path.module}/admin.kubeconfig")
  sensitive   = true
  depends_on  = [terraform_data.ready]
}
