//! Internal: the learner's database.
