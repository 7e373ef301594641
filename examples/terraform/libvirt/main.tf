# Named machines on this host, whose web server is the mirror.

terraform {
  required_providers {
    libvirt = { source = "dmacvicar/libvirt", version = "~> 0.8.3" }
  }
}

provider "libvirt" {
  uri = "qemu:///system"
}

variable "image" {
  description = "The path of a Debian 13 generic cloud image, in qcow2."
  type        = string
}

variable "web_folder" {
  description = "The directory that this host serves as http://192.168.122.1/kubekiln."
  type        = string
}

module "cluster" {
  source      = "./out/terraform"
  machine_ids = { for name, vm in libvirt_domain.node : name => vm.id }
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

resource "terraform_data" "mirror" {
  for_each         = module.cluster.artifacts
  triggers_replace = [var.web_folder, filesha256(each.value)]
  provisioner "local-exec" {
    interpreter = ["install", "-D", "-m", "0644", each.value]
    command     = "${var.web_folder}/${each.key}"
  }
}

resource "libvirt_volume" "base" {
  name   = "${module.cluster.name}-base.qcow2"
  source = var.image
  lifecycle {
    ignore_changes = [source]
  }
}

resource "libvirt_volume" "disk" {
  for_each       = module.cluster.nodes
  name           = "${module.cluster.name}-${each.key}.qcow2"
  base_volume_id = libvirt_volume.base.id
  size           = 20 * pow(2, 30)
  lifecycle {
    replace_triggered_by = [terraform_data.node[each.key]]
  }
}

resource "libvirt_cloudinit_disk" "seed" {
  for_each       = module.cluster.nodes
  name           = "${module.cluster.name}-${each.key}.iso"
  user_data      = module.cluster.node_user_data[each.key].text
  meta_data      = module.cluster.node_user_data[each.key].meta_data
  network_config = module.cluster.node_user_data[each.key].network_config
  lifecycle {
    ignore_changes       = [user_data, meta_data, network_config]
    replace_triggered_by = [terraform_data.node[each.key]]
  }
}

resource "libvirt_domain" "node" {
  for_each  = module.cluster.nodes
  name      = "${module.cluster.name}-${each.key}"
  vcpu      = 2
  memory    = 2048
  cloudinit = libvirt_cloudinit_disk.seed[each.key].id
  cpu {
    mode = "host-passthrough"
  }
  disk {
    volume_id = libvirt_volume.disk[each.key].id
  }
  network_interface {
    network_name = "default"
  }
  console {
    type        = "pty"
    target_port = "0"
  }
  lifecycle {
    replace_triggered_by = [terraform_data.node[each.key]]
  }
}
