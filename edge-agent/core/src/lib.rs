//! Internal: the node's state machine, without I/O.
