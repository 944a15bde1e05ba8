//! A whole dense network as one operation of candle, forward and backward.

use super::{
    product::{Matrix, add_product},
    scratch::Scratch,
};
use candle_core::{CpuStorage, CustomOp2, Device, Layout, Result, Shape, Storage, Tensor, bail};
use std::{ops::Range, sync::OnceLock};

struct Dense {
    widths: Vec<usize>,
    context: Vec<Tensor>,
    /// What each hidden layer put out, for the backward pass.
    hidden: OnceLock<Vec<Scratch>>,
}

pub fn apply(widths: &[usize], parameters: &Tensor, input: &Tensor, context: &[&Tensor]) -> Result<Tensor> {
    let (rows, mut columns) = input.dims2()?;
    for part in context {
        columns +=
            if part.dim(0)? == rows { part.dims2()?.1 } else { bail!("the context has other rows than the input") };
    }
    if columns != widths[0] {
        bail!("the network takes {} inputs, not {columns}", widths[0]);
    }
    let context = context.iter().map(|part| part.contiguous()).collect::<Result<_>>()?;
    input.contiguous()?.apply_op2(parameters, Dense { widths: widths.into(), context, hidden: OnceLock::new() })
}

pub fn cells<'a>(storage: &'a CpuStorage, layout: &Layout) -> Result<&'a [f32]> {
    let Some((start, end)) = layout.contiguous_offsets() else { bail!("the tensor is not contiguous") };
    Ok(&storage.as_slice()?[start..end])
}

fn read<T>(tensor: &Tensor, with: impl FnOnce(&[f32]) -> Result<T>) -> Result<T> {
    let (storage, layout) = tensor.storage_and_layout();
    let Storage::Cpu(storage) = &*storage else { bail!("the tensor is not on the CPU") };
    with(cells(storage, layout)?)
}

impl Dense {
    /// Where a layer's weights and biases are among the parameters.
    fn place(&self, layer: usize) -> [Range<usize>; 2] {
        let start = self.widths.windows(2).take(layer).map(|pair| (pair[0] + 1) * pair[1]).sum();
        let middle = start + self.widths[layer] * self.widths[layer + 1];
        [start..middle, middle..middle + self.widths[layer + 1]]
    }

    /// Visits what goes into a layer, part by part, each with the place of its weights.
    fn parts(
        &self,
        layer: usize,
        values: &[f32],
        rows: usize,
        mut visit: impl FnMut(Matrix<'_>, Range<usize>),
    ) -> Result<()> {
        let [Range { mut start, .. }, _] = self.place(layer);
        let mut next = |cells: &[f32]| {
            let (columns, from) = (cells.len() / rows, start);
            start += columns * self.widths[layer + 1];
            visit(Matrix::new(cells, columns), from..start);
            Ok(())
        };
        next(values)?;
        self.context.iter().filter(|_| layer == 0).try_for_each(|part| read(part, &mut next))
    }

    /// The gradients of the input and of the parameters, each only if it is wanted.
    fn backward(&self, input: &Tensor, parameters: &Tensor, mut slopes: Scratch) -> Result<[Option<Vec<f32>>; 2]> {
        let (Some(hidden), rows) = (self.hidden.get(), input.dim(0)?) else { bail!("there was no forward pass") };
        let mut gradient = parameters.track_op().then(|| vec![0.0; parameters.elem_count()]);
        for layer in (0..self.widths.len() - 1).rev() {
            let ([weights, biases], width) = (self.place(layer), self.widths[layer + 1]);
            let mut pass = |values: &[f32]| {
                if let Some(gradient) = &mut gradient {
                    let of_outputs = Matrix::new(&slopes.0, width);
                    self.parts(layer, values, rows, |part, place| {
                        add_product(&mut gradient[place], part.t(), of_outputs)
                    })?;
                    for row in slopes.0.chunks_exact(width) {
                        gradient[biases.clone()].iter_mut().zip(row).for_each(|(sum, slope)| *sum += slope);
                    }
                }
                let mut earlier = Scratch::empty();
                if layer == 0 && !input.track_op() {
                    return Ok(earlier);
                }
                earlier.0.resize(values.len(), 0.0);
                read(parameters, |parameters| {
                    let weights = &parameters[weights.start..][..values.len() / rows * width];
                    add_product(&mut earlier.0, Matrix::new(&slopes.0, width), Matrix::new(weights, width).t());
                    Ok(())
                })?;
                if layer > 0 {
                    earlier
                        .0
                        .iter_mut()
                        .zip(values)
                        .for_each(|(slope, value)| *slope = if *value > 0.0 { *slope } else { 0.0 });
                }
                Ok(earlier)
            };
            slopes = if layer == 0 { read(input, pass)? } else { pass(&hidden[layer - 1].0)? };
        }
        Ok([input.track_op().then(|| slopes.0.clone()), gradient])
    }
}

impl CustomOp2 for Dense {
    fn name(&self) -> &'static str {
        "dense"
    }

    fn cpu_fwd(
        &self,
        input: &CpuStorage,
        shape: &Layout,
        flat: &CpuStorage,
        of_flat: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let (rows, input, parameters) = (shape.dims()[0], cells(input, shape)?, cells(flat, of_flat)?);
        let mut outputs: Vec<Scratch> = Vec::new();
        for (layer, &width) in self.widths[1..].iter().enumerate() {
            let [_, biases] = self.place(layer);
            let mut output = Scratch::empty();
            let sums = &mut output.0;
            (0..rows).for_each(|_| sums.extend_from_slice(&parameters[biases.clone()]));
            let values = outputs.last().map_or(input, |last| &last.0);
            self.parts(layer, values, rows, |part, place| {
                add_product(sums, part, Matrix::new(&parameters[place], width))
            })?;
            if layer + 2 < self.widths.len() {
                sums.iter_mut().for_each(|sum| *sum = if *sum < 0.0 { 0.0 } else { *sum });
            }
            outputs.push(output);
        }
        let output = outputs.pop().map(|last| last.0.clone()).unwrap_or_default();
        self.hidden.get_or_init(|| outputs);
        Ok((CpuStorage::F32(output), (rows, self.widths[self.widths.len() - 1]).into()))
    }

    fn bwd(
        &self,
        input: &Tensor,
        parameters: &Tensor,
        _: &Tensor,
        slopes: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let [of_input, of_parameters] = self.backward(input, parameters, Scratch(slopes.flatten_all()?.to_vec1()?))?;
        let like = |tensor: &Tensor, cells: Option<Vec<f32>>| {
            cells.map(|cells| Tensor::from_vec(cells, tensor.shape(), &Device::Cpu)).transpose()
        };
        Ok((like(input, of_input)?, like(parameters, of_parameters)?))
    }
}
