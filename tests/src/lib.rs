//! Internal: end-to-end tests against real programs.
