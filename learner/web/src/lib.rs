//! Internal: the learner's HTTP API.
