//! Internal: model training with candle.
