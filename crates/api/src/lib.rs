//! The custom resource types, and Kubernetes objects as the planner sees them.
