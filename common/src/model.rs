//! The compact model file, and a dense network's forward pass that needs no training library.
//!
//! A file is little-endian:
//!
//! ```text
//! "TTMD" | version u16 | kind u8 | layers u8 | widths u16 × (layers + 1) | per layer: weights, biases f32 | CRC-32
//! ```

use thiserror::Error;

const MAGIC: [u8; 4] = *b"TTMD";
pub const VERSION: u16 = 1;
pub const MAX_BYTES: usize = 1 << 20;
pub const MAX_LAYERS: usize = 8;
/// Small enough for the forward pass to work on the stack.
pub const MAX_WIDTH: usize = 256;

/// What a network is for. A kind fixes the meaning of the inputs and outputs, so new inputs need a new tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Forecaster = 1,
}

#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum ModelError {
    #[error("not a Trimtab model file")]
    NotAModel,
    #[error("the model file has format version {0}, and this build reads version {VERSION}")]
    UnknownVersion(u16),
    #[error("the model is of kind {found}, where a {wanted:?} is needed")]
    WrongKind { found: u8, wanted: Kind },
    #[error("the model takes {bytes} bytes, over the limit of {limit}")]
    TooLarge { bytes: usize, limit: usize },
    #[error("the model file is cut short")]
    Truncated,
    #[error("the model file is damaged: its checksum does not match")]
    Checksum,
    #[error("the model has the wrong shape: {0}")]
    Shape(&'static str),
    #[error("the model has a weight that is not finite")]
    NotFinite,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Layer {
    /// One row per input, each as long as `biases`.
    pub weights: Vec<f32>,
    pub biases: Vec<f32>,
}

impl Layer {
    pub fn inputs(&self) -> usize {
        self.weights.len().checked_div(self.outputs()).unwrap_or(0)
    }

    pub fn outputs(&self) -> usize {
        self.biases.len()
    }
}

/// Dense layers with ReLU between them. Shapes and weights are checked once, when it is made.
#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    kind: Kind,
    layers: Vec<Layer>,
}

impl Network {
    pub fn new(kind: Kind, layers: Vec<Layer>) -> Result<Self, ModelError> {
        if !(1..=MAX_LAYERS).contains(&layers.len()) {
            return Err(ModelError::Shape("too few or too many layers"));
        }
        for layer in &layers {
            if ![layer.inputs(), layer.outputs()].iter().all(|width| (1..=MAX_WIDTH).contains(width)) {
                return Err(ModelError::Shape("a layer is empty or too wide"));
            }
            if layer.weights.len() != layer.inputs() * layer.outputs() {
                return Err(ModelError::Shape("a layer's weights do not fill whole rows"));
            }
            if !layer.weights.iter().chain(&layer.biases).all(|weight| weight.is_finite()) {
                return Err(ModelError::NotFinite);
            }
        }
        if layers.windows(2).any(|pair| pair[0].outputs() != pair[1].inputs()) {
            return Err(ModelError::Shape("a layer does not fit the one before it"));
        }
        let network = Self { kind, layers };
        within(network.file_size(), MAX_BYTES)?;
        Ok(network)
    }

    pub fn from_bytes(kind: Kind, bytes: &[u8]) -> Result<Self, ModelError> {
        within(bytes.len(), MAX_BYTES)?;
        let mut rest = bytes.strip_prefix(&MAGIC).ok_or(ModelError::NotAModel)?;
        // The version is read before the checksum, which a later version may place elsewhere.
        let version = u16::from_le_bytes(take(&mut rest)?);
        if version != VERSION {
            return Err(ModelError::UnknownVersion(version));
        }
        let (mut rest, checksum) = rest.split_last_chunk().ok_or(ModelError::Truncated)?;
        if crc32fast::hash(&bytes[..bytes.len() - checksum.len()]) != u32::from_le_bytes(*checksum) {
            return Err(ModelError::Checksum);
        }
        let [found, depth] = take(&mut rest)?;
        if found != kind as u8 {
            return Err(ModelError::WrongKind { found, wanted: kind });
        }
        let widths = (0..=depth)
            .map(|_| take(&mut rest).map(|width| usize::from(u16::from_le_bytes(width))))
            .collect::<Result<Vec<_>, _>>()?;
        let mut floats = |count| (0..count).map(|_| take(&mut rest).map(f32::from_le_bytes)).collect::<Result<_, _>>();
        let layers = widths
            .windows(2)
            .map(|pair| Ok(Layer { weights: floats(pair[0] * pair[1])?, biases: floats(pair[1])? }))
            .collect::<Result<_, ModelError>>()?;
        if !rest.is_empty() {
            return Err(ModelError::Shape("there are more weights than the layers hold"));
        }
        Self::new(kind, layers)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.body();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// The checksum that ends the file.
    pub fn checksum(&self) -> u32 {
        crc32fast::hash(&self.body())
    }

    pub fn file_size(&self) -> usize {
        let floats: usize = self.layers.iter().map(|layer| layer.weights.len() + layer.biases.len()).sum();
        8 + 2 * (self.layers.len() + 1) + 4 * floats + 4
    }

    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    pub fn inputs(&self) -> usize {
        self.layers[0].inputs()
    }

    pub fn outputs(&self) -> usize {
        self.layers[self.layers.len() - 1].outputs()
    }

    /// Runs the network without allocating.
    ///
    /// # Panics
    /// If the slices are not as long as [`Self::inputs`] and [`Self::outputs`].
    pub fn forward(&self, input: &[f32], output: &mut [f32]) {
        let (mut from, mut to) = (&mut [0.0; MAX_WIDTH], &mut [0.0; MAX_WIDTH]);
        from[..self.inputs()].copy_from_slice(input);
        for (depth, layer) in self.layers.iter().enumerate() {
            let sums = &mut to[..layer.outputs()];
            sums.copy_from_slice(&layer.biases);
            for (row, &value) in layer.weights.chunks_exact(sums.len()).zip(from.iter()) {
                // This is the ReLU. Unlike `max` it lets NaN through, for the caller to see.
                if depth > 0 && value <= 0.0 {
                    continue;
                }
                for (sum, weight) in sums.iter_mut().zip(row) {
                    *sum += weight * value;
                }
            }
            std::mem::swap(&mut from, &mut to);
        }
        output.copy_from_slice(&from[..self.outputs()]);
    }

    fn body(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.file_size());
        bytes.extend(MAGIC);
        bytes.extend(VERSION.to_le_bytes());
        bytes.extend([self.kind as u8, self.layers.len() as u8]);
        let widths = std::iter::once(self.inputs()).chain(self.layers.iter().map(Layer::outputs));
        bytes.extend(widths.flat_map(|width| (width as u16).to_le_bytes()));
        let floats = self.layers.iter().flat_map(|layer| layer.weights.iter().chain(&layer.biases));
        bytes.extend(floats.flat_map(|float| float.to_le_bytes()));
        bytes
    }
}

pub(crate) fn within(bytes: usize, limit: usize) -> Result<(), ModelError> {
    if bytes > limit { Err(ModelError::TooLarge { bytes, limit }) } else { Ok(()) }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], ModelError> {
    let (head, rest) = bytes.split_first_chunk().ok_or(ModelError::Truncated)?;
    *bytes = rest;
    Ok(*head)
}
