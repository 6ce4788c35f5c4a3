//! The node controller: reconcilers, the node index and the launch logic.
