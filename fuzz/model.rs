//! A model file that is taken is written back as it came, and can be run.
#![no_main]

use trimtab_common::{
    forecast::Forecaster,
    model::{Kind, Network},
    remedy::{Meta, Specialist},
    scaling::Actor,
};

const KINDS: [Kind; 6] = [Kind::Forecaster, Kind::Meta, Kind::Specialist, Kind::Actor, Kind::Sac, Kind::SetLayer];

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    // A wrong checksum would end nearly every try.
    let body = &file[..file.len().saturating_sub(4)];
    let mended = [body, &crc32fast::hash(body).to_le_bytes()].concat();
    for bytes in [file, &mended] {
        for network in KINDS.into_iter().filter_map(|kind| Network::from_bytes(kind, bytes).ok()) {
            assert_eq!(network.to_bytes(), bytes);
            network.forward(&vec![1.0; network.inputs()], &mut vec![0.0; network.outputs()]);
        }
        _ = (Forecaster::from_bytes(bytes), Meta::from_bytes(bytes), Specialist::from_bytes(bytes));
        _ = (Actor::from_bytes(bytes), trimtab_placement::model::Model::from_bytes(bytes));
    }
});
