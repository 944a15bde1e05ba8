//! Internal: the MQTT connection that agent and learner share.
