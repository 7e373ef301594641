# Named machines on a private network, behind a load balancer. Create the load balancer first
# (apply -target hcloud_load_balancer.api), and point the endpoint's DNS name at its address.

terraform {
  required_providers {
    hcloud = { source = "hetznercloud/hcloud", version = "~> 1.50" }
    minio  = { source = "aminueza/minio", version = "~> 3.3" }
  }
}

# Hetzner's provider does not support object storage. Set the credentials in MINIO_USER and MINIO_PASSWORD.
provider "minio" {
  minio_server = "fsn1.your-objectstorage.com"
  minio_region = "fsn1"
  minio_ssl    = true
}

module "cluster" {
  source      = "./out/terraform"
  machine_ids = { for name, vm in hcloud_server.node : name => vm.id }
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

resource "minio_s3_bucket" "mirror" {
  bucket = "example-prod-mirror"
}

resource "minio_s3_bucket_policy" "mirror" {
  bucket = minio_s3_bucket.mirror.bucket
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Principal = { AWS = ["*"] }, Action = ["s3:GetObject"], Resource = ["arn:aws:s3:::${minio_s3_bucket.mirror.bucket}/*"] }]
  })
}

resource "minio_s3_object" "mirror" {
  for_each    = module.cluster.artifacts
  bucket_name = minio_s3_bucket.mirror.bucket
  object_name = each.key
  source      = each.value
  etag        = filemd5(each.value)
}

resource "hcloud_network" "cluster" {
  name     = module.cluster.name
  ip_range = "10.0.0.0/16"
}

resource "hcloud_network_subnet" "nodes" {
  network_id   = hcloud_network.cluster.id
  type         = "cloud"
  network_zone = "eu-central"
  ip_range     = "10.0.0.0/24"
}

resource "hcloud_server" "node" {
  for_each    = module.cluster.nodes
  name        = each.key
  image       = "debian-13"
  server_type = "cx23"
  location    = "fsn1"
  labels      = { cluster = module.cluster.name, role = each.value.role }
  user_data   = module.cluster.node_user_data[each.key].text
  network {
    network_id = hcloud_network_subnet.nodes.network_id
    ip         = each.value.addresses[0]
    alias_ips  = []
  }
  lifecycle {
    ignore_changes       = [image, user_data]
    replace_triggered_by = [terraform_data.node[each.key]]
  }
}

resource "hcloud_load_balancer" "api" {
  name               = module.cluster.name
  load_balancer_type = "lb11"
  location           = "fsn1"
}

resource "hcloud_load_balancer_target" "api" {
  load_balancer_id = hcloud_load_balancer.api.id
  type             = "label_selector"
  label_selector   = "cluster=${module.cluster.name},role=control-plane"
}

resource "hcloud_load_balancer_service" "api" {
  load_balancer_id = hcloud_load_balancer.api.id
  protocol         = "tcp"
  listen_port      = 6443
  destination_port = 6443
}
