# The IAM role of davit-controller, and its queue of interruption notices.

terraform {
  required_version = ">= 1.5"
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 6.0"
    }
  }
}

data "aws_caller_identity" "this" {}
data "aws_partition" "this" {}
data "aws_region" "this" {}

locals {
  name = "${var.cluster_name}-davit"

  policy = templatefile("${path.module}/../../crates/controller/iam-policy.json", {
    AWS_ACCOUNT_ID = data.aws_caller_identity.this.account_id
    AWS_REGION     = data.aws_region.this.region
    CLUSTER_NAME   = var.cluster_name
    NODE_ROLE      = var.node_role
  })

  events = {
    health = { source = ["aws.health"], detail-type = ["AWS Health Event"] }
    instances = {
      source = ["aws.ec2"]
      detail-type = [
        "EC2 Instance Rebalance Recommendation",
        "EC2 Instance State-change Notification",
        "EC2 Spot Instance Interruption Warning",
      ]
    }
  }
}

resource "aws_iam_role" "controller" {
  name = local.name
  tags = var.tags
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Principal = { Service = "pods.eks.amazonaws.com" }
      Action    = ["sts:AssumeRole", "sts:TagSession"]
    }]
  })
}

resource "aws_iam_role_policy" "controller" {
  name   = "controller"
  role   = aws_iam_role.controller.id
  policy = replace(local.policy, "arn:aws:", "arn:${data.aws_partition.this.partition}:")
}

resource "aws_eks_pod_identity_association" "controller" {
  cluster_name    = var.cluster_name
  namespace       = var.namespace
  service_account = var.service_account
  role_arn        = aws_iam_role.controller.arn
  tags            = var.tags
}

resource "aws_sqs_queue" "interruptions" {
  name                      = local.name
  message_retention_seconds = 300
  sqs_managed_sse_enabled   = true
  tags                      = var.tags
}

resource "aws_cloudwatch_event_rule" "interruptions" {
  for_each      = local.events
  name_prefix   = "davit-${each.key}-"
  description   = "Notices for the nodes of ${var.cluster_name}"
  event_pattern = jsonencode(each.value)
  tags          = var.tags
}

resource "aws_cloudwatch_event_target" "interruptions" {
  for_each = local.events
  rule     = aws_cloudwatch_event_rule.interruptions[each.key].name
  arn      = aws_sqs_queue.interruptions.arn
}

# Whoever can send to the queue can have nodes ended, so only these rules are let in.
resource "aws_sqs_queue_policy" "interruptions" {
  queue_url = aws_sqs_queue.interruptions.url
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Principal = { Service = "events.amazonaws.com" }
      Action    = "sqs:SendMessage"
      Resource  = aws_sqs_queue.interruptions.arn
      Condition = { ArnEquals = { "aws:SourceArn" = [for rule in aws_cloudwatch_event_rule.interruptions : rule.arn] } }
    }]
  })
}
