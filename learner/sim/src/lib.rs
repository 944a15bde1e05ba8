//! Internal: simulated nodes and a simulated control plane.
