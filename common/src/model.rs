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
    Meta = 2,
    Specialist = 3,
    /// Scales one service.
    Actor = 4,
    /// Scales a whole graph.
    Sac = 5,
    /// One layer of a network that places pods.
    SetLayer = 6,
    Offload = 7,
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

    pub fn forward(&self, inputs: &[f32], outputs: &mut [f32]) {
        let done = self.apply::<32>(inputs, outputs, 0);
        let done = self.apply::<16>(inputs, outputs, done);
        let done = self.apply::<4>(inputs, outputs, done);
        // Four sums take as long as one, so a remainder is done as the last four.
        match self.outputs().checked_sub(4) {
            _ if done == self.outputs() => done,
            Some(last_four) => self.apply::<4>(inputs, outputs, last_four),
            None => self.apply::<1>(inputs, outputs, done),
        };
    }

    /// Fills `outputs` from index `done`, `N` at a time so that the sums stay in registers. Returns how far it got.
    fn apply<const N: usize>(&self, inputs: &[f32], outputs: &mut [f32], mut done: usize) -> usize {
        while let Some(&(mut sums)) = self.biases[done..].first_chunk::<N>() {
            for (row, input) in self.weights.chunks_exact(self.outputs()).zip(inputs) {
                for (sum, weight) in sums.iter_mut().zip(&row[done..done + N]) {
                    *sum += weight * input;
                }
            }
            outputs[done..done + N].copy_from_slice(&sums);
            done += N;
        }
        done
    }
}

/// Dense layers with ReLU between them. Shapes and weights are checked once, when it is made.
#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    kind: Kind,
    layers: Vec<Layer>,
    checksum: u32,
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
        let mut network = Self { kind, layers, checksum: 0 };
        network.checksum = crc32fast::hash(&network.body());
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
        self.checksum
    }

    pub fn file_size(&self) -> usize {
        let floats: usize = self.layers.iter().map(|layer| layer.weights.len() + layer.biases.len()).sum();
        8 + 2 * (self.layers.len() + 1) + 4 * floats + 4
    }

    pub fn kind(&self) -> Kind {
        self.kind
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
            let inputs = &mut from[..layer.inputs()];
            if depth > 0 {
                // Unlike `max`, this lets NaN through for the caller to see.
                inputs.iter_mut().for_each(|value| *value = if *value < 0.0 { 0.0 } else { *value });
            }
            layer.forward(inputs, to);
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
        for floats in self.layers.iter().flat_map(|layer| [&layer.weights, &layer.biases]) {
            bytes.extend(floats.iter().flat_map(|float| float.to_le_bytes()));
        }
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

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// A 2-2-1 network as version 1 writes it. Files like it are stored on nodes, so it must stay readable.
    const VERSION_1: [u8; 54] = [
        0x54, 0x54, 0x4d, 0x44, 0x01, 0x00, 0x01, 0x02, 0x02, 0x00, 0x02, 0x00, 0x01, 0x00, 0x00, 0x00, 0x80, 0x3f,
        0x00, 0x00, 0x80, 0xbf, 0x00, 0x00, 0x00, 0x40, 0x00, 0x00, 0x00, 0x3f, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00,
        0x80, 0xbf, 0x00, 0x00, 0x00, 0x40, 0x00, 0x00, 0x80, 0x40, 0x00, 0x00, 0x00, 0xbf, 0xa3, 0x10, 0x7e, 0x82,
    ];

    fn layers() -> Vec<Layer> {
        vec![
            Layer { weights: vec![1.0, -1.0, 2.0, 0.5], biases: vec![0.0, -1.0] },
            Layer { weights: vec![2.0, 4.0], biases: vec![-0.5] },
        ]
    }

    fn read(bytes: &[u8]) -> Result<Network, ModelError> {
        Network::from_bytes(Kind::Forecaster, bytes)
    }

    /// The sample with `patch` written at `at`, and a checksum to match.
    fn edited(at: usize, patch: &[u8]) -> Vec<u8> {
        let mut bytes = VERSION_1[..50].to_vec();
        bytes[at..at + patch.len()].copy_from_slice(patch);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    #[test]
    fn a_version_1_file_is_read_and_written_back_unchanged() {
        let network = read(&VERSION_1).unwrap();
        assert_eq!(network.layers(), layers());
        assert_eq!(network.to_bytes(), VERSION_1);
        assert_eq!(network.file_size(), VERSION_1.len());
        assert_eq!(network.checksum().to_le_bytes(), VERSION_1[50..]);
    }

    #[test]
    fn only_hidden_layers_are_rectified() {
        let network = read(&VERSION_1).unwrap();
        for (input, expected) in [([1.0, 1.0], 5.5), ([-3.0, 0.0], 7.5), ([0.0, -1.0], -0.5)] {
            let mut output = [0.0];
            network.forward(&input, &mut output);
            assert_eq!(output, [expected]);
        }
    }

    #[test]
    fn a_layer_of_any_width_fills_all_its_outputs_and_no_more() {
        for width in 1..=70 {
            let weights = (0..2 * width).map(|it| it as f32).collect();
            let mut outputs = vec![-1.0; width + 1];
            Layer { weights, biases: vec![0.5; width] }.forward(&[1.0, 2.0], &mut outputs);
            let expected: Vec<_> = (0..width).map(|it| (3 * it + 2 * width) as f32 + 0.5).chain([-1.0]).collect();
            assert_eq!(outputs, expected);
        }
    }

    #[test]
    fn each_fault_in_a_file_has_its_own_error() {
        assert_eq!(read(b"time,web\n"), Err(ModelError::NotAModel));
        assert_eq!(read(b"TTMD\x01"), Err(ModelError::Truncated));
        assert_eq!(read(&edited(4, &[2])), Err(ModelError::UnknownVersion(2)));
        assert_eq!(read(&edited(6, &[9])), Err(ModelError::WrongKind { found: 9, wanted: Kind::Forecaster }));
        assert_eq!(read(&edited(8, &[255; 4])), Err(ModelError::Truncated));
        assert!(matches!(read(&edited(8, &[1])), Err(ModelError::Shape(_))));
        assert_eq!(read(&edited(14, &f32::NAN.to_le_bytes())), Err(ModelError::NotFinite));
        assert_eq!(read(&VERSION_1[..53]), Err(ModelError::Checksum));
        assert!(matches!(read(&vec![0; MAX_BYTES + 1]), Err(ModelError::TooLarge { .. })));
    }

    #[test]
    fn layers_that_do_not_fit_together_are_refused() {
        let reversed = layers().into_iter().rev().collect();
        let ragged = vec![Layer { weights: vec![0.0; 3], biases: vec![0.0; 2] }];
        let wide = vec![Layer { weights: vec![0.0; MAX_WIDTH + 1], biases: vec![0.0] }];
        for layers in [reversed, ragged, wide, Vec::new()] {
            assert!(matches!(Network::new(Kind::Forecaster, layers), Err(ModelError::Shape(_))));
        }
    }

    #[test]
    fn any_flipped_bit_is_noticed() {
        for bit in 0..VERSION_1.len() * 8 {
            let mut bytes = VERSION_1;
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert!(read(&bytes).is_err(), "bit {bit}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_file_with_a_good_checksum_is_refused_or_runs(at in 4..20usize, patch in any::<[u8; 2]>()) {
            if let Ok(network) = read(&edited(at, &patch)) {
                network.forward(&vec![1.0; network.inputs()], &mut vec![0.0; network.outputs()]);
                prop_assert_eq!(network.to_bytes(), edited(at, &patch));
            }
        }
    }
}
