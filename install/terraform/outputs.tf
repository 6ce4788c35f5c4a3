output "role_arn" {
  description = "The controller's IAM role."
  value       = aws_iam_role.controller.arn
}

output "queue_name" {
  description = "For the chart's interruptionQueue."
  value       = aws_sqs_queue.interruptions.name
}
