//! Buffers that are used again. Handing them back to the system would cost more in page faults than the products do.

use std::cell::RefCell;

const MOST_SPARE: usize = 16;

thread_local!(static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) });

pub struct Scratch(pub Vec<f32>);

impl Scratch {
    pub fn empty() -> Self {
        Self(SPARE.with_borrow_mut(Vec::pop).unwrap_or_default())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.0.clear();
        SPARE.with_borrow_mut(|spare| spare.extend((spare.len() < MOST_SPARE).then(|| std::mem::take(&mut self.0))));
    }
}
