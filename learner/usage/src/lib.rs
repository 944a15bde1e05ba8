//! Internal: usage files and Prometheus as sources of history.
