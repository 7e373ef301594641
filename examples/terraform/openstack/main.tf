# Named machines on an existing network, which has outbound connectivity and which this workstation can reach.

terraform {
  required_providers {
    openstack = { source = "terraform-provider-openstack/openstack", version = "~> 3.0" }
  }
}

variable "network" {
  description = "The name of the network that has 10.0.0.0/24."
  type        = string
}

variable "image" {
  description = "The name of a Debian 13 image."
  type        = string
}

variable "flavor" {
  description = "The name of a flavor with 2 CPUs and 4 GiB or more."
  type        = string
}

module "cluster" {
  source      = "./out/terraform"
  machine_ids = { for name, vm in openstack_compute_instance_v2.node : name => vm.id }
}

# A machine is replaced when its id changes, and for no other reason.
resource "terraform_data" "node" {
  for_each = module.cluster.nodes
  input    = each.value.id
}

output "kubeconfig" {
  value     = module.cluster.kubeconfig
  sensitive = true
}

resource "openstack_objectstorage_container_v1" "mirror" {
  name           = "${module.cluster.name}-mirror"
  container_read = ".r:*"
}

resource "openstack_objectstorage_object_v1" "mirror" {
  for_each       = module.cluster.artifacts
  container_name = openstack_objectstorage_container_v1.mirror.name
  name           = each.key
  source         = each.value
  etag           = filemd5(each.value)
}

# Each machine's host firewall further restricts traffic from the other machines.
resource "openstack_networking_secgroup_v2" "cluster" {
  name = module.cluster.name
}

resource "openstack_networking_secgroup_rule_v2" "nodes" {
  security_group_id = openstack_networking_secgroup_v2.cluster.id
  direction         = "ingress"
  ethertype         = "IPv4"
  remote_group_id   = openstack_networking_secgroup_v2.cluster.id
}

resource "openstack_networking_secgroup_rule_v2" "api" {
  security_group_id = openstack_networking_secgroup_v2.cluster.id
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = "tcp"
  port_range_min    = 6443
  port_range_max    = 6443
}

resource "openstack_compute_instance_v2" "node" {
  for_each        = module.cluster.nodes
  name            = each.key
  image_name      = var.image
  flavor_name     = var.flavor
  security_groups = [openstack_networking_secgroup_v2.cluster.name]
  # The provider passes base64-encoded data through unchanged.
  user_data = module.cluster.node_user_data[each.key].base64
  network {
    name        = var.network
    fixed_ip_v4 = each.value.addresses[0]
  }
  lifecycle {
    ignore_changes       = [image_name, user_data]
    replace_triggered_by = [terraform_data.node[each.key]]
  }
}
