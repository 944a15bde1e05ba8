//! Runs the fault simulation on COUNT seeds from FIRST, for `bench/faults`. A single seed that fails prints its journal.

use std::{error::Error, panic::catch_unwind};

fn main() -> Result<(), Box<dyn Error>> {
    let numbers = std::env::args().skip(1).map(|text| text.parse()).collect::<Result<Vec<u64>, _>>()?;
    let [first, count] = numbers[..] else { return Err("give the first seed and how many".into()) };
    let (mut sums, mut held) = ([0; 4], 0);
    for seed in first..first + count {
        match catch_unwind(|| trimtab_whole::faults::run(seed)) {
            Ok(Ok(it)) => {
                sums.iter_mut()
                    .zip([it.resizes, it.scalings, it.evictions, it.boots])
                    .for_each(|(sum, more)| *sum += more);
                held += 1;
            }
            Ok(Err(broken)) => {
                for it in broken.journal.iter().filter(|_| count == 1) {
                    println!("{} {} {:?} {it}: {:?} ({})", it.at.0 % 86_400, it.pod, it.cause, it.outcome, it.reason);
                }
                println!("{broken}");
            }
            Err(_) => println!("seed {seed} panics. `bench/faults {seed} 1` replays it"),
        }
    }
    let ([resizes, scalings, evictions, boots], broken) = (sums, count - held);
    println!(
        "{count} seeds, {broken} broken; {resizes} resizes, {scalings} scalings, {evictions} evictions, {boots} boots"
    );
    if broken == 0 { Ok(()) } else { Err("a rule was broken".into()) }
}
