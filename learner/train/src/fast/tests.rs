use super::*;
use crate::network::{random_layers, table};
use candle_nn::{AdamW, Optimizer, ParamsAdamW};
use rand::SeedableRng;

const ROWS: usize = 139;

fn made_up(columns: usize, salt: usize) -> Tensor {
    table(ROWS, columns, |row, column| ((row * 31 + column * 17 + salt) as f32).sin()).unwrap()
}

/// The same network from candle's own operations.
fn plain(layers: &[Layer]) -> Vec<Var> {
    let variables = layers.iter().flat_map(|layer| {
        let weights = Var::from_slice(&layer.weights, (layer.inputs(), layer.outputs()), &Device::Cpu);
        [weights.unwrap(), Var::new(layer.biases.as_slice(), &Device::Cpu).unwrap()]
    });
    variables.collect()
}

fn through(variables: &[Var], input: &Tensor) -> Tensor {
    variables.chunks(2).enumerate().fold(input.clone(), |values, (depth, layer)| {
        let values = if depth == 0 { values } else { values.relu().unwrap() };
        values.matmul(&layer[0]).unwrap().broadcast_add(&layer[1]).unwrap()
    })
}

fn loss(output: Tensor) -> Tensor {
    (output - made_up(3, 5)).unwrap().sqr().unwrap().mean_all().unwrap()
}

fn flat<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Vec<f32> {
    tensors.into_iter().flat_map(|tensor| tensor.flatten_all().unwrap().to_vec1::<f32>().unwrap()).collect()
}

fn assert_close(ours: Vec<f32>, candles: Vec<f32>) {
    let largest = candles.iter().fold(0.0, |most, it| it.abs().max(most));
    assert!(ours.len() == candles.len() && largest > 0.0);
    assert!(ours.iter().zip(&candles).all(|(a, b)| (a - b).abs() < 1e-3 * largest));
}

#[test]
fn gradients_of_weights_and_inputs_are_those_of_autograd() {
    let layers = random_layers(&[9, 70, 21, 3], &mut ChaCha8Rng::seed_from_u64(1));
    let (net, variables) = (Net::new(&layers).unwrap(), plain(&layers));
    let (input, context) = (Var::from_tensor(&made_up(2, 0)).unwrap(), [made_up(3, 1), made_up(4, 2)]);
    let whole = Tensor::cat(&[input.as_tensor(), &context[0], &context[1]], 1).unwrap();
    let candles = loss(through(&variables, &whole)).backward().unwrap();

    let ours = loss(net.forward(&input, &context.each_ref()).unwrap()).backward().unwrap();
    assert_close(flat(ours.get(&net.parameters)), flat(variables.iter().map(|it| candles.get(it).unwrap())));
    assert_close(flat(ours.get(&input)), flat(candles.get(&input)));

    let frozen = loss(net.frozen(&input, &context.each_ref()).unwrap()).backward().unwrap();
    assert_close(flat(frozen.get(&input)), flat(candles.get(&input)));
    assert!(frozen.get(&net.parameters).is_none());
}

#[test]
fn steps_of_adam_end_where_candles_do_even_across_a_save() {
    let layers = random_layers(&[9, 20, 3], &mut ChaCha8Rng::seed_from_u64(2));
    let (mut net, variables, input) = (Net::new(&layers).unwrap(), plain(&layers), made_up(9, 0));
    let settings = ParamsAdamW { lr: 0.01, weight_decay: 0.5, ..Default::default() };
    let mut candles = AdamW::new(variables.clone(), settings).unwrap();
    for _ in 0..20 {
        candles.backward_step(&loss(through(&variables, &input))).unwrap();
        let gradients = loss(net.forward(&input, &[]).unwrap()).backward().unwrap();
        net.shrink(0.01 * 0.5).unwrap();
        net.descend(&gradients, 0.01).unwrap();
        let saved = net.save().unwrap();
        net = Net::new(&layers).unwrap();
        net.restore(&saved).unwrap();
    }
    assert_close(flat([net.parameters.as_tensor()]), flat(variables.iter().map(Var::as_tensor)));
}
