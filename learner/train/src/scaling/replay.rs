//! The latest transitions, drawn evenly or by how much they surprised the critics.

use super::Shape;
use candle_core::{Device, Result, Tensor};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::weighted::WeightedTreeIndex;
use std::ops::Range;

/// A priority is an error to this power. It is a whole number, so that the tree's sums stay exact.
const SHARPNESS: f32 = 0.5;
const PRIORITY_UNIT: f32 = 1000.0;
const LEAST_ERROR: f32 = 0.05;

/// Each part has all services, one after another.
pub struct Transition {
    pub features: Vec<f32>,
    pub actions: Vec<f32>,
    pub rewards: Vec<f32>,
    /// Empty where nothing later counts.
    pub next: Vec<f32>,
    /// Zero if the episode ended here, else one.
    pub goes_on: f32,
}

pub struct Replay {
    shape: Shape,
    capacity: usize,
    added: usize,
    transitions: Vec<Transition>,
    priorities: Option<WeightedTreeIndex<u64>>,
    /// What a new transition gets: the mean of the last batch.
    usual: u64,
}

pub struct Batch<'a> {
    pub places: Vec<usize>,
    rows: Vec<&'a Transition>,
    /// A column that undoes the bias of drawing by priority. Its mean is one.
    pub weights: Tensor,
}

impl Batch<'_> {
    /// Some columns of one part.
    pub fn table(&self, part: impl Fn(&Transition) -> &[f32], columns: Range<usize>) -> Result<Tensor> {
        let mut cells = Vec::with_capacity(self.rows.len() * columns.len());
        self.rows.iter().for_each(|row| cells.extend_from_slice(&part(row)[columns.clone()]));
        Tensor::from_vec(cells, (self.rows.len(), columns.len()), &Device::Cpu)
    }

    pub fn goes_on(&self) -> Result<Tensor> {
        self.table(|row| std::slice::from_ref(&row.goes_on), 0..1)
    }
}

impl Replay {
    /// It keeps fewer transitions of a large graph, so that it stays under some 100 MB.
    pub fn new(shape: Shape, capacity: usize, is_prioritised: bool) -> Self {
        let capacity = capacity.min(12_000_000 / (shape.services * shape.features));
        let priorities = is_prioritised.then(WeightedTreeIndex::default);
        Self { shape, capacity, added: 0, transitions: Vec::new(), priorities, usual: PRIORITY_UNIT as u64 }
    }

    /// Counts those that it has forgotten too.
    pub fn len(&self) -> usize {
        self.added
    }

    pub fn add(&mut self, transition: Transition) {
        debug_assert_eq!(transition.actions.len(), self.shape.services);
        let place = self.added % self.capacity;
        self.added += 1;
        if place < self.transitions.len() {
            self.transitions[place] = transition;
            self.priorities.iter_mut().for_each(|tree| _ = tree.update(place, self.usual));
        } else {
            self.transitions.push(transition);
            self.priorities.iter_mut().for_each(|tree| _ = tree.push(self.usual));
        }
    }

    pub fn draw(&self, size: usize, random: &mut ChaCha8Rng) -> Result<Batch<'_>> {
        let draw = |_| match &self.priorities {
            Some(tree) => random.sample(tree),
            None => random.random_range(0..self.transitions.len()),
        };
        let places: Vec<_> = (0..size).map(draw).collect();
        let weight = |place: &usize| self.priorities.as_ref().map_or(1.0, |tree| (tree.get(*place) as f32).recip());
        let mean = places.iter().map(weight).sum::<f32>() / size as f32;
        let weights =
            Tensor::from_vec(places.iter().map(|place| weight(place) / mean).collect(), (size, 1), &Device::Cpu)?;
        Ok(Batch { rows: places.iter().map(|place| &self.transitions[*place]).collect(), places, weights })
    }

    pub fn reprioritise(&mut self, places: &[usize], errors: &[f32]) {
        let Some(tree) = &mut self.priorities else { return };
        let priority = |error: &f32| (PRIORITY_UNIT * (error.min(1e3) + LEAST_ERROR).powf(SHARPNESS)) as u64;
        places.iter().zip(errors).for_each(|(place, error)| _ = tree.update(*place, priority(error)));
        self.usual = errors.iter().map(priority).sum::<u64>() / errors.len() as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::SeedableRng;

    #[test]
    fn a_surprise_is_drawn_more_often_and_weighs_as_much_less() {
        let mut replay = Replay::new(Shape { services: 1, features: 1, reach: 1.0 }, 2, true);
        for value in [9.0, 1.0, 0.0] {
            replay.add(Transition {
                features: vec![],
                actions: vec![value],
                rewards: vec![],
                next: vec![],
                goes_on: 1.0,
            });
        }
        replay.reprioritise(&[0, 1], &[0.0, 5.0]);
        let batch = replay.draw(20_000, &mut ChaCha8Rng::seed_from_u64(1)).unwrap();
        let (drawn, mean) =
            (batch.table(|row| &row.actions, 0..1).unwrap(), |it: Tensor| it.mean_all()?.to_scalar::<f32>());
        assert!(mean(drawn.clone()).unwrap() > 0.85);
        assert!((mean((drawn * &batch.weights).unwrap()).unwrap() - 0.5).abs() < 0.03);
    }
}
