# Three control planes in three zones behind a load balancer, and workers in an autoscaling group.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws", version = "~> 6.0" }
  }
}

provider "aws" {
  region = "eu-central-1"
}

variable "ami" {
  description = "A Debian 13 image."
  type        = string
}

variable "admin_ranges" {
  description = "The ranges that may reach the API. They must include this workstation's address."
  type        = list(string)
}

variable "zone_id" {
  description = "The Route 53 zone of the endpoint."
  type        = string
}

locals {
  endpoint = "api.prod.example.com"
  bucket   = "example-prod-mirror"
  tags     = { "kubernetes.io/cluster/${module.cluster.name}" = "owned" }
}

module "cluster" {
  source      = "./out/terraform"
  machine_ids = { for name, vm in aws_instance.node : name => vm.id }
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

resource "aws_s3_bucket" "mirror" {
  bucket = local.bucket
}

resource "aws_s3_object" "mirror" {
  for_each    = module.cluster.artifacts
  bucket      = aws_s3_bucket.mirror.id
  key         = each.key
  source      = each.value
  source_hash = filesha256(each.value)
}

resource "aws_s3_bucket_policy" "mirror" {
  bucket = aws_s3_bucket.mirror.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow", Principal = "*", Action = "s3:GetObject", Resource = "${aws_s3_bucket.mirror.arn}/*"
      Condition = { StringEquals = { "aws:SourceVpce" = aws_vpc_endpoint.s3.id } }
    }]
  })
}

resource "aws_iam_role" "controller" {
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Principal = { Service = "ec2.amazonaws.com" }, Action = "sts:AssumeRole" }]
  })
}

resource "aws_iam_role_policy" "controller" {
  role = aws_iam_role.controller.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect = "Allow", Resource = "*"
      Action = [for what in ["Instances", "InstanceTopology", "AvailabilityZones", "Regions", "Subnets", "Vpcs"] : "ec2:Describe${what}"]
    }]
  })
}

resource "aws_iam_instance_profile" "controller" {
  role = aws_iam_role.controller.name
}

resource "aws_instance" "node" {
  for_each               = module.cluster.nodes
  ami                    = var.ami
  instance_type          = "m7i.large"
  private_ip             = each.value.addresses[0]
  subnet_id              = aws_subnet.private[split(".", each.value.addresses[0])[2]].id
  vpc_security_group_ids = [aws_security_group.cluster.id]
  iam_instance_profile   = aws_iam_instance_profile.controller.name
  user_data_base64       = module.cluster.node_user_data[each.key].base64
  tags                   = merge(local.tags, { Name = each.key })
  root_block_device {
    volume_size = 50
    encrypted   = true
  }
  lifecycle {
    ignore_changes       = [ami, user_data_base64]
    replace_triggered_by = [terraform_data.node[each.key]]
  }
}

resource "aws_lb_target_group_attachment" "api" {
  for_each         = module.cluster.nodes
  target_group_arn = aws_lb_target_group.api.arn
  target_id        = aws_instance.node[each.key].id
}

resource "aws_launch_template" "worker" {
  image_id               = var.ami
  instance_type          = "m7i.large"
  vpc_security_group_ids = [aws_security_group.cluster.id]
  user_data              = module.cluster.role_user_data.worker.base64
  block_device_mappings {
    device_name = "/dev/xvda"
    ebs {
      volume_size = 50
      encrypted   = true
    }
  }
  tag_specifications {
    resource_type = "instance"
    tags          = local.tags
  }
}

resource "aws_autoscaling_group" "worker" {
  min_size            = 2
  max_size            = 10
  vpc_zone_identifier = aws_subnet.private[*].id
  launch_template {
    id      = aws_launch_template.worker.id
    version = aws_launch_template.worker.latest_version
  }
}
