//! Places pods on nodes: constraints, packing for price and subnet addresses.
