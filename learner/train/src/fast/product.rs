//! A matrix product on one thread, with the widest vectors that the processor has.

use pulp::{Arch, Simd, WithSimd};

/// So many terms of each sum at a time, which keeps a packed panel in the first cache.
const DEPTH: usize = 128;
const ROWS: usize = 6;

#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    cells: &'a [f32],
    rows: usize,
    columns: usize,
    /// The cells lie column by column.
    transposed: bool,
}

impl<'a> Matrix<'a> {
    pub fn new(cells: &'a [f32], columns: usize) -> Self {
        Self { cells, rows: cells.len() / columns, columns, transposed: false }
    }

    pub fn t(self) -> Self {
        Self { rows: self.columns, columns: self.rows, transposed: !self.transposed, ..self }
    }
}

/// `sum += left × right`, with `sum` row by row.
pub fn add_product(sum: &mut [f32], left: Matrix<'_>, right: Matrix<'_>) {
    assert_eq!((left.columns, sum.len()), (right.rows, left.rows * right.columns));
    if !right.transposed {
        return Arch::new().dispatch(Product { sum, left, right });
    }
    let mut cells = vec![0.0; right.cells.len()];
    for (row, cells) in cells.chunks_exact_mut(right.columns).enumerate() {
        cells.iter_mut().zip(right.cells.chunks_exact(right.rows)).for_each(|(cell, column)| *cell = column[row]);
    }
    add_product(sum, left, Matrix::new(&cells, right.columns));
}

struct Product<'a> {
    sum: &'a mut [f32],
    left: Matrix<'a>,
    right: Matrix<'a>,
}

impl WithSimd for Product<'_> {
    type Output = ();

    // All below is inlined, since only then is it compiled for those vectors.
    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let mut column = 0;
        while column < self.right.columns {
            let vectors = (self.right.columns - column).div_ceil(S::F32_LANES);
            column += match vectors {
                4.. if S::REGISTER_COUNT >= 32 => self.panel::<S, 4>(simd, column),
                2.. => self.panel::<S, 2>(simd, column),
                _ => self.panel::<S, 1>(simd, column),
            };
        }
    }
}

impl Product<'_> {
    /// Does `V` vectors of columns from `column` on, and returns how many columns that was.
    #[inline(always)]
    fn panel<S: Simd, const V: usize>(&mut self, simd: S, column: usize) -> usize {
        let (stride, mut packed) = (self.right.columns, [[simd.splat_f32s(0.0); V]; DEPTH]);
        let width = (V * S::F32_LANES).min(stride - column);
        for term in (0..self.right.rows).step_by(DEPTH) {
            let packed = &mut packed[..DEPTH.min(self.right.rows - term)];
            for (vectors, row) in packed.iter_mut().zip(self.right.cells[term * stride..].chunks(stride)) {
                *vectors = load(simd, &row[column..column + width]);
            }
            let whole = self.left.rows / ROWS * ROWS;
            for row in (0..whole).step_by(ROWS) {
                self.tile::<S, ROWS, V>(simd, packed, [row, term, column], width);
            }
            for row in whole..self.left.rows {
                self.tile::<S, 1, V>(simd, packed, [row, term, column], width);
            }
        }
        width
    }

    /// The sums of `R` rows stay in registers through all the packed terms.
    #[inline(always)]
    fn tile<S: Simd, const R: usize, const V: usize>(
        &mut self,
        simd: S,
        packed: &[[S::f32s; V]],
        [row, term, column]: [usize; 3],
        width: usize,
    ) {
        let (left, stride) = (self.left, self.right.columns);
        let mut sums = [[simd.splat_f32s(0.0); V]; R];
        for (offset, sums) in sums.iter_mut().enumerate() {
            *sums = load(simd, &self.sum[(row + offset) * stride + column..][..width]);
        }
        if left.transposed {
            for (offset, vectors) in packed.iter().enumerate() {
                let factors = &left.cells[(term + offset) * left.rows + row..][..R];
                for (sums, factor) in sums.iter_mut().zip(factors) {
                    add_scaled(simd, sums, *factor, vectors);
                }
            }
        } else {
            let mut rows = [left.cells; R];
            for (offset, cells) in rows.iter_mut().enumerate() {
                *cells = &cells[(row + offset) * left.columns + term..][..packed.len()];
            }
            for (offset, vectors) in packed.iter().enumerate() {
                for (sums, cells) in sums.iter_mut().zip(rows) {
                    add_scaled(simd, sums, cells[offset], vectors);
                }
            }
        }
        for (offset, sums) in sums.into_iter().enumerate() {
            store(simd, &mut self.sum[(row + offset) * stride + column..][..width], sums);
        }
    }
}

#[inline(always)]
fn add_scaled<S: Simd, const V: usize>(simd: S, sums: &mut [S::f32s; V], factor: f32, vectors: &[S::f32s; V]) {
    for (sum, vector) in sums.iter_mut().zip(vectors) {
        *sum = simd.mul_add_e_f32s(simd.splat_f32s(factor), *vector, *sum);
    }
}

/// Only the last vector may be short of cells.
#[inline(always)]
fn load<S: Simd, const V: usize>(simd: S, cells: &[f32]) -> [S::f32s; V] {
    let (whole, rest) = cells.split_at((V - 1) * S::F32_LANES);
    let last = if let ([last], _) = S::as_simd_f32s(rest) { *last } else { simd.partial_load_f32s(rest) };
    let mut vectors = [last; V];
    vectors[..V - 1].copy_from_slice(S::as_simd_f32s(whole).0);
    vectors
}

#[inline(always)]
fn store<S: Simd, const V: usize>(simd: S, cells: &mut [f32], vectors: [S::f32s; V]) {
    let (whole, rest) = cells.split_at_mut((V - 1) * S::F32_LANES);
    S::as_mut_simd_f32s(whole).0.copy_from_slice(&vectors[..V - 1]);
    match S::as_mut_simd_f32s(rest) {
        ([last], _) => *last = vectors[V - 1],
        (_, part) => simd.partial_store_f32s(part, vectors[V - 1]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_of_vector_gives_the_plain_product_for_awkward_shapes() {
        for (rows, terms, columns) in [(1, 1, 1), (7, 130, 17), (13, 5, 120), (6, 257, 49), (25, 3, 65)] {
            let cells = |count: usize| (0..count).map(|at| (at * 7 % 11) as f32 - 5.0).collect::<Vec<_>>();
            let (left, right) = (cells(rows * terms), cells(terms * columns));
            let cell = |at: usize| {
                (0..terms).map(|t| left[at / columns * terms + t] * right[t * columns + at % columns]).sum()
            };
            let expected: Vec<f32> = (0..rows * columns).map(cell).collect();
            let mut arches = vec![Arch::new(), Arch::Scalar];
            #[cfg(target_arch = "x86_64")]
            arches.extend(pulp::x86::V3::try_new().map(Arch::V3));
            for arch in arches.drain(..) {
                let mut sum = vec![0.0; rows * columns];
                arch.dispatch(Product {
                    sum: &mut sum,
                    left: Matrix::new(&left, terms),
                    right: Matrix::new(&right, columns),
                });
                assert_eq!(sum, expected, "{arch:?}, {rows} × {terms} × {columns}");
            }
        }
    }
}
