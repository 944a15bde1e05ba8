//! Training so far: every network with its optimiser, and the curve. A file is "TTCK", a version byte, then postcard.

use super::{Point, Settings};
use crate::{TrainError, fast::Net};
use serde::{Deserialize, Serialize};
use trimtab_scaling::environment::Environment;

const HEAD: &[u8] = b"TTCK\x01";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The algorithm, the seed, the number of updates and the boot time. The networks' shapes tell the rest.
    run: (String, u64, usize, usize),
    pub(super) is_warm: bool,
    pub update: usize,
    pub curve: Vec<Point>,
    nets: Vec<Vec<f32>>,
}

impl Checkpoint {
    pub(super) fn new(environment: &Environment, settings: &Settings, is_warm: bool) -> Self {
        let run = (settings.algorithm.to_string(), settings.seed, settings.updates, environment.boot());
        Self { run, is_warm, update: 0, curve: Vec::new(), nets: Vec::new() }
    }

    pub(super) fn save(&mut self, nets: Vec<&mut Net>) -> Result<(), TrainError> {
        self.nets = nets.iter().map(|net| net.save()).collect::<Result<_, _>>()?;
        Ok(())
    }

    pub(super) fn resume(&mut self, saved: &Self, nets: Vec<&mut Net>) -> Result<(), TrainError> {
        let fits = saved.run == self.run && saved.update < self.run.2 && saved.nets.len() == nets.len();
        if !fits || nets.into_iter().zip(&saved.nets).any(|(net, saved)| net.restore(saved).is_err()) {
            return Err(TrainError::Checkpoint(
                "the checkpoint is of another run; give the flags that it was started with",
            ));
        }
        *self = saved.clone();
        Ok(())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(self, HEAD.to_vec()).expect("its parts have known lengths and a Vec has room")
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, TrainError> {
        let body = bytes.strip_prefix(HEAD).ok_or(TrainError::Checkpoint("not a checkpoint of format version 1"))?;
        postcard::from_bytes(body).map_err(|_| TrainError::Checkpoint("the checkpoint is damaged"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_checkpoint_is_read() {
        let sample =
            [b"TTCK\x01\x03sac\x07\x09\x02\x01\x05\x01\x04".as_slice(), &[0; 32], b"\x01\x01\0\0\x80\x3f"].concat();
        let (run, curve) = (("sac".into(), 7, 9, 2), vec![Point { update: 4, score: Default::default() }]);
        assert_eq!(
            Checkpoint::from_bytes(&sample).unwrap(),
            Checkpoint { run, is_warm: true, update: 5, curve, nets: vec![vec![1.0]] }
        );
    }
}
