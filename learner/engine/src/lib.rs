//! Internal: the learner's state machine, without I/O.
