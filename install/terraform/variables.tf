variable "cluster_name" {
  description = "The EKS cluster's name."
  type        = string
}

variable "node_role" {
  description = "The name of the nodes' IAM role, after its path if it has one."
  type        = string
}

variable "namespace" {
  description = "The namespace that the chart is installed in."
  type        = string
  default     = "kube-system"
}

variable "service_account" {
  description = "The controller's ServiceAccount."
  type        = string
  default     = "davit-controller"
}

variable "tags" {
  description = "Tags for all that this module makes."
  type        = map(string)
  default     = {}
}
